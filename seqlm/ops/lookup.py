"""Rows of a table by id, with a gradient that an optimizer can keep sparse."""

from typing import Any

import numpy as np

from seqlm.backend.variables import Tensor
from seqlm.ops import buffers
from seqlm.ops.base import (
    FusedOp,
    as_rows,
    expect_ids,
    expect_shape,
    fitted,
    no_gradient,
    packed,
    tensor_type,
)
from seqlm.ops.kernels import kernels_for


class Lookup(FusedOp):
    """`table[ids]`, refusing negative ids too."""

    def output_types(self, *inputs: Any) -> list[Any]:
        table, ids = inputs
        return [tensor_type(table.dtype, ids.ndim + 1)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        table, ids = map(np.asarray, inputs)
        expect_ids("the words", ids, len(table))
        if not table.flags.c_contiguous:  # `take` would copy all of it first
            return [np.array(table[ids])]
        out = buffers.empty((*ids.shape, table.shape[1]), table.dtype)
        return [table.take(ids, axis=0, out=out, mode="clip")]

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        return [(*shapes[1], shapes[0][1])]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[True], [False]]

    def grad(self, inputs: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
        table, ids = inputs
        return [fitted(Scatter()(table.shape[0], ids, gradients[0]), table), no_gradient()]


def _add_rows(count: int, ids: np.ndarray, values: np.ndarray) -> np.ndarray:
    expect_shape("the gradient", values, (*ids.shape, values.shape[-1]))
    expect_ids("the words", ids, count)
    out = buffers.zeros((count, values.shape[-1]), values.dtype)
    kernels_for(out.dtype).add_rows(as_rows(values), packed(ids).ravel(), out)
    return out


class Scatter(FusedOp):
    """A table of `count` rows, each the sum of the `values` that have its id."""

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type(inputs[2].dtype, 2)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        count, ids, values = inputs
        return [_add_rows(int(count), ids, values)]

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        return [(node.inputs[0], shapes[2][-1])]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[False], [False], [True]]

    def grad(self, inputs: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
        return [no_gradient(), no_gradient(), fitted(lookup(gradients[0], inputs[1]), inputs[2])]


class DistinctRows(FusedOp):
    """The distinct ids, and for each the sum of the `values` that have it."""

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type("int64", 1), tensor_type(inputs[1].dtype, 2)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        ids, values = inputs
        distinct, places = np.unique(ids, return_inverse=True)
        return [distinct, _add_rows(len(distinct), places.reshape(ids.shape), values)]


def lookup(table: Tensor, ids: Tensor) -> Tensor:
    """The rows of a matrix that the int64 `ids` name."""
    return Lookup()(table, ids)


def sparse_rows(gradient: Tensor) -> tuple[Tensor, Tensor] | None:
    """The ids and the values of a gradient's only non-zero rows, if it is one lookup's."""
    if gradient.owner is None or not isinstance(gradient.owner.op, Scatter):
        return None
    ids, values = DistinctRows()(*gradient.owner.inputs[1:])
    return ids, values
