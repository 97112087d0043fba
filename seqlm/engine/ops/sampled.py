"""The losses of NCE and BlackOut, in one pass with their gradients."""

from typing import Any

import aesara
import aesara.tensor as at
import numpy as np

from seqlm.engine.ops.base import FusedOp, fitted, is_absent, tensor_type
from seqlm.engine.variables import Tensor
from seqlm.kernels import buffers, kernels_for
from seqlm.kernels.arrays import as_rows, expect_shape, packed
from seqlm.kernels.problems import SampledProblem


class SampledLosses(FusedOp):
    """From log-odds (..., 1) and (..., samples) to each token's loss, and that loss's gradients.

    `epsilon` is BlackOut's, and None for NCE.
    """

    __props__ = ("epsilon",)

    def __init__(self, epsilon: float | None) -> None:
        self.epsilon = epsilon

    def output_types(self, *inputs: Any) -> list[Any]:
        dtype, ndim = inputs[1].dtype, inputs[1].ndim
        return [tensor_type(dtype, axes) for axes in (ndim - 1, ndim, ndim)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        target, noise = map(packed, inputs)
        expect_shape("the targets' log-odds", target, (*noise.shape[:-1], 1))
        losses, d_target = np.empty(noise.shape[:-1], noise.dtype), np.empty_like(target)
        d_noise = buffers.empty(noise.shape, noise.dtype)
        arrays = target.ravel(), as_rows(noise), losses.ravel(), d_target.ravel(), as_rows(d_noise)
        epsilon = None if self.epsilon is None else np.array([self.epsilon], noise.dtype)
        kernels_for(noise.dtype).sampled_losses(SampledProblem(*arrays), epsilon)
        return [losses, d_target, d_noise]

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        return [shapes[1][:-1], *shapes]

    def L_op(self, inputs: list[Tensor], outputs: list[Tensor], gradients: list[Tensor]) -> Any:
        if not all(map(is_absent, gradients[1:])):
            return self.grad(inputs, gradients)
        return [*map(fitted, (d * at.shape_padright(gradients[0]) for d in outputs[1:]), inputs)]

    def plain(self, *inputs: Tensor) -> list[Tensor]:
        target, noise = inputs
        losses = plain_losses(target, noise, self.epsilon)
        return [losses, *aesara.grad(losses.sum(), list(inputs))]


def plain_losses(target: Tensor, noise: Tensor, epsilon: float | None) -> Tensor:
    """The same losses from Aesara's own Ops, for devices and for second derivatives."""
    if epsilon is None:
        odds = at.log(noise.shape[-1].astype(noise.dtype))  # of noise against data
        return at.softplus(odds - target).sum(axis=-1) + at.softplus(noise - odds).sum(axis=-1)
    logprobs = at.special.log_softmax(at.concatenate([target, noise], axis=noise.ndim - 1), axis=-1)
    rejections = at.log(np.array(epsilon, noise.dtype) - at.expm1(logprobs[..., 1:]))
    return -logprobs[..., 0] - rejections.sum(axis=-1)
