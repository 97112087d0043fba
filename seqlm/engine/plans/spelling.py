"""Aesara's scalar Ops as formulas.

A plan holds all its numbers in one float type. That is exact for truth values and short integers,
so masks fit in, but there is no arithmetic whose result is an integer.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain

import aesara.scalar as aes
import numpy as np
from aesara.graph import Apply, Constant, Variable
from aesara.graph.basic import io_toposort

from seqlm.engine.plans.values import Formula, Unsupported, Value, constant, formula

REALS = ("float32", "float64")
EXACT = (*REALS, "bool", "int8", "uint8", "int16", "uint16")

Spelling = Callable[..., Value]

_copy, _add, _subtract, _multiply, _less, _equal, _select, _abs = (
    partial(formula, name)
    for name in ("copy", "add", "subtract", "multiply", "less", "equal", "select", "abs")
)


def _negated(x: Value) -> Formula:
    return _multiply(x, -1.0)


def _softplus(x: Value) -> Formula:
    return _add(formula("maximum", x, 0.0), formula("log1p", formula("exp", _negated(_abs(x)))))


def _sign(x: Value) -> Formula:
    return _select(_less(0.0, x), 1.0, _select(_less(x, 0.0), -1.0, x))


_ONE_OPERATION = {
    aes.Sub: "subtract",
    aes.TrueDivide: "divide",
    aes.Pow: "power",
    aes.Sqrt: "sqrt",
    aes.Abs: "abs",
    aes.Exp: "exp",
    aes.Tanh: "tanh",
    aes.Sigmoid: "sigmoid",
    aes.Log: "log",
    aes.Log1p: "log1p",
    aes.Expm1: "expm1",
    aes.Sin: "sin",
    aes.Cos: "cos",
    aes.Erf: "erf",
    aes.Floor: "floor",
    aes.Cast: "copy",
}
_ARITHMETIC: dict[type, Spelling] = {
    **{kind: partial(formula, name) for kind, name in _ONE_OPERATION.items()},
    aes.Add: lambda *terms: reduce(_add, terms),
    aes.Mul: lambda *factors: reduce(_multiply, factors),
    aes.Neg: _negated,
    type(aes.square): lambda x: _multiply(x, x),
    aes.Reciprocal: partial(formula, "divide", 1.0),
    aes.Softplus: _softplus,
    aes.Sgn: _sign,
}
# These give a truth value or one of their operands, so integers stay exact.
_CHOICES: dict[type, Spelling] = {
    aes.Identity: _copy,
    aes.Switch: _select,
    aes.Second: lambda shaped, x: _select(shaped, x, x),
    aes.ScalarMaximum: partial(formula, "maximum"),
    aes.ScalarMinimum: partial(formula, "minimum"),
    aes.Clip: lambda x, low, high: _select(_less(x, low), low, _select(_less(high, x), high, x)),
    aes.LT: _less,
    aes.GT: lambda x, y: _less(y, x),
    aes.LE: partial(formula, "at most"),
    aes.GE: lambda x, y: formula("at most", y, x),
    aes.EQ: _equal,
    aes.NEQ: lambda x, y: _subtract(1.0, _equal(x, y)),
    aes.IsNan: lambda x: _subtract(1.0, _equal(x, x)),
    aes.IsInf: lambda x: _equal(_abs(x), float("inf")),
}
_LOGIC: dict[type, Spelling] = {
    aes.AND: _multiply,
    aes.Mul: _ARITHMETIC[aes.Mul],
    aes.OR: partial(formula, "maximum"),
    aes.Invert: partial(_subtract, 1.0),
}


def spell(op: aes.ScalarOp, node: Apply, operands: Sequence[Value], real: str) -> list[Value]:
    """The results of `node`, which applies `op`, in a plan whose numbers are of dtype `real`."""
    if not isinstance(op, aes.Composite):
        result = _spelling(op, node)(*operands)
        is_narrower = node.out.dtype == "float32" != real
        return [formula("single", result) if is_narrower else result]
    values = dict(zip(op.inputs, operands, strict=True))

    def value_of(variable: Variable) -> Value:
        return constant(variable.data) if isinstance(variable, Constant) else values[variable]

    for inner in io_toposort(op.inputs, op.outputs):
        results = spell(inner.op, inner, [*map(value_of, inner.inputs)], real)
        values.update(zip(inner.outputs, results, strict=True))
    return [*map(value_of, op.outputs)]


def _spelling(op: aes.ScalarOp, node: Apply) -> Spelling:
    given, result = {x.dtype for x in node.inputs}, node.outputs[0].dtype
    if any(dtype.startswith(("complex", "float16")) for dtype in given):
        raise Unsupported
    if result in REALS:
        spellings = _ARITHMETIC | _CHOICES
    elif given == {"bool"} == {result}:
        spellings = _LOGIC | _CHOICES
    elif given.issubset(EXACT):
        widens = all(np.can_cast(dtype, result) for dtype in given)
        spellings = _CHOICES | ({aes.Cast: _copy} if widens else {})
    else:
        raise Unsupported
    if type(op) not in spellings:
        raise Unsupported
    return spellings[type(op)]


def widest_real(nodes: Iterable[Apply], variables: Iterable[Variable] = ()) -> str:
    """The dtype for a plan that has these nodes and variables."""
    dtypes = {getattr(x.type, "dtype", None) for x in chain(variables, _variables(nodes))}
    return "float64" if "float64" in dtypes else "float32"


def _variables(nodes: Iterable[Apply]) -> Iterator[Variable]:
    for node in nodes:
        yield from (*node.inputs, *node.outputs)
        if isinstance(op := getattr(node.op, "scalar_op", node.op), aes.Composite):
            yield from _variables(io_toposort(op.inputs, op.outputs))
