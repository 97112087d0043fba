"""A dense layer's product, and its gradient."""

from typing import Any

import numpy as np
from aesara.graph import Apply

from seqlm.engine.ops import skipping
from seqlm.engine.ops.base import FusedOp, fitted, tensor_type
from seqlm.engine.runtime import arrays
from seqlm.engine.runtime.arithmetic import apply
from seqlm.engine.runtime.lowering import lowers
from seqlm.engine.runtime.program import Value
from seqlm.engine.variables import Tensor
from seqlm.kernels import bfloat16
from seqlm.kernels.arrays import as_rows, expect_shape, packed, packed_either_way
from seqlm.kernels.products import matmul


class Affine(FusedOp):
    """`x @ weights + bias` over the last axis of `x`."""

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type(inputs[0].dtype, inputs[0].ndim)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        x, weights, bias = inputs
        weights = packed_either_way(weights)
        expect_shape("the inputs", x, (*x.shape[:-1], len(weights)))
        expect_shape("the bias", bias, weights.shape[1:])
        out = matmul(as_rows(x), weights, None if bias is None else packed(bias))
        return [out.reshape(*x.shape[:-1], weights.shape[1])]

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        return [(*shapes[0][:-1], shapes[1][1])]

    def grad(self, inputs: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
        (x, weights, _), (gradient,) = inputs, gradients
        d_bias = gradient.sum(tuple(range(x.ndim - 1)), acc_dtype=x.dtype)
        found = affine(gradient, weights.T), SummedOuter()(x, gradient), d_bias
        return list(map(fitted, found, inputs))


class SummedOuter(FusedOp):
    """The outer product of the last axes, summed over the others."""

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type(inputs[0].dtype, 2)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        left, right = inputs
        expect_shape("the gradient", right, (*left.shape[:-1], right.shape[-1]))
        return [matmul(as_rows(left).T, as_rows(right))]

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        return [(shapes[0][-1], shapes[1][-1])]

    def grad(self, inputs: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
        (left, right), (gradient,) = inputs, gradients
        return list(map(fitted, (affine(right, gradient.T), affine(left, gradient)), inputs))


def affine(x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weights + bias` over the last axis of `x`, in the precision of the weights."""
    dtype, (x, weights) = weights.dtype, skipping.factors(x, weights)
    return Affine()(x.astype(dtype), weights, None if bias is None else bias.astype(dtype))


def _rounds_products(x: Value) -> bool:
    """Only the Ops' own kernels have products in bfloat16."""
    return bfloat16.is_on.get() and x.dtype == "float32"


@lowers(Affine)
def _lower_affine(node: Apply, x: Value, weights: Value, bias: Value) -> Value | None:
    if _rounds_products(x):
        return None
    product = arrays.matmul(arrays.as_matrix(x), weights)
    if bias.ndim:
        product = apply("add", product, arrays.with_axes(bias, 1))
    return arrays.reshape(product, *x.shape[:-1], product.shape[1])


@lowers(SummedOuter)
def _lower_summed_outer(node: Apply, left: Value, right: Value) -> Value | None:
    if _rounds_products(left):
        return None
    return arrays.matmul(arrays.swapped(arrays.as_matrix(left)), arrays.as_matrix(right))
