"""Dicts that go through their keys in Python 2's order.

Reading and setting an item are Python 3's own, at its speed. Its order of insertion is then a log,
and the new keys at the end of it go into a `Table` only when the order is needed.
"""

import collections
import copy
import copyreg
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from functools import partial
from itertools import islice
from operator import itemgetter
from reprlib import recursive_repr
from typing import Any

from seqlm.compat.helpers import helper
from seqlm.core.python2.table import Table

_ABSENT: Any = object()


def table_of(mapping: Any) -> Table:
    """Brought up to date. A script's subclass may have made its attributes its items."""
    try:
        table = object.__getattribute__(mapping, "_table")
    except AttributeError:
        table = _start(mapping, Table())
    count, latest = dict.__len__(mapping) - len(table.hashes), reversed(dict.keys(mapping))
    new = list(islice(latest, max(count, 0)))[::-1]
    if table.hashes and (count < 0 or next(latest) not in table.hashes):
        _catch_up(mapping, table)
    elif new:
        table.add(new)
    return table


def _catch_up(mapping: Any, table: Table) -> None:
    """Follow the deletions that `delete` did not see: by Python 3 code, or of attributes."""
    for key in [key for key in table.hashes if not dict.__contains__(mapping, key)]:
        table.remove(key)
    table.add([key for key in dict.keys(mapping) if key not in table.hashes])


@helper
def delete(container: Any, key: Any) -> None:
    """`del container[key]`. A `__delitem__` would make setting an item three times as slow."""
    table = table_of(container) if isinstance(container, Ordering) else None
    del container[key]
    if table and key in table.hashes and not dict.__contains__(container, key):
        table.remove(key)


def _start(mapping: Any, table: Table) -> Table:
    object.__setattr__(mapping, "_table", table)
    return table


def keys_in_table(mapping: dict[Any, Any]) -> list[Any]:
    """The order in which Python 2's C code saw any dict, even an `OrderedDict`."""
    table = table_of(mapping if isinstance(mapping, Ordering) else inserted(mapping))
    if table.hashes.keys() != dict.keys(mapping):
        _catch_up(mapping, table)
    return table.keys()


