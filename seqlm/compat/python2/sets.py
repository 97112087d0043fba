"""Sets that go through their items in Python 2's order.

Python 3's set answers `in` and `len`. New items wait in a list, and go into a `Table` only when the
order is needed.
"""

from collections.abc import Iterable, Iterator
from itertools import filterfalse
from typing import Any

from seqlm.compat.helpers import helper
from seqlm.compat.python2 import dicts
from seqlm.core.python2.table import Table

_ANY_SET = set, frozenset


def _of_sets(method: Any) -> Any:
    """The operator for a method."""
    return lambda a, b: method(a, b) if isinstance(b, _ANY_SET) else NotImplemented


def _in_place(method: Any) -> Any:
    return _of_sets(lambda a, b: method(a, b) or a)


def _reflected(method: Any) -> Any:
    """A plain set on the left comes from a current library."""
    return _of_sets(lambda a, b: method(b if isinstance(b, _Algebra) else Set(b), a))


class _Algebra:
    """What sets and frozen sets share."""

    __slots__ = ()
    _table: Table | None
    _waiting: list[Any]

    def _settled(self: Any) -> Table:
        if self._table is None:
            self._table = Table()
        if self._waiting:
            self._table.add(self._waiting)
            self._waiting = []
        return self._table

    def _like(self, result: "Set") -> Any:
        """The result in the class of this set, whose `__init__` is not called."""
        if type(self) is Set:
            return result
        if isinstance(self, frozenset):
            made: Any = frozenset.__new__(type(self), result)
        else:
            made = set.__new__(type(self))
            set.update(made, result)
        made._table, made._waiting = result._table, result._waiting
        return made

    def __iter__(self) -> Iterator[Any]:
        return iter(self._settled().keys())

    def copy(self: Any) -> Any:
        return self if type(self) is FrozenSet else self._like(Set(self))

    def union(self: Any, *others: Iterable[Any]) -> Any:
        result = Set(self)
        result.update(*(other for other in others if other is not self))
        return self._like(result)

    def intersection(self: Any, *others: Any) -> Any:
        result = self if others else Set(self)
        for other in others:
            if other is result:
                result = Set(other)
                continue
            if isinstance(other, _ANY_SET) and len(other) > len(result):
                result, other = other, result
            result = Set(filter(result.__contains__, other))
        return self._like(result)

    def difference(self: Any, *others: Any) -> Any:
        if others and (isinstance(others[0], _ANY_SET) or type(others[0]) is dicts.Dict):
            result, others = Set(filterfalse(others[0].__contains__, self)), others[1:]
        else:
            result = Set(self)
        result.difference_update(*others)
        return self._like(result)

    def symmetric_difference(self: Any, other: Iterable[Any]) -> Any:
        result = Set(other)
        result.symmetric_difference_update(self)
        return self._like(result)

    __or__, __ror__ = _of_sets(union), _reflected(union)
    __and__, __rand__ = _of_sets(intersection), _reflected(intersection)
    __sub__, __rsub__ = _of_sets(difference), _reflected(difference)
    __xor__, __rxor__ = _of_sets(symmetric_difference), _reflected(symmetric_difference)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle names Python's own class, so that it opens anywhere."""
        kind, *rest = recipe(self)
        return (STANDARD.get(kind, kind), *rest)

    def __copy__(self) -> Any:
        return self.copy() if type(self) in STANDARD else dicts.rebuilt(self, None, recipe(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return dicts.rebuilt(self, memo, recipe(self))


def recipe(items: Any) -> tuple[Any, ...]:
    """What `__reduce__` gave, to pickle or to copy a set."""
    return type(items), (list(items),), getattr(items, "__dict__", None) or None


class Set(_Algebra, set[Any]):
    __slots__ = ("_table", "_waiting")

    def __new__(cls, *arguments: Any, **named: Any) -> "Set":
        made = set.__new__(cls)
        made._table, made._waiting = None, []
        return made

    def __init__(self, items: Iterable[Any] = ()) -> None:
        if self:
            Set.clear(self)
        Set.update(self, items)

    def add(self, item: Any) -> None:
        if item not in self:
            set.add(self, item)
            self._waiting.append(item)

    def update(self, *others: Any) -> None:
        for other in others:
            if isinstance(other, _ANY_SET):
                self._merge(other)
                continue
            if type(other) is dicts.Dict:
                self._settled().reserve(len(other))
            if isinstance(other, str) and len(other) > 1000:  # a whole text has few characters
                other = map(type(other), sorted(set(str(other)), key=other.find))
            new = dict.fromkeys(filterfalse(self.__contains__, other) if self else other)
            set.update(self, new)
            self._waiting += new

    def _merge(self, other: Any) -> None:
        if other is self or not other:
            return
        table = self._settled()
        table.reserve(len(other))
        if not set.issuperset(self, other):
            table.add(new := [*filterfalse(self.__contains__, other)], grow=False)
            set.update(self, new)

    def discard(self, item: Any) -> None:
        if item in self:
            self._settled().remove(frozenset(item) if isinstance(item, set) else item)
            set.discard(self, item)

    def remove(self, item: Any) -> None:
        if item not in self:
            raise KeyError(item)
        Set.discard(self, item)

    def pop(self) -> Any:
        if not self:
            raise KeyError("pop from an empty set")
        set.discard(self, item := self._settled().pop())
        return item

    def clear(self) -> None:
        set.clear(self)
        self._table, self._waiting = None, []

    def intersection_update(self, *others: Iterable[Any]) -> None:
        result = _Algebra.intersection(self, *others)
        set.clear(self)
        set.update(self, result)
        self._table, self._waiting = result._table, result._waiting

    def difference_update(self, *others: Iterable[Any]) -> None:
        for other in others:
            if other is self:
                Set.clear(self)
            for item in other:
                Set.discard(self, item)
            self._settled().tidy()

    def symmetric_difference_update(self, other: Iterable[Any]) -> None:
        if other is self:
            Set.clear(self)
        is_distinct = isinstance(other, _ANY_SET) or type(other) is dicts.Dict
        for item in other if is_distinct else Set(other):
            (Set.discard if item in self else Set.add)(self, item)

    __ior__, __iand__ = _in_place(update), _in_place(intersection_update)
    __isub__, __ixor__ = _in_place(difference_update), _in_place(symmetric_difference_update)


class FrozenSet(_Algebra, frozenset[Any]):
    __slots__ = ("_table", "_waiting")

    def __new__(cls, items: Any = ()) -> "FrozenSet":
        return (
            items if cls is type(items) is FrozenSet else frozenset.__new__(cls)._like(Set(items))
        )


def _of_views(update: Any, reflected: bool) -> Any:
    """An operator of `viewkeys()` or `viewitems()`: it made a set of its left side."""

    def operate(view: Any, other: Any) -> Set:
        result = Set(other if reflected else view)
        update(result, view if reflected else other)
        return result

    return operate


for _name, _update in {
    "and": Set.intersection_update,
    "or": Set.update,
    "sub": Set.difference_update,
    "xor": Set.symmetric_difference_update,
}.items():
    for _view in dicts.VIEWS:
        setattr(_view, f"__{_name}__", _of_views(_update, False))
        setattr(_view, f"__r{_name}__", _of_views(_update, True))

STANDARD: dict[Any, type] = {FrozenSet: frozenset, Set: set}
dicts.PRESIZING.update(STANDARD)
Set.__name__, FrozenSet.__name__ = "set", "frozenset"
helper(Set)
