"""Python 2's `str`, `unicode`, `repr`, `%` and `format`. `str` gave a float twelve digits."""

import collections
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from seqlm.compat.helpers import helper
from seqlm.compat.libraries.scalars import interpolate
from seqlm.compat.libraries.text import as_bytes, as_str
from seqlm.compat.python2 import dicts, sets
from seqlm.compat.python2.strings import Unicode, as_unicode, decode, encode, has_bytes, is_unicode

_CONTAINERS = list, tuple, dict, set, frozenset, collections.deque
_OWN_TYPES = Unicode, dicts.Dict, sets.Set, sets.FrozenSet
_MADE_IN_PYTHON = 1 << 9  # among the flags of a type
_AS_BYTES = {code: as_str(bytes([code])) for code in range(0x80, 0x100)}
_ASKS_FOR_REPR = re.compile(r"%(\([^)]*\))?[-\d.]*r|!r")
_SHORT_FORM = re.compile(r"(.?[<>=^])?[-+ ]?0?\d*,?")  # a format with no type and no precision


def representation(value: Any, within: tuple[int, ...] = ()) -> str:
    """`repr`. `within` has the containers that are being shown."""
    kind: Any = type(value)
    if kind in (bool, float) or value is None:
        return repr(value)
    if kind is int:
        return repr(value) if -(2**63) <= value < 2**63 else f"{value}L"
    if isinstance(value, str) and kind.__repr__ in (str.__repr__, np.str_.__repr__):
        return f"u{str(value)!a}" if is_unicode(value) else repr(as_bytes(value))[1:]
    if isinstance(value, _CONTAINERS) and (text := _of_container(value, within)):
        return text
    if kind is type and (not value.__flags__ & _MADE_IN_PYTHON or value in _OWN_TYPES):
        name = value.__name__ if value in _OWN_TYPES else repr(value).split("'")[1]
        return f"<type '{'exceptions.' * issubclass(value, BaseException)}{name}'>"
    with np.printoptions(legacy="1.21"):  # or a number would show as np.float32(1.0)
        return as_str(repr(value))


def _of_container(value: Any, within: tuple[int, ...]) -> str | None:
    def listed(items: Iterable[Any]) -> str:
        return ", ".join([representation(item, (*within, id(value))) for item in items])

    def paired(items: Iterable[Any]) -> str:
        return ", ".join([f"{listed([key])}: {listed([item])}" for key, item in items])

    name, method = type(value).__name__, type(value).__repr__
    if id(value) in within:
        return "{...}" if isinstance(value, dict) else "[...]"
    if method is list.__repr__:
        return f"[{listed(value)}]"
    if method is tuple.__repr__:
        return f"({listed(value)}{',' * (len(value) == 1)})"
    if hasattr(value, "_fields") and getattr(method, "__module__", "") == "collections":
        return f"{name}({', '.join(f'{n}={listed([v])}' for n, v in value._asdict().items())})"
    if method in (set.__repr__, frozenset.__repr__):
        return f"{name}([{listed(value)}])"
    if method is collections.OrderedDict.__repr__:
        return f"{name}([{listed(value.items())}])" if value else f"{name}()"
    if method is collections.Counter.__repr__:
        return f"{name}({{{paired(value.most_common())}}})" if value else f"{name}()"
    if method in (dict.__repr__, dicts.Ordering.__repr__):
        text = f"{{{paired(value.items())}}}"
        is_default = isinstance(value, collections.defaultdict)
        return f"defaultdict({listed([value.default_factory])}, {text})" if is_default else text
    return None


def shown(value: Any) -> str:
    """What `print` and `%s` made of a value. A `unicode` stays one."""
    kind = type(value)
    if kind is str or kind is Unicode:
        return value
    if kind is int:
        return str(value)
    if kind is float or kind is complex:
        return format(value, ".12")
    if kind.__str__ is BaseException.__str__ and value.args:
        return shown(value.args[0] if len(value.args) == 1 else value.args)
    if isinstance(value, bytes | bytearray):
        return as_str(bytes(value))
    if isinstance(value, (*_CONTAINERS, type)) and kind.__str__ is object.__str__:
        return representation(value)
    return str(value)


