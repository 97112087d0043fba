"""NumPy 1's types for arithmetic, comparisons and functions with a scalar.

There `weights * np.sqrt(2)` kept the float32 of its array, which a Theano script relies on, and a
float32 cost that was added to 0.0 became a float64.
"""

import builtins
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from seqlm.compat.helpers import helper
from seqlm.compat.libraries.shortcuts import NUMBERS, PLAIN, shortcut

PROMOTION_HAS_CHANGED = np.lib.NumpyVersion(np.__version__) >= "2.0.0"

_OF_NUMPY = np.ndarray, np.generic
_OF_PYTHON = {bool, int, float, complex}
_CATEGORIES = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 2}
# These took the first type that held both operands, and each signed one came before the unsigned.
_SIGNED_FIRST = {*"floor_divide floordiv fmod lshift mod pow power remainder rshift".split()}
_FLOORING = {"divmod", "floor_divide", "floordiv", "ifloordiv"}

Operator = Callable[[Any, Any], Any]


def promoted(a: Any, b: Any, operation: str = "") -> tuple[Any, Any]:
    """The operands in types for which NumPy 2 gives what NumPy 1 gave."""
    if not (PROMOTION_HAS_CHANGED and _is_numeric(a) and _is_numeric(b)):
        return a, b
    if getattr(a, "ndim", 0):
        return a, b if getattr(b, "ndim", 0) else _by_value(b, a.dtype, operation)
    if getattr(b, "ndim", 0):
        return _by_value(a, b.dtype, operation), b
    return _full_width(a), _full_width(b)


def _is_numeric(x: Any) -> bool:
    return type(x) in _OF_PYTHON or (isinstance(x, _OF_NUMPY) and x.dtype.kind in _CATEGORIES)


def _full_width(scalar: Any) -> Any:
    return np.asarray(scalar)[()] if type(scalar) in _OF_PYTHON else scalar


def _by_value(scalar: Any, dtype: np.dtype, operation: str) -> Any:
    """Beside an array of its own kind or a higher one, a scalar was only as wide as its value."""
    smallest = np.min_scalar_type(scalar)
    if _CATEGORIES.get(smallest.kind, 3) > _CATEGORIES[dtype.kind] or np.ma.isMA(scalar):
        return _full_width(scalar)
    if smallest.kind == "u" and scalar < 2**63:
        signed = np.min_scalar_type(-int(scalar) - 1)
        widens = dtype.kind == "u" and signed.itemsize == smallest.itemsize > dtype.itemsize
        if dtype.kind == "i" or (widens and operation in _SIGNED_FIRST):
            smallest = signed
    common = np.promote_types(smallest, dtype)
    return scalar if common == dtype and type(scalar) in _OF_PYTHON else common.type(scalar)


def _old_divisor(a: Any, b: Any) -> Any:
    """Floor division of floats by 0 gave NaN, as that by NaN still does."""
    if not (_is_numeric(a) and _is_numeric(b)) or np.all(b):
        return b
    common = np.result_type(a, b)
    return np.where(b == 0, np.nan, b).astype(common)[()] if common.kind == "f" else b


def _promoting(name: str, symbol: str, kinds: set[type]) -> Operator:
    """The helper for an operator. `symbol` does the same for operands of these `kinds`."""
    operate, floors = getattr(operator, name), name in _FLOORING

    def promoting(a: Any, b: Any) -> Any:
        if isinstance(a, _OF_NUMPY) or isinstance(b, _OF_NUMPY):
            a, b = promoted(a, b, name)
            b = _old_divisor(a, b) if floors else b
        return operate(a, b)

    promoting.__name__ = name
    shortcut(promoting, f"a {symbol} b", a=kinds, b=kinds)
    return helper(promoting)


