"""Rules for the element-wise functions and the dtypes that a target lacks."""

import math
from collections.abc import Callable, Collection
from functools import partial, reduce

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from seqlm.engine.runtime.arithmetic import apply, cast
from seqlm.engine.runtime.program import Node, Rule, Shape, Value, remade, scalar
from seqlm.exporting.refusing import refusal

add, subtract, multiply, divide, where, less = (
    partial(apply, name) for name in ("add", "subtract", "multiply", "divide", "where", "less")
)


def _expm1(x: Value) -> Value:
    power = apply("exp", x)
    rest = subtract(power, 1)
    near = where(apply("equal", power, 1), x, divide(multiply(rest, x), apply("log", power)))
    return where(less(apply("abs", x), 0.5), near, rest)


def _log1p(x: Value) -> Value:
    total = add(x, 1)
    correction = where(
        less(apply("abs", x), 0.5), divide(subtract(x, subtract(total, 1)), total), 0
    )
    return add(apply("log", total), correction)


def _trunc(x: Value) -> Value:
    return where(less(x, 0), apply("ceil", x), apply("floor", x))


def _round_away(x: Value) -> Value:
    whole = _trunc(x)
    return where(less(apply("abs", subtract(x, whole)), 0.5), whole, add(whole, apply("sign", x)))


def _arcsinh(x: Value) -> Value:
    size, square = apply("abs", x), multiply(x, x)
    return multiply(
        apply("sign", x), _log1p(add(size, divide(square, add(apply("sqrt", add(square, 1)), 1))))
    )


def _arctan(x: Value) -> Value:
    """In float64, a step of Newton's method mends the result in float32."""
    if x.dtype != "float64":
        return apply("arctan", x)
    x = apply("minimum", apply("maximum", x, -1e30), 1e30)
    angle = cast(apply("arctan", cast(x, dtype="float32")), dtype=x.dtype)
    sine, cosine = apply("sin", angle), apply("cos", angle)
    return add(angle, divide(subtract(multiply(x, cosine), sine), add(cosine, multiply(x, sine))))


def _arctan2(y: Value, x: Value) -> Value:
    angle = where(apply("equal", y, 0), y, _arctan(divide(y, x)))
    turn = where(less(y, 0), scalar(-math.pi, x.dtype), scalar(math.pi, x.dtype))
    return where(less(x, 0), add(angle, turn), angle)


def _other_leg(x: Value) -> Value:
    return apply("sqrt", multiply(subtract(1, x), add(x, 1)))


def _fitted(function: Callable[[np.ndarray], np.ndarray], degree: int, x: Value) -> Value:
    """A polynomial that follows a smooth function from -1 to 1."""
    first, *others = Chebyshev.interpolate(function, degree).convert(kind=Polynomial).coef[::-1]
    start = scalar(first, x.dtype)
    return reduce(lambda total, term: add(multiply(total, x), float(term)), others, start)


def _erfc(x: Value) -> Value:
    def scaled(t: np.ndarray) -> np.ndarray:
        size = 3 * (1 + t) / (1 - t)
        return special.erfcx(size) * (size + 3)

    shifted = add(apply("abs", x), 3)
    ratio = divide(_fitted(scaled, 22, subtract(1, divide(6, shifted))), shifted)
    tail = multiply(apply("exp", apply("negative", multiply(x, x))), ratio)
    return where(less(x, 0), subtract(2, tail), tail)


def _erf(x: Value) -> Value:
    if x.dtype != "float64":
        return apply("erf", x)
    near = multiply(x, _fitted(lambda t: special.erf(t) / t, 23, x))
    return where(less(apply("abs", x), 1), near, subtract(1, _erfc(x)))


