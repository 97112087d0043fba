"""Zoneout of a whole sequence of outputs."""

from typing import Any

import numpy as np

from seqlm.engine.ops.base import FusedOp, fitted, no_gradient, tensor_type
from seqlm.engine.variables import Tensor
from seqlm.kernels import buffers, kernels_for
from seqlm.kernels.arrays import as_rows, expect_shape, packed


class Hold(FusedOp):
    """Each element is the latest of `x` at which `changes` was not zero, or else zero.

    Both are (time, batch, features). Steps at which the boolean (time, batch) `mask` is false are
    skipped, and give zero. The `adjoint` is the gradient.
    """

    __props__ = ("adjoint",)

    def __init__(self, adjoint: bool = False) -> None:
        self.adjoint = adjoint

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type(inputs[0].dtype, 3)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        x, changes, mask = inputs
        expect_shape("the zoneout mask", changes, x.shape)
        expect_shape("the padding mask", mask, x.shape[:2])
        real = np.ones(x.shape[:2], bool) if mask is None else packed(mask)
        out = buffers.empty(x.shape, x.dtype)
        kernels_for(x.dtype).hold(as_rows(x), as_rows(changes), real, self.adjoint, as_rows(out))
        return [out]

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        return shapes[:1]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[True], [False], [False]]

    def grad(self, inputs: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
        x, *masks = inputs
        d_x = Hold(not self.adjoint)(gradients[0].astype(x.dtype), *masks)
        return [fitted(d_x, x), no_gradient(), no_gradient()]
