"""Values that go from Python 3 into Python 2 code, and back."""

import operator
from collections import OrderedDict
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from seqlm.compat.libraries.shortcuts import NUMBERS
from seqlm.compat.libraries.text import as_str, as_str_array, as_text
from seqlm.compat.python2.classes import OLD, STANDARD
from seqlm.compat.python2.strings import Unicode

_CONTAINERS = list, tuple, dict, set, frozenset, np.ndarray


def _are_numbers(items: list[Any]) -> bool:
    """Whether a list holds only Python's numbers, or lists of them. A sum tells that quickest."""
    nested = bool(items) and type(items[0]) is list and {*map(type, items)} == {list}
    numbers = chain.from_iterable(items) if nested else iter(items)
    try:
        return type(first := next(numbers, 0)) in NUMBERS and type(sum(numbers, first)) in NUMBERS
    except (ArithmeticError, TypeError, ValueError):
        return False


class Conversion:
    """Converts the strings in Python's own containers. One that needs no change is not copied.

    `kinds` has the class that takes the place of a container's. With `always`, it does so even if
    no item changes.
    """

    def __init__(self, string: Callable[[Any], Any], kinds: dict[Any, Any], always: bool) -> None:
        self._string, self._kinds, self._always = string, kinds, always
        self._done: dict[int, tuple[Any, Any]] = {}
        self._open: set[int] = set()
        self.met_a_cycle = False

    def __call__(self, value: Any) -> Any:
        if type(value) in NUMBERS or (type(value) is list and _are_numbers(value)):
            return value
        if isinstance(value, (str, bytes)):
            return self._string(value)
        if not isinstance(value, _CONTAINERS):
            return value
        if id(value) in self._open:
            self.met_a_cycle = True
            return value
        if id(value) not in self._done:
            self._open.add(id(value))
            self._done[id(value)] = self._container(value), value  # kept, so that its id is too
            self._open.remove(id(value))
        return self._done[id(value)][0]

    def _each(self, parts: list[Any]) -> list[Any]:
        kinds = {*map(type, parts)}
        if kinds <= NUMBERS:
            return parts
        return [*map(self._string if kinds <= {bytes, str} else self, parts)]

    def _container(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, np.ndarray):
            return self._array(value)
        if kind.__module__ not in ("builtins", "collections") and kind not in STANDARD:
            return value
        keys, values = list(value), list(value.values()) if isinstance(value, dict) else []
        parts, items = keys + values, self._each(keys) + self._each(values)
        if not (self._always and kind in self._kinds) and not _differ(items, parts):
            return value
        kind = self._kinds.get(kind, kind)
        if not isinstance(value, dict):
            return kind(items)
        made = kind(value.default_factory) if hasattr(value, "default_factory") else kind()
        update: Any = OrderedDict.update if kind is OrderedDict else dict.update
        update(made, zip(items[: len(value)], items[len(value) :], strict=True))
        return made

    def _array(self, array: np.ndarray) -> np.ndarray:
        if array.dtype.kind not in "OU":
            return as_str_array(array) if self._always else array
        parts = array.ravel().tolist()
        items = self._each(parts)
        if items == parts if array.dtype.kind == "U" else not _differ(items, parts):
            return array
        made = np.fromiter(items, object, len(items)).reshape(array.shape)
        return made if array.dtype.kind == "O" else made.astype(str)


def _differ(items: list[Any], parts: list[Any]) -> bool:
    return any(map(operator.is_not, items, parts))


def inward(string: Callable[[Any], Any]) -> Conversion:
    """Gives dicts and sets Python 2's order, and passes each string through `string`."""
    return Conversion(string, OLD, always=True)


def _as_str(string: str | bytes) -> str:
    is_ready = isinstance(string, Unicode) or (isinstance(string, str) and string.isascii())
    return string if is_ready else as_str(string)  # type: ignore[return-value]


def _as_text(string: str | bytes) -> str | bytes:
    is_ready = isinstance(string, bytes) or (string.isascii() and type(string) is not Unicode)
    return string if is_ready else as_text(string)


def to_python2(value: Any) -> Any:
    """Text becomes a `str` in UTF-8, as if it were read from a file."""
    return inward(_as_str)(value)


def to_python3(value: Any) -> Any:
    """A `str` is decoded as UTF-8. Dicts and sets keep their order if no string in them changes."""
    return Conversion(_as_text, STANDARD, always=False)(value)
