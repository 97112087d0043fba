"""How products, reductions and softmaxes are traced. A rule takes an Op and its inputs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from aesara.tensor import blas, special
from aesara.tensor import math as tensor_math

from seqlm.engine.plans.ahead import product_ahead
from seqlm.engine.plans.values import (
    Call,
    Traced,
    Unsupported,
    Value,
    View,
    as_value,
    copied,
    formula,
    fresh,
    reshaped,
    stored,
)
from seqlm.kernels.plans import around_axes


def _dot(left: Traced, right: Traced) -> Value:
    """`left @ right`, where `right` is a vector or a matrix."""
    a, b = stored(left), stored(right)
    if a.shape[-1] != b.shape[0]:
        raise Unsupported
    shape = a.shape[:-1] + b.shape[1:]
    if len(b.shape) == 1 and len(a.shape) == 2 and a.is_fixed:
        a, b = b, a.seen_as(np.transpose)
    a = a if len(a.shape) == 2 else _as_rows(a)
    b = b if len(b.shape) == 2 else b.seen_as(lambda vector: vector[:, None])
    result = _product_of_matrices(a, b)
    return result if result.shape == shape else reshaped(result, shape)


def _product_of_matrices(a: View, b: View) -> Value:
    if a.shape[1] == 1:
        return formula("multiply", a, b)
    if (found := product_ahead(a, b)) is not None:
        return found
    row_stride, col_stride = a.array.strides
    is_readable = col_stride == 1 or (row_stride == 1 and not b.is_fixed)
    kind, out = "product with weights" if b.is_fixed else "product", fresh((a.shape[0], b.shape[1]))
    Call(kind, [a if is_readable else copied(a), b], [out])
    return out


def _as_rows(x: Traced) -> View:
    return reshaped(x, (-1, as_value(x).shape[-1]))


def _weighted_sum(p: Traced, x: Traced, q: Traced, y: Traced) -> Value:
    return formula("add", formula("multiply", p, x), formula("multiply", q, y))


def _plus(x: Value, term: Traced | None) -> Value:
    """`term`, if there is one, must not be broadcast along the last axis."""
    if term is not None and as_value(term).shape != x.shape[-1:]:
        raise Unsupported
    return x if term is None else formula("add", x, term)


def _ger(_: blas.Ger, start: Traced, factor: Traced, x: Traced, y: Traced) -> Value:
    outer = formula("multiply", reshaped(formula("multiply", factor, x), (-1, 1)), y)
    if outer.shape != as_value(start).shape:
        raise Unsupported
    return formula("add", start, outer)


def _reduced(kind: str, x: Traced, axes: Sequence[int] | int | None) -> View:
    """The axes stay, with length 1."""
    shape = as_value(x).shape
    chosen = range(len(shape)) if axes is None else [axis % len(shape) for axis in np.ravel(axes)]
    if (sizes := around_axes(shape, chosen)) is None:
        raise Unsupported
    out = fresh(tuple(1 if axis in chosen else size for axis, size in enumerate(shape)))
    Call(kind, [reshaped(x, sizes)], [reshaped(out, (sizes[0], -1))])
    return out


def _reduction(kind: str) -> Callable[[Any, Traced], Value]:
    return lambda op, x: _reduced(kind, x, op.axis).seen_as(lambda kept: kept.squeeze(op.axis))


def _log_softmax(op: Any, x: Traced) -> Value:
    shifted = formula("subtract", x, _reduced("max", x, op.axis))
    total = _reduced("sum", formula("exp", shifted), op.axis)
    return formula("subtract", shifted, formula("log", total))


def _softmax(op: Any, x: Traced, bias: Traced | None = None) -> Value:
    logits = _plus(as_value(x), bias)
    exponentials = formula("exp", formula("subtract", logits, _reduced("max", logits, op.axis)))
    return formula("divide", exponentials, _reduced("sum", exponentials, op.axis))


def _softmax_gradient(op: special.SoftmaxGrad, gradient: Traced, probabilities: Traced) -> Value:
    mean = _reduced("sum", formula("multiply", gradient, probabilities), op.axis)
    return formula("multiply", formula("subtract", gradient, mean), probabilities)


ARITHMETIC: dict[type | str, Callable[..., Value]] = {
    tensor_math.Dot: lambda _, x, y: _dot(x, y),
    blas.Dot22: lambda _, x, y: _dot(x, y),
    blas.Dot22Scalar: lambda _, x, y, factor: formula("multiply", _dot(x, y), factor),
    blas.Gemm: lambda _, z, a, x, y, b: _weighted_sum(a, _dot(x, y), b, z),
    blas.Gemv: lambda _, z, a, x, y, b: _weighted_sum(a, _dot(x, y), b, z),
    blas.Ger: _ger,
    "seqlm.engine.ops.affine.Affine": lambda _, x, weights, bias: _plus(_dot(x, weights), bias),
    "seqlm.engine.ops.affine.SummedOuter": lambda _, x, y: _dot(
        _as_rows(x).seen_as(np.transpose), _as_rows(y)
    ),
    tensor_math.Sum: _reduction("sum"),
    tensor_math.Max: _reduction("max"),
    special.Softmax: _softmax,
    special.LogSoftmax: _log_softmax,
    special.SoftmaxGrad: _softmax_gradient,
    "aesara.tensor.nnet.basic.SoftmaxWithBias": lambda _, x, b: _softmax(special.Softmax(-1), x, b),
}
