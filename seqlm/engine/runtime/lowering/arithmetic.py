"""Rules for element-wise Ops, reductions and products."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import aesara.scalar as aes
import numpy as np
from aesara.graph import Apply
from aesara.graph.basic import io_toposort
from aesara.tensor import math as tensor_math
from aesara.tensor.blas import BatchedDot
from aesara.tensor.elemwise import CAReduce, Elemwise
from aesara.tensor.extra_ops import CumOp
from aesara.tensor.sort import ArgSortOp, SortOp

from seqlm.engine.runtime import arrays
from seqlm.engine.runtime.arithmetic import (
    apply,
    broadcast,
    cast,
    function_of,
    is_zero,
    joint_shape,
    product,
    unbroadcast,
)
from seqlm.engine.runtime.arrays import matmul, moved, reduction, reshape, transpose, with_axes
from seqlm.engine.runtime.functions import COMPARISONS
from seqlm.engine.runtime.lowering.graph import lookup, lowered_constant, lowers
from seqlm.engine.runtime.lowering.softmax import logarithm
from seqlm.engine.runtime.program import Value, scalar

_SAME_NAMES = """Add Abs Sqrt Exp Exp2 Expm1 Log2 Log10 Log1p Sin Cos Tan ArcSin ArcCos ArcTan
    ArcTan2 Sinh Cosh Tanh ArcSinh ArcCosh ArcTanh Erf Erfc GammaLn Sigmoid Softplus Invert"""
_NAMES: dict[Any, str] = {getattr(aes, name): name.lower() for name in _SAME_NAMES.split()} | {
    aes.Sub: "subtract",
    aes.Mul: "multiply",
    aes.TrueDivide: "divide",
    aes.FloorDivide: "floor_divide",
    aes.Mod: "remainder",
    aes.Neg: "negative",
    aes.Sgn: "sign",
    aes.ScalarMaximum: "maximum",
    aes.ScalarMinimum: "minimum",
    aes.AND: "bitwise_and",
    aes.OR: "bitwise_or",
    aes.XOR: "bitwise_xor",
    aes.LT: "less",
    aes.LE: "less_equal",
    aes.GT: "greater",
    aes.GE: "greater_equal",
    aes.EQ: "equal",
    aes.NEQ: "not_equal",
    aes.IsNan: "isnan",
    aes.IsInf: "isinf",
    aes.Floor: "floor",
    aes.Ceil: "ceil",
    aes.Trunc: "trunc",
    aes.RoundHalfToEven: "rint",
    aes.RoundHalfAwayFromZero: "round_away",
}
_ROUNDINGS = {"floor", "ceil", "trunc", "rint", "round_away"}
_LOGICAL = {"bitwise_and", "bitwise_or", "bitwise_xor", "invert"}


def _power(base: Value, exponent: Value) -> Value:
    number = unbroadcast(exponent).number
    if number is None or number == 0 or (number < 0 and "int" in base.dtype):
        return apply("power", base, exponent)
    if abs(number) == 0.5:
        result = apply("sqrt", base)
    elif abs(number) in (1, 2, 3, 4):
        square = apply("multiply", base, base)
        factors = [square] * int(abs(number) // 2) + [base] * int(abs(number) % 2)
        result = _folded("multiply", factors)
    else:
        return apply("power", base, exponent)
    result = apply("divide", 1, result) if number < 0 else result
    return broadcast(result, *joint_shape(base.shape, exponent.shape))


def _switch(test: Value, then: Value, otherwise: Value) -> Value:
    x = unbroadcast(otherwise)
    if is_zero(then) and x.dtype[0] == "f" and function_of(unbroadcast(test)) == "less":
        is_denormal = apply("less", apply("abs", x), float(np.finfo(x.dtype).tiny))
        if unbroadcast(test) is is_denormal:
            return broadcast(
                apply("flush", x), *joint_shape(test.shape, then.shape, otherwise.shape)
            )
    return apply("where", test, then, otherwise)


def _clip(x: Value, low: Value, high: Value) -> Value:
    capped = apply("where", apply("greater", x, high), high, x)
    return apply("where", apply("less", x, low), low, capped)


def _log1mexp(x: Value) -> Value:
    far = apply("log1p", apply("negative", apply("exp", x)))
    near = apply("log", apply("negative", apply("expm1", x)))
    return apply("where", apply("less", x, math.log(0.5)), far, near)


def _times_log(x: Value, y: Value) -> Value:
    return apply("where", apply("equal", x, 0), 0, apply("multiply", x, apply("log", y)))


_COMPOSED: dict[Any, Callable[..., Value]] = {
    aes.Cast: lambda x: x,
    aes.Identity: lambda x: x,
    aes.Log: logarithm,
    aes.Pow: _power,
    aes.Clip: _clip,
    aes.Log1mexp: _log1mexp,
    aes.Sqr: lambda x: apply("multiply", x, x),
    aes.Reciprocal: lambda x: apply("divide", 1, x),
    aes.Deg2Rad: lambda x: apply("multiply", x, math.pi / 180),
    aes.Rad2Deg: lambda x: apply("multiply", x, 180 / math.pi),
    "aesara.tensor.xlogx.XlogX": lambda x: _times_log(x, x),
    "aesara.tensor.xlogx.XlogY0": _times_log,
    "aesara.tensor.nnet.basic.ScalarSoftsign": lambda x: apply(
        "divide", x, apply("add", apply("abs", x), 1)
    ),
}


def _folded(function: str, operands: Sequence[Value]) -> Value:
    if function == "multiply":  # scalars first, so that they cost one pass together
        operands = sorted(operands, key=lambda x: unbroadcast(x).ndim > 0)
    return reduce(lambda a, b: apply(function, a, b), operands)


def _compared(function: str, a: Value, b: Value) -> Value:
    common = np.result_type(a.dtype, b.dtype).name
    if common != "float64" or "float" in a.dtype + b.dtype:
        return apply(function, cast(a, dtype=common), cast(b, dtype=common))
    # A signed integer and a uint64, which no dtype holds both of.
    signed = b if a.dtype == "uint64" else a
    if_negative = apply(function, *(scalar(x is not signed) for x in (a, b)))
    otherwise = apply(function, cast(a, dtype="uint64"), cast(b, dtype="uint64"))
    return apply("where", apply("less", signed, 0), if_negative, otherwise)


def _scalar_op(op: aes.ScalarOp, inputs: Sequence[Value], dtype: str) -> list[Value] | None:
    if isinstance(op, aes.Composite):
        return _composite(op, inputs)
    if type(op) is aes.Second:
        return [broadcast(inputs[1], *joint_shape(*(x.shape for x in inputs)))]
    if type(op) is aes.Switch:
        test, *sides = inputs
        return [_switch(cast(test, dtype="bool"), *(cast(x, dtype=dtype) for x in sides))]
    function, composed = lookup(_NAMES, op), lookup(_COMPOSED, op)
    if function in COMPARISONS:
        return [_compared(function, *inputs)]
    if not (function or composed) or ("complex" in inputs[0].dtype and "complex" not in dtype):
        return None
    if function in ("isnan", "isinf"):
        x = inputs[0]
        return [apply(function, x if x.dtype[0] in "fc" else cast(x, dtype="float64"))]
    if function in _ROUNDINGS and "float" not in inputs[0].dtype:
        return [inputs[0]]
    if type(op) is aes.Clip:  # the result has the dtype of what is clipped
        dtype = np.result_type(*(x.dtype for x in inputs)).name
    elif dtype == "bool" and function not in _LOGICAL and type(op) not in (aes.Cast, aes.Identity):
        dtype = "int64"
    operands = [cast(x, dtype=dtype) for x in inputs]
    if composed:
        return [composed(*operands)]
    is_variadic = function in ("add", "multiply")
    return [_folded(function, operands) if is_variadic else apply(function, *operands)]


def _composite(op: aes.Composite, inputs: Sequence[Value]) -> list[Value] | None:
    values = dict(zip(op.inputs, inputs, strict=True))
    for node in io_toposort(op.inputs, op.outputs):
        operands = [values.get(x) or lowered_constant(x) for x in node.inputs]
        if (results := _scalar_op(node.op, operands, node.outputs[0].dtype)) is None:
            return None
        values |= {y: cast(r, dtype=y.dtype) for y, r in zip(node.outputs, results, strict=True)}
    shape = joint_shape(*(x.shape for x in inputs))
    return [broadcast(values.get(y) or lowered_constant(y), *shape) for y in op.outputs]


@lowers(Elemwise, aes.ScalarOp)
def _elementwise(node: Apply, *inputs: Value) -> list[Value] | None:
    return _scalar_op(getattr(node.op, "scalar_op", node.op), inputs, node.outputs[0].dtype)


def _axes(axis: Sequence[int] | None, x: Value) -> tuple[int, ...]:
    return tuple(range(x.ndim) if axis is None else sorted({int(a) % x.ndim for a in axis}))


@lowers(CAReduce)
def _reduce(node: Apply, x: Value) -> Value | None:
    op, dtype = node.op, node.out.dtype
    function, axes = lookup(_NAMES, op.scalar_op), _axes(op.axis, x)
    if isinstance(op, tensor_math.Mean):
        total = reduction(cast(x, dtype="float64"), function="add", axes=axes, dtype="float64")
        return apply("divide", total, cast(product(x.shape[a] for a in axes), dtype="float64"))
    if isinstance(op, tensor_math.ProdWithoutZeros):
        function, x = "multiply", apply("where", apply("equal", x, 0), 1, x)
    if function in ("bitwise_and", "bitwise_or") and dtype == "bool":
        # Counting, which unlike a maximum has a value for no elements.
        found = cast(x, dtype="bool")
        found = apply("invert", found) if function == "bitwise_and" else found
        count = reduction(cast(found, dtype="int64"), function="add", axes=axes, dtype="int64")
        return apply("equal" if function == "bitwise_and" else "not_equal", count, 0)
    if function not in ("add", "multiply", "maximum", "minimum"):
        return None
    working = getattr(op, "acc_dtype", None) or dtype
    if np.dtype(working).kind != np.dtype(x.dtype).kind:
        x = cast(x, dtype=working)
    return reduction(x, function=function, axes=axes, dtype=dtype)


@lowers(tensor_math.Argmax)
def _argmax(node: Apply, x: Value) -> Value:
    axes = _axes(node.op.axis, x)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = [*(x.shape[axis] for axis in kept), product(x.shape[axis] for axis in axes)]
    return arrays.argmax(reshape(transpose(x, order=(*kept, *axes)), *shape))


@lowers(tensor_math.MaxAndArgmax)
def _max_and_argmax(node: Apply, x: Value) -> list[Value]:
    largest = reduction(x, function="maximum", axes=_axes(node.op.axis, x), dtype=x.dtype)
    return [largest, _argmax(node, x)]


@lowers(SortOp, ArgSortOp)
def _sort(node: Apply, x: Value, axis: Value) -> Value | None:
    if axis.number is None or node.op.order or not -x.ndim <= axis.number < x.ndim:
        return None
    rows = moved(x, int(axis.number), -1)
    found = arrays.argsort(rows)
    if not isinstance(node.op, ArgSortOp):
        leading = enumerate(rows.shape[:-1])
        places = (with_axes(arrays.iota(n), a, x.ndim - 1 - a) for a, n in leading)
        found = arrays.gather(rows, *places, found)
    return moved(found, -1, int(axis.number))


@lowers(CumOp)
def _cumulative(node: Apply, x: Value) -> Value:
    function, axis = "add" if node.op.mode == "add" else "multiply", node.op.axis
    if axis is None:
        x, axis = reshape(x, product(x.shape)), 0
    x = x if x.dtype[0] in "fc" else cast(x, dtype="int64")
    return moved(arrays.cumulative(moved(x, axis, -1), function=function), -1, axis)


@lowers(tensor_math.Dot, BatchedDot)
def _dot(node: Apply, a: Value, b: Value) -> Value:
    batch = [0] if isinstance(node.op, BatchedDot) else []
    first, dtype = len(batch), node.out.dtype
    has_rows, has_columns = a.ndim - first == 2, b.ndim - first == 2
    left = a if has_rows else transpose(a, order=(*batch, None, first))
    right = b if has_columns else with_axes(b, after=1)
    result = matmul(cast(left, dtype=dtype), cast(right, dtype=dtype))
    return transpose(result, order=(*batch, *[first] * has_rows, *[first + 1] * has_columns))