def to_str(value: Any = "", *coding: str, **named: str) -> str:
    """A call of `str`. Only code that has found itself on Python 3 names an encoding."""
    if coding or named:
        return as_str(decode(value, *coding, **named))
    text = shown(value)
    if text.isascii():
        return str(text)
    return encode(text) if isinstance(text, Unicode) else as_str(text)


def to_unicode(value: Any = "", *coding: str, **named: str) -> str:
    """A call of `unicode`."""
    if coding or named:
        return decode(value, *coding, **named)
    return as_unicode(value.__unicode__() if hasattr(type(value), "__unicode__") else shown(value))


class _Float(float):
    __index__ = float.__int__  # for %x

    def __str__(self) -> str:
        return float.__format__(self, ".12")

    def __format__(self, form: str) -> str:
        return float.__format__(self, f"{form}.12" if _SHORT_FORM.fullmatch(form) else form)


class _Field:
    """Stands for a value in a template, where Python 3 would show the value in another way."""

    def __init__(self, value: Any, in_unicode: bool) -> None:
        self._value, self._in_unicode = value, in_unicode

    def __str__(self) -> str:
        return to_unicode(self._value) if self._in_unicode else shown(self._value)

    def __repr__(self) -> str:
        return representation(self._value)

    def __format__(self, form: str) -> str:
        return format(str(self), form)

    def __getitem__(self, key: Any) -> Any:
        return _field(self._value[key], self._in_unicode, True)

    def __getattr__(self, name: str) -> Any:
        return _field(getattr(self._value, name), self._in_unicode, True)


class _Number(_Field):
    """One of NumPy's, whose `repr` has come to name its type."""

    def __float__(self) -> float:
        return float(self._value)

    def __index__(self) -> int:
        return int(self._value)

    def __format__(self, form: str) -> str:
        return format(self._value, form)


def _field(value: Any, in_unicode: bool, with_repr: bool) -> Any:
    kind = type(value)
    if kind is int:
        return value
    if kind is float:
        return _Float(value)
    if isinstance(value, str):
        differs = with_repr or (in_unicode and has_bytes(value))
    elif isinstance(value, np.generic):
        return _Number(value, in_unicode) if with_repr and value.dtype.kind in "iuf" else value
    else:
        differs = value is None or isinstance(value, (*_CONTAINERS, BaseException, bytes, type))
        differs |= in_unicode and hasattr(kind, "__unicode__")
    return _Field(value, in_unicode) if differs else value


@helper
def percent(template: str, values: Any) -> str:
    """`template % values`, which is `unicode` if the template or a string in it is."""
    given = values if isinstance(values, tuple) else (values,)
    by_name = "%(" in template and hasattr(values, "keys")
    if by_name:
        given = tuple(values[n] for n in re.findall(r"%\((\w+)\)s", template) if n in values)
    with_repr = "r" in template and bool(_ASKS_FOR_REPR.search(template))
    in_unicode = type(template) is Unicode or Unicode in map(type, given)
    if in_unicode and with_repr and type(template) is not Unicode:
        in_unicode = "s" in template and bool(re.search(r"%(\([^)]*\))?[-\d.]*s", template))
    if in_unicode:
        template = as_unicode(template)
    if by_name:
        fields: Any = _Field(values, in_unicode)
    else:
        fields = tuple([_field(value, in_unicode, with_repr) for value in given])
        if not isinstance(values, tuple) and "%" not in template.replace("%%", ""):
            fields = values  # a mapping or a list needed no place in the template
    text = interpolate(template, fields)
    if "%c" in template and not in_unicode and max(text, default="") > "\x7f":
        return text.translate(_AS_BYTES)
    return Unicode(text) if in_unicode else text


def format_string(template: str, /, *values: object, **named: object) -> str:
    """`template.format`, whose result has the template's type."""
    kinds = isinstance(template, Unicode), "!r" in template
    named = {name: _field(value, *kinds) for name, value in named.items()}
    text = str.format(template, *[_field(value, *kinds) for value in values], **named)
    return Unicode(text) if kinds[0] else text if text.isascii() else as_str(text)


def format_value(value: object, form: str = "") -> str:
    """The built-in `format`."""
    return format(_field(value, False, False), form)
