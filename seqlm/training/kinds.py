"""How an option is declared: `name: Annotated[type, kind, help] = default`.

A `Literal` or a `bool` needs no kind.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from functools import partial
from typing import Any, Literal, NamedTuple, get_args, get_origin

from seqlm.core.checks import (
    check_flag,
    check_integer,
    check_number,
    check_positive,
    check_rate,
    choose,
)
from seqlm.core.errors import ArgumentError


class Kind(NamedTuple):
    """What the help calls a value, how to `parse` a typed one, and how to `check` any."""

    placeholder: str
    parse: Callable[[str], object] = str
    check: Callable[[str, Any], object] = lambda name, value: value
    many: bool = False
    choices: tuple[str, ...] | None = None


def _check_file(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ArgumentError(f"{name} must be a path, not {value!r:.60}")
    return os.fspath(value)


def _check_size_or_file(name: str, value: object) -> int | str:
    if isinstance(value, str) and value.isdecimal():
        value = int(value)
    return (_check_file if isinstance(value, str | os.PathLike) else check_integer)(name, value)


def _several(kind: Kind) -> Kind:
    def check(name: str, value: object) -> list[object]:
        values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return [kind.check(name, one) for one in values]

    return kind._replace(check=check, many=True)


SWITCH = Kind("", check=check_flag)
NAME = Kind("NAME")
FILE = Kind("FILE", check=_check_file)
SIZE_OR_FILE = Kind("SIZE-OR-FILE", check=_check_size_or_file)
INTEGER = Kind("N", int, partial(check_integer, minimum=-(2**63)))
COUNT = Kind("N", int, partial(check_integer, minimum=0))
SIZE = Kind("N", int, check_integer)
AMOUNT = Kind("X", float, partial(check_number, minimum=0))
POSITIVE = Kind("X", float, check_positive)
FRACTION = Kind("X", float, check_rate)
FILES, AMOUNTS = _several(FILE), _several(AMOUNT)


class Option(NamedTuple):
    name: str
    default: object
    kind: Kind
    help: str


def options_of(group: type) -> Iterator[Option]:
    """The fields of a dataclass. The help is completed with any choices and the default."""
    for field in fields(group):
        declared, *given, text = get_args(field.type)
        kind = given[0] if given else SWITCH if declared is bool else _choice(declared)
        if kind.choices:
            text += f": {', '.join(kind.choices)}"
        if type(field.default) in (int, float, str):
            text += f" (default: {field.default})"
        yield Option(field.name, field.default, kind, text)


def _choice(declared: object) -> Kind:
    names = get_args(declared if get_origin(declared) is Literal else get_args(declared)[0])
    return NAME._replace(check=partial(choose, choices={n: n for n in names}), choices=names)