_IMMUTABLE = {*NUMBERS, str}
# By the name of the operator's node: the plain form, and the one that works in place.
ARITHMETIC = {
    node: (_promoting(name, sign, PLAIN), _promoting(f"i{name.strip('_')}", sign, _IMMUTABLE))
    for node, name, sign in [
        ("Add", "add", "+"),
        ("BitAnd", "and_", "&"),
        ("BitOr", "or_", "|"),
        ("BitXor", "xor", "^"),
        ("Div", "truediv", "/"),
        ("FloorDiv", "floordiv", "//"),
        ("LShift", "lshift", "<<"),
        ("Mod", "mod", "%"),
        ("Mult", "mul", "*"),
        ("Pow", "pow", "**"),
        ("RShift", "rshift", ">>"),
        ("Sub", "sub", "-"),
    ]
}
COMPARISONS = {
    node: _promoting(name, sign, PLAIN)
    for node, name, sign in [
        ("Eq", "eq", "=="),
        ("Gt", "gt", ">"),
        ("GtE", "ge", ">="),
        ("Lt", "lt", "<"),
        ("LtE", "le", "<="),
        ("NotEq", "ne", "!="),
    ]
}


OPERATORS: dict[str, object] = {
    function.__name__: function
    for function in (*COMPARISONS.values(), *(f for pair in ARITHMETIC.values() for f in pair))
}
"""For the module `operator`."""


def sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    """Added one by one: float32 costs made a float64, and no rounding error was made up for."""
    if type(start) is int and type(items) is list and {*map(type, items)} <= {bool, int}:
        return builtins.sum(items, start)
    total = start
    add = ARITHMETIC["Add"][0]
    for item in items:
        is_plain = type(item) in NUMBERS and type(total) in NUMBERS
        total = total + item if is_plain else add(total, item)
    return total


class Function:
    """A function of NumPy's whose `operands`, among its positional arguments, share a type."""

    def __init__(self, function: Callable[..., Any], operands: slice = slice(2)) -> None:
        self.__wrapped__, self._operands = function, operands

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        given, name = list(arguments), self.__wrapped__.__name__
        given[self._operands] = _all_promoted(given[self._operands], name)
        if name in _FLOORING and (self.__wrapped__ is not divmod or _has_numpy(given)):
            given[1] = _old_divisor(*map(_as_numbers, given[:2]))
        return self.__wrapped__(*given, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("__wrapped__"), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ([self.__wrapped__], 0)


def _has_numpy(operands: list[Any]) -> bool:
    return any(isinstance(operand, _OF_NUMPY) for operand in operands)


def _all_promoted(operands: list[Any], operation: str) -> list[Any]:
    if not _has_numpy(operands):
        return operands
    operands = [*map(_as_numbers, operands)]
    arrays = [x for x in operands if _is_numeric(x) and np.ndim(x)]
    beside = np.empty(1, np.result_type(*arrays)) if arrays else 0
    return [promoted(operand, beside, operation)[0] for operand in operands]


def _as_numbers(operand: Any) -> Any:
    is_list = isinstance(operand, list | tuple) and all(map(_is_numeric, operand))
    return np.asarray(operand) if is_list else operand


def clip(a: Any, *limits: Any, **options: Any) -> Any:
    names = ("a_min", "min"), ("a_max", "max")
    named = [options.pop(old, options.pop(new, None)) for old, new in names[len(limits) :]]
    low, high, *rest = *limits, *named
    if _is_numeric(_as_numbers(a)):
        low, high = _old_limits(*map(_as_numbers, (a, low, high)))
    return Function(np.clip, slice(3))(a, low, high, *rest, **options)


def _old_limits(a: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """Limits that give what reversed ones gave, or a single NaN, which was no limit."""
    if not (_is_numeric(low) and _is_numeric(high)):
        return low, high
    are_single = not (np.ndim(low) or np.ndim(high))
    if are_single:
        low, high = (-np.inf if low != low else low), (np.inf if high != high else high)
    if not np.any(low > high):
        return low, high
    dtype = np.result_type(*_all_promoted([np.asarray(a), low, high], "clip"))
    return low, np.where(a < low if are_single else low > high, low, high).astype(dtype)


BUILTINS = {"divmod": Function(divmod), "pow": Function(pow), "sum": sum}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: Function(function)
        for name, function in vars(np).items()
        if isinstance(function, np.ufunc) and function.nin == 2 and not function.signature
        if name != "ldexp"  # its operands have a type each
    },
    "clip": clip,
    "where": Function(np.where, slice(1, 3)),
}
