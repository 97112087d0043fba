"""The methods and attributes that Python 3 removed from its own types, or changed."""

import codecs
import hashlib
import io
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, ValuesView
from functools import cmp_to_key
from types import MethodType
from typing import Any
from xml.etree.ElementTree import Element

from seqlm.compat.helpers import helper
from seqlm.compat.libraries.text import as_bytes, as_text, join
from seqlm.compat.python2 import operators, printing
from seqlm.compat.python2.files import File

Method = Callable[..., Any]
_BETWEEN_BYTES = {"base64", "hex", "zlib"}


def sort(items: list[Any], cmp: Any = None, key: Any = None, reverse: bool = False) -> None:
    if cmp is None:
        try:
            items[:] = sorted(items, key=key, reverse=reverse)
            return
        except TypeError:  # values of several types
            cmp = operators.cmp
    order = cmp_to_key(cmp)
    items.sort(key=(lambda item: order(key(item))) if key else order, reverse=reverse)


def _encode(string: str, encoding: str = "utf-8", errors: str = "strict") -> str:
    """The result was a `str` too, which the script goes on to join, compare and write."""
    if encoding in _BETWEEN_BYTES:
        return as_text(codecs.encode(as_bytes(string), encoding))
    return as_text(string.encode(encoding, "surrogateescape" if errors == "strict" else errors))


def _decode(string: str | bytes, encoding: str = "utf-8", errors: str = "strict") -> str:
    if encoding.replace("_", "-") == "string-escape":
        return as_text(as_bytes(string).decode("unicode-escape").encode("latin-1"))
    return as_text(codecs.decode(as_bytes(string), encoding, errors))


def _translate(string: str, table: Any, deleted: str = "") -> str:
    return (string.translate(dict.fromkeys(map(ord, deleted)))).translate(table or {})


def _format(template: str, /, *values: object, **named: object) -> str:
    named = {name: printing.formatted(value) for name, value in named.items()}
    return template.format(*printing.formatted(values), **named)


def _listing(name: str) -> Method:
    def method(mapping: Any, *arguments: Any, **options: Any) -> Any:
        found = getattr(mapping, name)(*arguments, **options)
        return list(found) if isinstance(found, KeysView | ValuesView | ItemsView) else found

    return method


def _iterating(name: str) -> Method:
    return lambda mapping: iter(getattr(mapping, name)())


_VIEWS = "items", "keys", "values"
# For the types that they name, these take the place of Python 3's methods.
_CHANGED: dict[str, tuple[Any, Method]] = {
    **{name: (Mapping, _listing(name)) for name in _VIEWS},
    "decode": (str | bytes, _decode),
    "encode": (str, _encode),
    "format": (str, _format),
    "join": (str, join),
    "read": (File, File.read_string),
    "readline": (File, File.read_text_line),
    "sort": (list, sort),
    "translate": (str, _translate),
    "update": (type(hashlib.md5()), lambda digest, data: digest.update(as_bytes(data))),
    "write": (io.IOBase | File, printing.write),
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
NAMES = {*_CHANGED, *_REMOVED, *_RENAMED, "message"}


@helper
def old_attribute(owner: Any, name: str) -> Any:
    """`owner.name`, for one of `NAMES`."""
    if name in _CHANGED:
        kind, method = _CHANGED[name]
        # A class of the script's own that defines the method knows best.
        if isinstance(owner, kind) and not _is_redefined(owner, name):
            return MethodType(method, owner)
    elif not hasattr(owner, name):
        if name in _RENAMED:
            return getattr(owner, _RENAMED[name])
        if name == "message" and isinstance(owner, BaseException):
            return owner.args[0] if len(owner.args) == 1 else ""
        if name in _REMOVED and isinstance(owner, _REMOVED[name][0]):
            return MethodType(_REMOVED[name][1], owner)
    return getattr(owner, name)


def _is_redefined(owner: object, name: str) -> bool:
    is_python = hasattr(getattr(type(owner), name, None), "__code__")
    return is_python and isinstance(owner, list | str | bytes)
