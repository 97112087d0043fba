"""The `print` statement, and writing to any file."""

import atexit
import io
import sys
from contextlib import suppress
from typing import Any

from seqlm.compat.helpers import helper
from seqlm.compat.libraries.text import as_bytes, as_text
from seqlm.compat.python2.formatting import shown

_ENDS_OF_ITEMS = tuple("\t\n\v\f\r")  # after these, no space was written


def print_function(
    *values: object, sep: Any = None, end: Any = None, file: Any = None, flush: bool = False
) -> None:
    file = sys.stdout if file is None else file
    for position, value in enumerate(values):
        if position:
            write(file, " " if sep is None else sep)
        write(file, shown(value))
    write(file, "\n" if end is None else end)
    if flush:
        file.flush()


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
        write(self._file, shown(value))
        ends_line = isinstance(value, str) and value.endswith(_ENDS_OF_ITEMS)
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
