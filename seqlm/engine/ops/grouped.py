"""Matrix products in which each group of rows has a matrix of its own."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from seqlm.engine.ops.base import FusedOp, fitted, no_gradient, tensor_type
from seqlm.engine.variables import Tensor
from seqlm.kernels.arrays import expect_ids, expect_shape, packed_either_way
from seqlm.kernels.products import matmul


def _members(groups: np.ndarray, rows: int, count: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each group that has rows, and those rows."""
    expect_shape("the groups", groups, (rows,))
    expect_ids("the groups", groups, count)
    order = np.argsort(groups, kind="stable")
    for group, (start, end) in enumerate(pairwise([0, *np.bincount(groups).cumsum().tolist()])):
        if start < end:
            yield group, order[start:end]


class GroupedProduct(FusedOp):
    """`x[n] @ weights[groups[n]]` for each row n, without gathering a matrix for each."""

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type(inputs[0].dtype, 2)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        x, weights, groups = inputs
        expect_shape("the inputs", x, (len(x), weights.shape[1]))
        out = np.empty((len(x), weights.shape[2]), x.dtype)
        for group, rows in _members(groups, len(x), len(weights)):
            out[rows] = matmul(x[rows], packed_either_way(weights[group]))
        return [out]

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        return [(shapes[0][0], shapes[1][2])]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[True], [True], [False]]

    def grad(self, inputs: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
        (x, weights, groups), (gradient,) = inputs, gradients
        d_x = self(gradient, weights.transpose(0, 2, 1), groups)
        d_weights = GroupedOuter()(weights.shape[0], x, gradient, groups)
        return [fitted(d_x, x), fitted(d_weights, weights), no_gradient()]


class GroupedOuter(FusedOp):
    """For each of `count` groups, the sum of the outer products of its rows."""

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type(inputs[1].dtype, 3)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        count, left, right, groups = inputs
        expect_shape("the gradient", right, (len(left), right.shape[1]))
        out = np.zeros((count, left.shape[1], right.shape[1]), left.dtype)
        for group, rows in _members(groups, len(left), int(count)):
            matmul(left[rows].T, right[rows], out=out[group])
        return [out]

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        return [(node.inputs[0], shapes[1][1], shapes[2][1])]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[False], [True], [True], [False]]

    def grad(self, inputs: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
        (_, left, right, groups), (gradient,) = inputs, gradients
        d_left = GroupedProduct()(right, gradient.transpose(0, 2, 1), groups)
        d_right = GroupedProduct()(left, gradient, groups)
        return [no_gradient(), fitted(d_left, left), fitted(d_right, right), no_gradient()]
