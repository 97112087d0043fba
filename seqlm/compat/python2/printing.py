"""The `print` statement, and `str` with the twelve digits that it gave a float."""

import atexit
import builtins
import io
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from seqlm.compat.helpers import helper
from seqlm.compat.libraries.text import as_bytes, as_text


class _Float(float):
    def __str__(self) -> str:
        return float.__format__(self, ".12")

    def __format__(self, form: str) -> str:
        return float.__format__(self, form or ".12")


@helper
def formatted(value: Any) -> Any:
    """What to give `%` or `format` in the place of a value, or of a tuple of them."""
    if type(value) is tuple:
        return tuple(item if type(item) is tuple else formatted(item) for item in value)
    return _Float(value) if type(value) is float else value


def representation(value: object, show: Callable[[object], str] = repr) -> str:
    with np.printoptions(legacy="1.21"):  # or a number would show as np.float32(1.0)
        return show(value)


def text(value: object = "", *coding: str, **named: str) -> str:
    """Python 2's `str` and `unicode`."""
    if isinstance(value, str | bytes) and (coding or named):
        return as_bytes(value).decode(*coding, **named)
    if isinstance(value, list | tuple | dict):
        return representation(value, str)
    return as_text(value) if isinstance(value, bytes) else str(formatted(value))


@helper
def as_called(function: Any) -> Any:
    """`str` must stay a class, so only a call of it can be changed."""
    return text if function is str else function


def print_function(*values: object, **options: Any) -> None:
    builtins.print(*map(text, values), **options)


def write(file: Any, data: Any) -> Any:
    """Any file took both text and bytes."""
    _set_softspace(file, False)
    if isinstance(file, io.RawIOBase | io.BufferedIOBase):
        return file.write(as_bytes(data))
    if isinstance(file, io.TextIOWrapper):
        with suppress(UnicodeEncodeError):
            return file.write(as_text(data))
        file.flush()
        return file.buffer.write(as_bytes(data))
    return file.write(as_text(data) if isinstance(file, io.TextIOBase) else data)


def _set_softspace(file: Any, pending: bool) -> None:
    with suppress(AttributeError):
        file.softspace = pending


@helper
class Printer:
    """One `print` statement. The space after an item is written only when another follows."""

    def __init__(self, file: Any = None) -> None:
        self._file = sys.stdout if file is None else file

    def item(self, value: object) -> "Printer":
        if getattr(self._file, "softspace", False):
            write(self._file, " ")
        write(self._file, shown := text(value))
        ends_line = isinstance(value, str) and shown[-1:].isspace() and shown[-1] != " "
        _set_softspace(self._file, not ends_line)
        return self

    def end(self) -> None:
        write(self._file, "\n")


@atexit.register
def _finish_printing() -> None:
    if getattr(sys.stdout, "softspace", False):
        Printer().end()
    for name in ("stdout", "stderr"):  # a script's own log file needed no `flush`
        if not hasattr(getattr(sys, name), "flush"):
            setattr(sys, name, getattr(sys, f"__{name}__"))
