"""NumPy 1's types for arithmetic with a scalar.

There `weights * np.sqrt(2)` kept the float32 of its array, which a Theano script relies on, and a
float32 cost that was added to 0.0 became a float64.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from seqlm.compat.helpers import helper

PROMOTION_HAS_CHANGED = np.lib.NumpyVersion(np.__version__) >= "2.0.0"

_OF_NUMPY = np.ndarray, np.generic
_OF_PYTHON = {bool, int, float, complex}
_CATEGORIES = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 2}

Operator = Callable[[Any, Any], Any]


def promoted(a: Any, b: Any) -> tuple[Any, Any]:
    """The operands in types for which NumPy 2 gives what NumPy 1 gave."""
    if not (PROMOTION_HAS_CHANGED and _is_numeric(a) and _is_numeric(b)):
        return a, b
    if getattr(a, "ndim", 0):
        return a, b if getattr(b, "ndim", 0) else _by_value(b, a.dtype)
    if getattr(b, "ndim", 0):
        return _by_value(a, b.dtype), b
    return _full_width(a), _full_width(b)


def _is_numeric(x: Any) -> bool:
    return type(x) in _OF_PYTHON or (isinstance(x, _OF_NUMPY) and x.dtype.kind in _CATEGORIES)


def _full_width(scalar: Any) -> Any:
    return np.asarray(scalar)[()] if type(scalar) in _OF_PYTHON else scalar


def _by_value(scalar: Any, dtype: np.dtype) -> Any:
    """Beside an array of its own kind or a higher one, a scalar was only as wide as its value."""
    smallest = np.min_scalar_type(scalar)
    if _CATEGORIES.get(smallest.kind, 3) > _CATEGORIES[dtype.kind] or np.ma.isMA(scalar):
        return _full_width(scalar)
    if (smallest.kind, dtype.kind) == ("u", "i") and scalar < 2**63:
        smallest = np.min_scalar_type(-int(scalar) - 1)
    common = np.promote_types(smallest, dtype)
    return scalar if common == dtype and type(scalar) in _OF_PYTHON else common.type(scalar)


def _promoting(operate: Operator) -> Operator:
    def promoting(a: Any, b: Any) -> Any:
        if isinstance(a, _OF_NUMPY) or isinstance(b, _OF_NUMPY):
            a, b = promoted(a, b)
        return operate(a, b)

    promoting.__name__ = operate.__name__
    return helper(promoting)


# By the name of the operator's node: the plain form, and the one that works in place.
ARITHMETIC = {
    node: (_promoting(getattr(operator, name)), _promoting(getattr(operator, f"i{name}")))
    for node, name in {
        "Add": "add",
        "Div": "truediv",
        "FloorDiv": "floordiv",
        "Mod": "mod",
        "Mult": "mul",
        "Pow": "pow",
        "Sub": "sub",
    }.items()
}
