"""Division, `%`, ordering and `raise`, as in Python 2."""

import sys
import warnings
from numbers import Number
from types import TracebackType
from typing import Any

import numpy as np

from seqlm.compat.helpers import helper
from seqlm.compat.libraries.promotion import ARITHMETIC, COMPARISONS, Operator
from seqlm.compat.libraries.shortcuts import NUMBERS, shortcut
from seqlm.compat.python2.formatting import percent
from seqlm.core.errors import SeqlmWarning

_true_divide, _true_idivide = ARITHMETIC["Div"]
_floor_divide, _floor_idivide = ARITHMETIC["FloorDiv"]
_remainder, _iremainder = ARITHMETIC["Mod"]
_doubted: list[bool] = []


def is_integral(x: Any) -> bool:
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
    if float in (type(a), type(b)) and type(a) in NUMBERS and type(b) in NUMBERS:
        return a / b
    return (_floor_divide if is_integral(a) and is_integral(b) else _true_divide)(a, b)


@helper
def idivide(a: Any, b: Any) -> Any:
    return (_floor_idivide if is_integral(a) and is_integral(b) else _true_idivide)(a, b)


@helper
def modulo(a: Any, b: Any) -> Any:
    return percent(a, b) if isinstance(a, str) else _remainder(a, b)


@helper
def imodulo(a: Any, b: Any) -> Any:
    return percent(a, b) if isinstance(a, str) else _iremainder(a, b)


for _dividing, _remaining in (divide, modulo), (idivide, imodulo):
    shortcut(_dividing, "a // b", a={int}, b={int})
    shortcut(_remaining, "a % b", a=NUMBERS, b=NUMBERS)


@helper
def divide_in_doubt(a: Any, b: Any) -> Any:
    _doubt(a, b)
    return _true_divide(a, b)


@helper
def idivide_in_doubt(a: Any, b: Any) -> Any:
    _doubt(a, b)
    return _true_idivide(a, b)


def _doubt(a: Any, b: Any) -> None:
    if not _doubted and is_integral(a) and is_integral(b) and not (type(b) is int and b == 0):
        _doubted.append(True)
        warnings.warn(
            "this file parses as Python 2 and as Python 3, and runs as 3, where / between integers "
            "does not round down; say which it is with --python2 or --python3",
            SeqlmWarning,
            stacklevel=3,
        )


def _ordering(promoting: Operator, sign: str) -> Operator:
    """Any two values had an order: None first, then numbers, then the rest by their type's name."""

    def ordered(a: Any, b: Any) -> Any:
        try:
            return promoting(a, b)
        except TypeError:
            if type(a) is type(b) and isinstance(a, list | tuple):
                return ordered(*next((x, y) for x, y in zip(a, b, strict=False) if x != y))
            if type(a) is type(b) and a is not None:
                return promoting(id(a), id(b))
            return promoting(_rank(a), _rank(b))

    ordered.__name__ = f"any_{promoting.__name__}"
    shortcut(ordered, f"a {sign} b", a=NUMBERS, b=NUMBERS)
    return helper(ordered)


ORDERINGS = {
    node: _ordering(COMPARISONS[node], sign)
    for node, sign in {"Gt": ">", "GtE": ">=", "Lt": "<", "LtE": "<="}.items()
}


def _rank(value: object) -> tuple[bool, str]:
    return value is not None, "" if isinstance(value, Number) else type(value).__name__


def cmp(a: Any, b: Any) -> int:
    return int(ORDERINGS["Gt"](a, b)) - int(ORDERINGS["Lt"](a, b))


@helper
def exception(kind: Any, value: Any, frames: TracebackType | None = None) -> BaseException:
    """What `raise kind, value, frames` raised."""
    if not isinstance(kind, type):
        value = kind
    elif not isinstance(value, kind):
        value = kind(*(value if isinstance(value, tuple) else () if value is None else [value]))
    return value.with_traceback(frames)