class Ordering(dict[Any, Any]):
    """The methods. A class that takes them needs a slot `_table`."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        return iter(keys_in_table(self))

    def __reversed__(self) -> Iterator[Any]:
        return reversed(keys_in_table(self))

    def itervalues(self) -> Iterator[Any]:
        return map(partial(dict.__getitem__, self), keys_in_table(self))

    def iteritems(self) -> Iterator[tuple[Any, Any]]:
        return zip(keys_in_table(self), Ordering.itervalues(self), strict=True)

    def keys(self) -> Any:
        return _Keys(self)

    def values(self) -> Any:
        return _Values(self)

    def items(self) -> Any:
        return _Items(self)

    iterkeys, has_key = __iter__, dict.__contains__

    def pop(self, key: Any, *default: Any) -> Any:
        if dict.__contains__(self, key):
            table_of(self).remove(key)
        return dict.pop(self, key, *default)

    def popitem(self) -> tuple[Any, Any]:
        if not dict.__len__(self):
            raise KeyError("popitem(): dictionary is empty")
        key = table_of(self).pop()
        return key, dict.pop(self, key)

    def clear(self) -> None:
        dict.clear(self)
        _start(self, Table())

    def update(self, other: Any = (), /, **named: Any) -> None:
        if isinstance(other, dict):
            _merge(self, other, keys_in_table(other))
        else:
            dict.update(self, other)
        _merge(self, named, named)

    def copy(self) -> Any:
        return Dict(self)

    @classmethod
    def fromkeys(cls, keys: Iterable[Any], value: Any = None) -> Any:
        mapping = cls()
        if cls is Dict and type(keys) in PRESIZING:
            ordered = list(keys)
            _start(mapping, Table(len(ordered) // 2 * 3)).add(ordered, grow=False)
            keys = ordered
        for key in keys:
            mapping[key] = value
        return mapping

    @recursive_repr("{...}")
    def __repr__(self) -> str:
        return repr(dict(Ordering.iteritems(self)))

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle names Python's own class, so that it opens anywhere."""
        make, arguments, *rest = recipe(self)
        return (STANDARD.get(make, make), arguments, *rest)

    def __copy__(self) -> Any:
        merges = type(self) is Dict or isinstance(self, DefaultDict)
        return self.copy() if merges else rebuilt(self, None, recipe(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return rebuilt(self, memo, recipe(self))


def rebuilt(original: object, memo: dict[int, Any] | None, parts: tuple[Any, ...]) -> Any:
    return copy._reconstruct(original, memo, *parts)  # type: ignore[attr-defined]


def recipe(mapping: Any) -> tuple[Any, ...]:
    """What `__reduce__` gave, to pickle or to copy a dict."""
    kind, items = type(mapping), Ordering.iteritems(mapping)
    if kind.__reduce__ not in (dict.__reduce__, collections.defaultdict.__reduce__):
        return mapping.__reduce__()
    if isinstance(mapping, DefaultDict):
        return kind, (mapping.default_factory,), None, None, items
    if kind is Dict:
        return kind, (), None, None, items
    own: Any = getattr(kind, "__getstate__", None)
    state = own(mapping) if hasattr(own, "__code__") else getattr(mapping, "__dict__", None)
    return copyreg._reconstructor, (kind, dict, {}), state or None, None, items  # type: ignore[attr-defined]


def _merge(mapping: Ordering, other: dict[Any, Any], order: Iterable[Any]) -> None:
    if other is mapping or not dict.__len__(other):
        return
    table = table_of(mapping)
    table.reserve(dict.__len__(other))
    table.add([key for key in order if key not in table.hashes], grow=False)
    dict.update(mapping, dict.items(other))


class _Keys(KeysView[Any]):
    _mapping: Any

    def __iter__(self) -> Iterator[Any]:
        return Ordering.__iter__(self._mapping)


class _Values(ValuesView[Any]):
    _mapping: Any

    def __iter__(self) -> Iterator[Any]:
        return Ordering.itervalues(self._mapping)


class _Items(ItemsView[Any, Any]):
    _mapping: Any

    def __iter__(self) -> Iterator[Any]:
        return Ordering.iteritems(self._mapping)


class Dict(Ordering):
    __slots__ = ("_table",)
    __init__ = Ordering.update


class DefaultDict(Ordering, collections.defaultdict[Any, Any]):
    __slots__ = ("_table",)

    def __init__(self, default_factory: Any = None, other: Any = (), /, **named: Any) -> None:
        collections.defaultdict.__init__(self, default_factory)
        Ordering.update(self, other, **named)

    def copy(self) -> Any:
        return type(self)(self.default_factory, self)


class Counter(collections.Counter[Any], Ordering):
    __slots__ = ("_table",)

    def update(self, other: Any = None, /, **named: Any) -> None:
        if isinstance(other, Mapping) and not self:
            Ordering.update(self, other)
        elif other is not None:
            super().update(other)
        if named:
            self.update(inserted(inserted(named)))  # as they went through two functions

    def most_common(self, n: int | None = None) -> list[tuple[Any, int]]:
        ranked = sorted(self.items(), key=itemgetter(1), reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]

    def __reduce__(self) -> Any:
        return type(self), (Dict(self),)

    def __add__(self, other: Any) -> Any:
        return _as_counter(super().__add__(other))

    def __sub__(self, other: Any) -> Any:
        return _as_counter(super().__sub__(other))

    def __or__(self, other: Any) -> Any:
        return _as_counter(super().__or__(other))

    def __and__(self, other: Any) -> Any:
        return _as_counter(super().__and__(other))

    # There were no operators that work in place, so `+=` made a new counter.
    __iadd__, __isub__, __ior__, __iand__ = __add__, __sub__, __or__, __and__


def _as_counter(counts: Any) -> Any:
    return counts if counts is NotImplemented else inserted(counts, Counter)


@helper
def inserted(items: Any = (), kind: Any = Dict) -> Any:
    """A dict into which these items were put one by one."""
    mapping = dict.__new__(kind)
    dict.update(mapping, items)
    return mapping


@helper
def displayed(items: dict[Any, Any], count: int) -> Dict:
    """`{a: b, ...}` with `count` pairs, for which room was made first."""
    mapping = inserted(items)
    _start(mapping, Table(min(count, 0xFFFF)))
    return mapping


@helper
def keywords(named: dict[str, Any], unpacked: Any = None) -> Dict:
    """The dict in which a call passed `name=value, ..., **unpacked`."""
    mapping = Dict(() if unpacked is None else unpacked)
    for name in reversed(named):
        if name in mapping:
            raise TypeError(f"got multiple values for keyword argument {name!r}")
        mapping[name] = named[name]
    return mapping


STANDARD: dict[Any, type] = {
    Counter: collections.Counter,
    DefaultDict: collections.defaultdict,
    Dict: dict,
}
VIEWS = _Keys, _Items
PRESIZING: set[type] = {Dict}
"""The types, sets among them, for whose keys `dict.fromkeys` made room first."""
Dict.__name__, DefaultDict.__name__ = "dict", "defaultdict"
