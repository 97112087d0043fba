"""Rows of a table by id, with a gradient that an optimizer can keep sparse."""

from typing import Any

import aesara.scalar as aes
import aesara.tensor as at
import numpy as np
from aesara.graph import Apply
from aesara.tensor.elemwise import DimShuffle, Elemwise

from seqlm.engine.ops.base import FusedOp, fitted, no_gradient, tensor_type
from seqlm.engine.runtime.arithmetic import cast, zeros
from seqlm.engine.runtime.arrays import gather, scatter
from seqlm.engine.runtime.lowering import lowers
from seqlm.engine.runtime.program import Value
from seqlm.engine.variables import Tensor
from seqlm.kernels import buffers, kernels_for
from seqlm.kernels.arrays import as_rows, expect_ids, expect_shape, packed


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


def _add_rows(out: np.ndarray, ids: np.ndarray, values: np.ndarray) -> np.ndarray:
    expect_shape("the gradient", values, (*ids.shape, out.shape[1]))
    expect_ids("the words", ids, len(out))
    kernels_for(out.dtype).add_rows(as_rows(values), packed(ids).ravel(), out)
    return out


class Scatter(FusedOp):
    """A table of `count` rows, each the sum of the `values` that have its id."""

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type(inputs[2].dtype, 2)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        count, ids, values = inputs
        return [_add_rows(buffers.zeros((int(count), values.shape[-1]), values.dtype), ids, values)]

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        return [(node.inputs[0], shapes[2][-1])]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[False], [False], [True]]

    def grad(self, inputs: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
        return [no_gradient(), no_gradient(), fitted(lookup(gradients[0], inputs[1]), inputs[2])]


class DistinctRows(FusedOp):
    """From `ids, values, ids, values, ...` to the distinct ids and the sum of each one's values."""

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type("int64", 1), tensor_type(inputs[1].dtype, 2)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        distinct = np.unique(np.concatenate(inputs[::2], axis=None))
        sums = buffers.zeros((len(distinct), inputs[1].shape[-1]), inputs[1].dtype)
        for ids, values in zip(inputs[::2], inputs[1::2], strict=True):
            _add_rows(sums, np.asarray(distinct.searchsorted(ids)), values)
        return [distinct, sums]


def lookup(table: Tensor, ids: Tensor) -> Tensor:
    """The rows of a matrix that the int64 `ids` name."""
    return Lookup()(table, ids)


def sparse_rows(gradient: Tensor) -> tuple[Tensor, Tensor] | None:
    """The ids and the values of a gradient's only non-zero rows, if it is that of lookups alone."""
    terms = _terms(gradient)
    if not all(map(_is_scatter, terms)):
        return None
    ids, values = DistinctRows()(*(part for term in terms for part in term.owner.inputs[1:]))
    return ids, values


def _is_scatter(term: Tensor) -> bool:
    return term.owner is not None and isinstance(term.owner.op, Scatter)


def _terms(total: Tensor, transposed: bool = False) -> list[Tensor]:
    """Matrices that add up to `total` or to its transpose."""
    op = total.owner and total.owner.op
    if op in (at.add, Elemwise(aes.identity)):
        return [term for part in total.owner.inputs for term in _terms(part, transposed)]
    if isinstance(op, DimShuffle) and tuple(op.new_order) == (1, 0):
        return _terms(total.owner.inputs[0], not transposed)
    return [total.T if transposed else total]


@lowers(Lookup)
def _lower_lookup(node: Apply, table: Value, ids: Value) -> Value:
    return gather(table, ids, wraps=False)


@lowers(Scatter)
def _lower_scatter(node: Apply, count: Value, ids: Value, values: Value) -> Value:
    table = zeros(values.dtype, [cast(count, dtype="int64"), values.shape[-1]])
    return scatter(table, values, ids, add=True, wraps=False)