def _gammaln(given: Value) -> Value:
    """Stirling's series ten places further on, and the reflection for what is negative."""
    x = cast(given, dtype="float64")
    size = where(less(x, 0), subtract(1, x), x)
    far = add(size, 10)
    total = subtract(multiply(subtract(far, 0.5), apply("log", far)), far)
    for n, number in list(enumerate(special.bernoulli(12)))[2::2]:
        total = add(total, divide(number / (n * (n - 1)), apply("power", far, n - 1)))
    skipped = reduce(add, (apply("log", add(size, n)) for n in range(10)))
    total = subtract(add(total, math.log(2 * math.pi) / 2), skipped)
    sine = apply("abs", apply("sin", multiply(subtract(x, apply("rint", x)), math.pi)))
    reflected = subtract(apply("log", divide(math.pi, sine)), total)
    return cast(where(less(x, 0), reflected, total), dtype=given.dtype)


def _integer_power(base: Value, exponent: Value) -> Value:
    """A negative power is rounded towards zero."""
    if (exponent.number or -1) >= 0:
        return apply("power", base, exponent)
    is_negative = less(exponent, 0)
    whole = apply("power", base, where(is_negative, apply("remainder", exponent, 2), exponent))
    return where(
        apply("bitwise_and", is_negative, apply("not_equal", apply("abs", base), 1)), 0, whole
    )


FORMULAS: dict[str, Callable[..., Value]] = {
    "flush": lambda x: x,  # it only keeps denormal numbers from slowing a CPU
    "round_away": _round_away,
    "trunc": _trunc,
    "expm1": _expm1,
    "log1p": _log1p,
    "softplus": lambda x: add(
        apply("maximum", x, 0), _log1p(apply("exp", apply("negative", apply("abs", x))))
    ),
    "exp2": lambda x: apply("power", 2, x),
    "log2": lambda x: divide(apply("log", x), math.log(2)),
    "log10": lambda x: divide(apply("log", x), math.log(10)),
    "erf": _erf,
    "erfc": _erfc,
    "gammaln": _gammaln,
    "tan": lambda x: divide(apply("sin", x), apply("cos", x)),
    "sinh": lambda x: multiply(subtract(_expm1(x), _expm1(apply("negative", x))), 0.5),
    "cosh": lambda x: multiply(add(apply("exp", x), apply("exp", apply("negative", x))), 0.5),
    "arcsinh": _arcsinh,
    "arccosh": lambda x: apply("log", add(x, apply("sqrt", subtract(multiply(x, x), 1)))),
    "arctanh": lambda x: multiply(subtract(_log1p(x), _log1p(apply("negative", x))), 0.5),
    "arcsin": lambda x: _arctan2(x, _other_leg(x)),
    "arccos": lambda x: _arctan2(_other_leg(x), x),
    "arctan": _arctan,
    "arctan2": _arctan2,
}


def by_formulas(*names: str) -> Rule:
    def rule(node: Node, inputs: Shape) -> Shape | None:
        function = node["function"] if node.name == "elementwise" else None
        if function == "power" and "int" in inputs[0].dtype:
            return (_integer_power(*inputs),)
        return (FORMULAS[function](*inputs),) if function in names else None

    return rule


_LOGICAL = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert")
_AS_FOR_SIGNED = (*_LOGICAL, *"add subtract multiply negative equal not_equal where".split())
# How many of a primitive's first inputs it computes with. None is all.
_OPERANDS = {
    "elementwise": None,
    **dict.fromkeys(["matmul", "scatter", "update"], 2),
    **dict.fromkeys(["reduction", "cumulative", "argmax", "argsort"], 1),
}


def widening(dtypes: Collection[str]) -> Rule:
    """Arithmetic on these dtypes is done in int64."""

    def rule(node: Node, inputs: Shape) -> Shape | None:
        if node.name not in _OPERANDS:
            return None
        function = node.attributes.get("function", node.name)
        places = range(len(inputs))[function == "where" : _OPERANDS[node.name]]
        dtype = inputs[places[-1]].dtype
        if dtype not in dtypes or (dtype == "bool" and function in _LOGICAL):
            return None
        if dtype == "uint64" and function not in (*_AS_FOR_SIGNED, "matmul", "scatter", "update"):
            raise refusal(node, f"the target has no {function} for uint64; cast to int64 first")
        wide = [cast(x, dtype="int64") if i in places else x for i, x in enumerate(inputs)]
        return (cast(remade(node, wide)[0], dtype=node.outputs[0].dtype),)

    return rule
