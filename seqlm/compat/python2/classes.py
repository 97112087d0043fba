"""Python 2's classes: how they were made, their special methods, and its built-in types."""

import argparse
import collections
import operator
import optparse
import types
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import numpy as np

from seqlm.compat.helpers import helper, name_of
from seqlm.compat.libraries.shortcuts import PLAIN
from seqlm.compat.libraries.text import as_bytes
from seqlm.compat.python2 import dicts, formatting, sets
from seqlm.compat.python2.strings import Unicode, is_unicode

_RENAMED_METHODS = {
    "__div__": "__truediv__",
    "__idiv__": "__itruediv__",
    "__nonzero__": "__bool__",
    "__rdiv__": "__rtruediv__",
    "next": "__next__",
}
_NEW_IN_CLASSES = "__classdictcell__", "__firstlineno__", "__qualname__", "__static_attributes__"
STANDARD = dicts.STANDARD | sets.STANDARD
OLD = {standard: old for old, standard in STANDARD.items()}
_of_old_code: WeakSet[type] = WeakSet([argparse.Namespace, optparse.Values])
PLAIN.update(STANDARD, [collections.OrderedDict, Unicode])


@helper
def make_class(name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
    """The body named its metaclass, and a name in it outranked a slot."""
    cell = body.pop("__classcell__", None)
    body = dicts.inserted((key, body[key]) for key in body if key not in _NEW_IN_CLASSES)
    slots = body.get("__slots__")
    if slots is not None:
        named = [slots] if isinstance(slots, str) else slots
        body["__slots__"] = [str(slot) for slot in named if slot not in body]
    cls = (body.get("__metaclass__") or types.prepare_class(name, bases)[0])(name, bases, body)
    if slots is not None:
        type.__setattr__(cls, "__slots__", slots)
    if cell:
        cell.cell_contents = cls
    return cls


@helper
def old_class(cls: Any) -> Any:
    """Give a class's special methods their present names as well."""
    if not isinstance(cls, type):
        return cls
    _of_old_code.add(cls)
    own = dict(vars(cls))
    added = {new: _calling(old) for old, new in _RENAMED_METHODS.items() if callable(own.get(old))}
    if "__cmp__" in own:
        added |= {f"__{name}__": _by_cmp(name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
    if "__eq__" in own and own.get("__hash__") is None:
        own.pop("__hash__", None)
        added["__hash__"] = next(
            vars(c)["__hash__"] for c in cls.__mro__[1:] if "__hash__" in vars(c)
        )
    for name in added.keys() - own.keys():
        setattr(cls, name, added[name])
    return cls


def _calling(name: str) -> Callable[..., Any]:
    def method(self: object, *arguments: object) -> Any:
        result = getattr(self, name)(*arguments)
        return bool(result) if name == "__nonzero__" else result

    return method


def _by_cmp(ordering: str) -> Callable[[Any, Any], bool]:
    return lambda self, other: getattr(operator, ordering)(self.__cmp__(other), 0)


def is_old_code(function: object) -> bool:
    return name_of(old_class) in getattr(function, "__builtins__", ())


def attributes(owner: Any) -> Any:
    """`owner.__dict__`, which an object of an old class keeps in Python 2's order from now on."""
    found = owner.__dict__
    if type(found) is dict and type(owner) in _of_old_code and not isinstance(owner, type):
        object.__setattr__(owner, "__dict__", found := dicts.inserted(found))
    return found


@helper
def by_keywords(function: Any) -> Any:
    """What to call with several keywords. All but Python's functions got them in a dict."""
    kind = function if isinstance(function, type) else type(function)
    if kind is types.MethodType:
        through_dict = function.__func__ is dicts.Ordering.update
    else:
        through_dict = issubclass(kind, dict) or kind in _of_old_code
    if not through_dict:
        return function
    return lambda *given, **named: function(*given, **dicts.keywords(named))


@helper
def passing_on(function: Any) -> Any:
    """`OrderedDict` was written in Python, and its keywords went through two more dicts."""
    return lambda *given, **named: function(*given, **dicts.inserted(dicts.inserted(named)))


class _ByContent(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, str | bytes) and not is_unicode(value)


class _Str(metaclass=_ByContent):
    """Python 2's `str`, in `isinstance`."""


@helper
def as_kind(kind: Any) -> Any:
    """Where the script writes `str`. One from a library, as in `six.string_types`, is any text."""
    return _Str if kind is str or kind is bytes else kind


def isinstance_(value: object, kinds: Any) -> bool:
    """NumPy's default integer was an `int`, and a current library's dict is a dict."""
    if isinstance(value, kinds):
        return True
    kind = type(value)
    if kind is np.int64:
        return isinstance(0, kinds)
    if isinstance(value, str):
        return is_unicode(value) and issubclass(Unicode, kinds)
    return isinstance(value, dict | set | frozenset) and isinstance(value, _standard(kinds))


def issubclass_(kind: Any, kinds: Any) -> bool:
    return issubclass(kind, _standard(kinds))


def _standard(kinds: Any) -> Any:
    return tuple(map(_standard, kinds)) if isinstance(kinds, tuple) else STANDARD.get(kinds, kinds)


def _type(*arguments: Any) -> Any:
    if len(arguments) > 1:
        return old_class(type(*arguments))
    kind = type(*arguments)
    return Unicode if kind is str and is_unicode(*arguments) else OLD.get(kind, kind)


def _bytearray(source: Any = b"", *coding: str) -> bytearray:
    return bytearray(source if coding else as_bytes(source), *coding)


_CALLED: dict[int, Callable[..., Any]] = {
    id(Unicode): formatting.to_unicode,
    id(bytearray): _bytearray,
    id(bytes): formatting.to_str,
    id(str): formatting.to_str,
    id(type): _type,
}


@helper
def as_called(function: Any) -> Any:
    """`str`, `unicode` and `type` must stay classes, so only a call of one can be changed."""
    return _CALLED.get(id(function), function)
