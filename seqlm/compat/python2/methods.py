"""The methods and attributes that Python 3 removed from its own types, or changed."""

import hashlib
import io
import struct
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, ValuesView
from functools import cache, cmp_to_key, partial
from operator import attrgetter
from types import MethodType
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from seqlm.compat.helpers import helper
from seqlm.compat.libraries import h5py2
from seqlm.compat.libraries.shortcuts import shortcut
from seqlm.compat.libraries.text import as_bytes, as_str
from seqlm.compat.python2 import arrays, classes, dicts, formatting, operators, printing, strings
from seqlm.compat.python2.files import File
from seqlm.core.python2.hashing import hash_in_method

Method = Callable[..., Any]


def sort(items: list[Any], cmp: Any = None, key: Any = None, reverse: bool = False) -> None:
    if cmp is None:
        try:
            items[:] = sorted(items, key=key, reverse=reverse)
            return
        except TypeError:  # values of several types
            cmp = operators.cmp
    order = cmp_to_key(cmp)
    items.sort(key=(lambda item: order(key(item))) if key else order, reverse=reverse)


def _giving_str(name: str) -> Method:
    """For an object of Python 3's that takes and gives bytes."""

    def method(owner: Any, *arguments: Any) -> Any:
        result = getattr(owner, name)(*map(as_bytes, arguments))
        return (
            type(result)(map(as_str, result)) if type(result) in (list, tuple) else as_str(result)
        )

    return method


def _create_dataset(group: Any, *arguments: Any, **options: Any) -> Any:
    if "data" in options and h5py2.is_a(group, "Group"):
        options["data"] = h5py2.to_store(options["data"])
    return group.create_dataset(*arguments, **options)


def _listing(name: str) -> Method:
    def method(mapping: Any, *arguments: Any, **options: Any) -> Any:
        found = getattr(mapping, name)(*arguments, **options)
        return list(found) if isinstance(found, KeysView | ValuesView | ItemsView) else found

    return method


def _listing_of_dict(name: str) -> Method:
    return lambda mapping: list(getattr(dicts.Dict, f"iter{name}")(mapping))


def _iterating(name: str) -> Method:
    return lambda mapping: iter(getattr(mapping, name)())


_VIEWS = "items", "keys", "values"
_DIGEST = type(hashlib.md5())
_BINARY = io.RawIOBase | io.BufferedIOBase
# For the types that they name, these take the place of Python 3's methods.
_CHANGED: list[tuple[Any, dict[str, Method]]] = [
    (Mapping, {name: _listing(name) for name in _VIEWS}),
    (strings.Unicode, {name: getattr(strings.Unicode, name) for name in strings.OF_SPACES}),
    (str, {**strings.OF_SPACES, "encode": strings.encode, "format": formatting.format_string}),
    (str, {"join": strings.join, "translate": strings.translate}),
    (str | bytes, {"decode": strings.decode}),
    (str | tuple, {"__hash__": hash_in_method}),
    (list, {"sort": sort}),
    (File, {"read": lambda f, *n: f.read_str(*n), "readline": lambda f, *n: f.readline_str(*n)}),
    (io.IOBase | File, {"write": printing.write}),
    (_BINARY, {name: _giving_str(name) for name in ("getvalue", "read", "readline", "readlines")}),
    (_DIGEST, {name: _giving_str(name) for name in ("digest", "update")}),
    (struct.Struct, {name: _giving_str(name) for name in ("pack", "unpack", "unpack_from")}),
    (np.ndarray | np.generic, arrays.METHODS),
]
# These are methods of modules that may not have loaded: protobuf, zlib, wave and h5py.
_OF_BYTES = "ParseFromString SerializeToString decompress readframes writeframes writeframesraw"
_OF_LIBRARIES: dict[str, Method] = {
    **{name: _giving_str(name) for name in _OF_BYTES.split()},
    "create_dataset": _create_dataset,
}
# These serve where there is no attribute of the name.
_REMOVED: dict[str, tuple[Any, Method]] = {
    **{f"iter{name}": (Mapping, _iterating(name)) for name in _VIEWS},
    **{f"view{name}": (Mapping, lambda m, name=name: getattr(m, name)()) for name in _VIEWS},
    "getchildren": (Element, list),
    "getiterator": (Element, lambda element, tag=None: list(element.iter(tag))),
    "has_key": (Mapping, lambda mapping, key: key in mapping),
    "next": (Iterator, next),
    "xreadlines": (Iterator, iter),
}
_RENAMED = {
    **{f"func_{name}": f"__{name}__" for name in "closure code defaults dict globals name".split()},
    "im_func": "__func__",
    "im_self": "__self__",
}
NAMES = {name for _, methods in _CHANGED for name in methods}
NAMES |= {*_OF_LIBRARIES, *_REMOVED, *_RENAMED, "__dict__", "message"}


@helper
def old_attribute(owner: Any, name: str) -> Any:
    """`owner.name`, for one of `NAMES`."""
    kind: Any = type(owner)
    return _getter(kind, name)(owner)


@cache
def _getter(kind: Any, name: str) -> Callable[[Any], Any]:
    if name == "__dict__":
        return classes.attributes
    if name in _VIEWS and kind is type:  # as in `dict.keys(self)`, in a subclass
        return lambda cls: _listing_of_dict(name) if cls is dicts.Dict else getattr(cls, name)
    # A class of the script's own that defines the method knows best.
    if not classes.is_old_code(getattr(kind, name, None)) or issubclass(kind, Mapping):
        for changed, methods in _CHANGED:
            if name in methods and issubclass(kind, changed):
                return partial(MethodType, methods[name])
        if name in _OF_LIBRARIES and hasattr(kind, name):
            return partial(MethodType, _OF_LIBRARIES[name])
    is_removed = name in _REMOVED or name in _RENAMED or name == "message"
    return partial(_removed, name) if is_removed and not hasattr(kind, name) else attrgetter(name)


def _removed(name: str, owner: Any) -> Any:
    if not hasattr(owner, name):
        if name in _RENAMED:
            return getattr(owner, _RENAMED[name])
        if name == "message" and isinstance(owner, BaseException):
            return owner.args[0] if len(owner.args) == 1 else ""
        if name in _REMOVED and isinstance(owner, _REMOVED[name][0]):
            return MethodType(_REMOVED[name][1], owner)
    return getattr(owner, name)


def _whole_call(name: str, code: str, condition: str, kinds: set[type]) -> Method:
    """A helper for `owner.name(...)`, which has a shortcut."""

    def calling(owner: Any, *arguments: Any) -> Any:
        return old_attribute(owner, name)(*arguments)

    calling.__name__ = f"call_{name}"
    shortcut(calling, code, condition, a=kinds)
    return helper(calling)


_NO_SEPARATOR = " and ".join(f"{chr(code)!r} not in a" for code in range(0x1C, 0x20))
CALLS = {
    ("has_key", 1): _whole_call("has_key", "b in a", "", {dict, *dicts.STANDARD}),
    **{
        (name, 0): _whole_call(name, f"a.{name}()", _NO_SEPARATOR, {str})
        for name in ("lstrip", "rstrip", "split", "strip")
    },
}
"""The calls that loops over text make most, by the method's name and the number of arguments."""
