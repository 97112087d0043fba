"""Division, ordering, `raise` and the special methods of a class, as in Python 2."""

import operator
import sys
import warnings
from collections.abc import Callable
from numbers import Number
from types import TracebackType
from typing import Any

import numpy as np

from seqlm.compat.helpers import helper
from seqlm.compat.libraries.promotion import ARITHMETIC
from seqlm.core.errors import SeqlmWarning

_true_divide, _true_idivide = ARITHMETIC["Div"]
_floor_divide, _floor_idivide = ARITHMETIC["FloorDiv"]
_RENAMED_METHODS = {
    "__div__": "__truediv__",
    "__idiv__": "__itruediv__",
    "__nonzero__": "__bool__",
    "__rdiv__": "__rtruediv__",
    "next": "__next__",
}
_doubted: list[bool] = []


def _is_integral(x: Any) -> bool:
    """Whether it is an integer, or an array, a list or a Theano variable of them."""
    if isinstance(x, int | float):
        return isinstance(x, int)
    if isinstance(x, np.ndarray | np.generic | list | tuple):
        return np.asarray(x).dtype.kind in "biu"
    graphs = sys.modules.get("aesara.graph.basic")
    is_variable = graphs is not None and isinstance(x, graphs.Variable)
    return is_variable and getattr(x, "dtype", "").startswith(("bool", "int", "uint"))


@helper
def divide(a: Any, b: Any) -> Any:
    return (_floor_divide if _is_integral(a) and _is_integral(b) else _true_divide)(a, b)


@helper
def idivide(a: Any, b: Any) -> Any:
    return (_floor_idivide if _is_integral(a) and _is_integral(b) else _true_idivide)(a, b)


@helper
def divide_in_doubt(a: Any, b: Any) -> Any:
    _doubt(a, b)
    return _true_divide(a, b)


@helper
def idivide_in_doubt(a: Any, b: Any) -> Any:
    _doubt(a, b)
    return _true_idivide(a, b)


def _doubt(a: Any, b: Any) -> None:
    if not _doubted and _is_integral(a) and _is_integral(b) and not (type(b) is int and b == 0):
        _doubted.append(True)
        warnings.warn(
            "this file parses as Python 2 and as Python 3, and runs as 3, where / between integers "
            "does not round down; say which it is with --python2 or --python3",
            SeqlmWarning,
            stacklevel=3,
        )


@helper
def compare(a: Any, b: Any, ordering: str) -> Any:
    """Any two values had an order: None first, then numbers, then the rest by their type's name."""
    ordered = getattr(operator, ordering)
    try:
        return ordered(a, b)
    except TypeError:
        if type(a) is type(b) and isinstance(a, list | tuple):
            differing = ((x, y) for x, y in zip(a, b, strict=False) if x != y)
            return compare(*next(differing), ordering)
        if type(a) is type(b) and a is not None:
            return ordered(id(a), id(b))
        return ordered(_rank(a), _rank(b))


def _rank(value: object) -> tuple[bool, str]:
    return value is not None, "" if isinstance(value, Number) else type(value).__name__


def cmp(a: Any, b: Any) -> int:
    return int(compare(a, b, "gt")) - int(compare(a, b, "lt"))


@helper
def exception(kind: Any, value: Any, frames: TracebackType | None = None) -> BaseException:
    """What `raise kind, value, frames` raised."""
    if not isinstance(kind, type):
        value = kind
    elif not isinstance(value, kind):
        value = kind(*(value if isinstance(value, tuple) else () if value is None else [value]))
    return value.with_traceback(frames)


@helper
def old_class(cls: Any) -> Any:
    """Give a class's special methods their present names as well."""
    if not isinstance(cls, type):
        return cls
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
