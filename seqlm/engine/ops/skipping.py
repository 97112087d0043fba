"""Leave out of a product the units that dropout takes from the whole batch."""

from typing import Any

import aesara.tensor as at
import numpy as np
from aesara.graph import graph_inputs
from aesara.tensor.elemwise import DimShuffle

from seqlm.engine.ops.base import FusedOp, fitted, no_gradient, tensor_type
from seqlm.engine.streams import Draw
from seqlm.engine.variables import Tensor, devices_of
from seqlm.kernels import columns
from seqlm.kernels.arrays import as_rows, expect_shape


class KeptColumns(FusedOp):
    """The part of an array's last axis that a mask keeps or, with `inverse`, it put among zeros."""

    __props__ = ("inverse",)

    def __init__(self, inverse: bool = False) -> None:
        self.inverse = inverse

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type(inputs[0].dtype, inputs[0].ndim)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        x, mask = inputs
        kept, width = columns.kept_by(mask), mask.shape[1]
        expect_shape("the inputs", x, (*x.shape[:-1], len(kept) if self.inverse else width))
        rows = x if x.ndim == 2 else as_rows(x)
        found = columns.spread(rows, kept, width) if self.inverse else columns.take(rows, kept)
        return [found.reshape(*x.shape[:-1], found.shape[1])]

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        width = shapes[1][1] if self.inverse else node.inputs[1].any(0).sum(dtype="int64")
        return [(*shapes[0][:-1], width)]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[True], [False]]

    def grad(self, inputs: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
        x, mask = inputs
        return [fitted(KeptColumns(not self.inverse)(gradients[0], mask), x), no_gradient()]


def is_shared(mask: Tensor | None) -> bool:
    """Whether this is a dropout mask that is the same for every row and gate."""
    draw = mask is not None and mask.ndim == 2 and mask.owner and mask.owner.op
    return isinstance(draw, Draw) and draw.rate is not None and not draw.by_row


def narrowed(mask: Tensor, weights: Tensor, *inputs: Tensor) -> list[Tensor]:
    """`weights` without the rows, and `inputs` without the columns, that `mask` drops.

    A device gains nothing from that, as its arrays have fixed sizes.
    """
    kept = KeptColumns()
    if any(map(devices_of, graph_inputs([weights, *inputs]))):
        return [weights, *inputs]
    return [kept(weights.T, mask).T, *(kept(x, mask) for x in inputs)]


def factors(x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Factors with the product `x @ weights`: smaller ones, if `x` comes through a shared mask."""
    if (mask := _shared_mask_in(x)) is not None:
        weights, x = narrowed(mask, weights, x)
    return x, weights


def _shared_mask_in(x: Tensor) -> Tensor | None:
    if is_shared(x):
        return x
    op = x.owner and x.owner.op
    keeps_columns = isinstance(op, DimShuffle) and op.new_order[-1:] == (
        x.owner.inputs[0].ndim - 1,
    )
    found = map(_shared_mask_in, x.owner.inputs if op == at.mul or keeps_columns else ())
    return next((mask for mask in found if mask is not None), None)
