"""Python 2's `unicode`, and the methods that its `str` had otherwise than Python 3's.

`libraries.text` says how a `str` holds its bytes.
"""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

from seqlm.compat.helpers import helper
from seqlm.compat.libraries.text import DEFAULT, as_bytes, as_str

_SEPARATOR = re.compile("[\x1c-\x1f]")  # a space to Python 3, and to Python 2's `unicode` only
_BYTE = re.compile("[\udc80-\udcff]")
_CHARACTER = re.compile("[^\0-\x7f\udc80-\udcff]")
_BETWEEN_BYTES = {"base64", "bz2", "hex", "quopri", "uu", "zlib"}


class Unicode(str):
    """Python 2's `unicode`. What its methods give is `unicode` again."""

    __slots__ = ()

    def __iter__(self) -> Iterator["Unicode"]:
        return map(_as_shared, str.__iter__(self))

    def __add__(self, other: Any) -> Any:
        return Unicode("".join((self, as_unicode(other)))) if _is_string(other) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return Unicode("".join((as_unicode(other), self))) if _is_string(other) else NotImplemented

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (str, (str(self),)) if type(self) is Unicode else super().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: object) -> "Unicode":
        return self

    def lower(self) -> "Unicode":
        return _recased(str.lower, self)

    def upper(self) -> "Unicode":
        return _recased(str.upper, self)


class _Shared(dict[str, Unicode]):
    """The `unicode` of short strings. Finding one is several times quicker than making it."""

    def __missing__(self, text: str) -> Unicode:
        made = Unicode(text)
        if len(self) >= 2**18:
            self.clear()
        if len(text) <= 32:
            self[text] = made
        return made


_as_shared = _Shared().__getitem__


def _is_string(value: object) -> bool:
    return isinstance(value, str | bytes)


def _recased(change: Callable[[str], str], text: str) -> Unicode:
    """Each character became one character, whatever stood beside it: "ß" has no capital."""
    changed = change(text)
    if len(changed) != len(text) or "Σ" in text:
        changed = "".join(_IRREGULAR.get((change, c)) or _one(change(c), c) for c in text)
    return Unicode(changed)


def _one(changed: str, character: str) -> str:
    return changed if len(changed) == 1 else character


_IRREGULAR: dict[object, str] = {(str.lower, "İ"): "i"}


def _giving_one(method: Any) -> Any:
    return lambda *arguments: Unicode(method(*arguments))


def _giving_several(method: Any, kind: type) -> Any:
    return lambda *arguments, **named: kind(map(_as_shared, method(*arguments, **named)))


for _name in """
    __getitem__ __mul__ __rmul__ capitalize center expandtabs ljust lstrip replace rjust rstrip
    strip swapcase title translate zfill
""".split():
    setattr(Unicode, _name, _giving_one(getattr(str, _name)))
for _kind, _names in {list: "rsplit split splitlines", tuple: "partition rpartition"}.items():
    for _name in _names.split():
        setattr(Unicode, _name, _giving_several(getattr(str, _name), _kind))


Unicode.__name__ = "unicode"
helper(Unicode)


def is_unicode(value: object) -> bool:
    """A current library gives plain strings, of which those beyond ASCII can only be `unicode`."""
    if isinstance(value, Unicode):
        return True
    return isinstance(value, str) and not value.isascii() and bool(_CHARACTER.search(value))


def has_bytes(string: str) -> bool:
    """Whether it is a `str` with a byte beyond ASCII."""
    return not string.isascii() and bool(_BYTE.search(string))


def as_unicode(string: str | bytes) -> Unicode:
    """What a string became when it met a `unicode`."""
    if isinstance(string, bytes) or has_bytes(string):
        return Unicode(as_bytes(string), DEFAULT.encoding)
    return Unicode(string)


def as_latin1(string: str) -> str:
    """The characters whose numbers `ord` gave."""
    return as_bytes(string).decode("latin-1") if has_bytes(string) else string


def from_latin1(string: str) -> str:
    return as_str(string.encode("latin-1"))


@cache
def _normalized(encoding: str) -> str:
    return encoding.lower().replace("_", "-").removesuffix("-codec")


def encode(string: str, encoding: str | None = None, errors: str = "strict") -> str:
    encoding = _normalized(encoding or DEFAULT.encoding)
    if encoding == "string-escape":
        return as_latin1(string).encode("unicode-escape").decode().replace("'", "\\'")
    if encoding in _BETWEEN_BYTES:
        return as_str(codecs.encode(as_bytes(string), encoding))
    text = string if isinstance(string, Unicode) else as_unicode(string)
    return as_str(codecs.encode(text, encoding, errors))


def decode(string: str | bytes, encoding: str | None = None, errors: str = "strict") -> str:
    encoding, data = _normalized(encoding or DEFAULT.encoding), as_bytes(string)
    if encoding == "string-escape":
        return as_str(codecs.escape_decode(data)[0])
    if encoding in _BETWEEN_BYTES:
        return as_str(codecs.decode(data, encoding))
    return Unicode(data, encoding, errors)


def join(separator: str, parts: Iterable[Any]) -> str:
    parts = parts if type(parts) is list else list(parts)
    try:
        joined = str.join(separator, parts)
    except TypeError:  # bytes from a current library
        return str.join(separator, map(as_str, parts))
    if type(separator) is not Unicode and Unicode not in map(type, parts):
        return joined
    if has_bytes(joined):
        joined = str.join(as_unicode(separator), map(as_unicode, parts))
    return Unicode(joined)


def translate(string: str, table: Any, deleted: str = "") -> str:
    if isinstance(table, dict):
        return string.translate(table)
    return as_str(as_bytes(string).translate(as_bytes(table), as_bytes(deleted)))


def _as_of_bytes(name: str, string: str, *arguments: Any, **named: Any) -> Any:
    """Call a method for which Python 3 knows more spaces or ends of lines than a `str` did."""
    if is_unicode(string) or any(map(is_unicode, arguments)):
        return getattr(as_unicode(string), name)(*arguments, **named)
    if name != "splitlines" and not _SEPARATOR.search(string):
        return getattr(str, name)(string, *arguments, **named)
    result = getattr(as_bytes(string), name)(*map(as_bytes, arguments), **named)
    return [*map(as_str, result)] if isinstance(result, list) else as_str(result)


OF_SPACES = {
    name: partial(_as_of_bytes, name)
    for name in "isspace lstrip rsplit rstrip split splitlines strip".split()
}


class _Remembered(dict[Any, Any]):
    """A function of one character. Its `__getitem__` is as quick as a built-in function."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __missing__(self, key: Any) -> Any:
        self[key] = result = self._function(key)
        return result


BUILTINS = {
    "chr": _Remembered(lambda code: as_str(bytes([code]))).__getitem__,
    "ord": _Remembered(lambda c: ord(as_latin1(c) if isinstance(c, str) else c)).__getitem__,
    "unichr": lambda code: Unicode(chr(code)),
    "unicode": Unicode,
}
