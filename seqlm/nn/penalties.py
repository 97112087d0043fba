"""Costs on what a layer puts out, to add to a loss."""

import aesara.tensor as at
import numpy as np

from seqlm.core.checks import check_number
from seqlm.engine.variables import Tensor, TensorLike, as_tensor, divisor


def activation_penalty(
    outputs: TensorLike, size: float = 0.0, change: float = 0.0, weights: TensorLike | None = None
) -> Tensor:
    """AR and TAR (Merity et al., 2017) for (time, batch, units) outputs, as a mean over the tokens.

    A token costs `size` times the mean square of its outputs, and `change` times that of their
    difference from the step before. `weights` is (time, batch), and zero on padding.
    """
    x = as_tensor("outputs", outputs, ndim=3)
    dtype = x.dtype
    counts = as_tensor("weights", at.ones(x.shape[:2]) if weights is None else weights, dtype, 2)
    total = at.zeros((), dtype)
    for name, factor, values, counted in (
        ("size", size, x, counts),
        ("change", change, x[1:] - x[:-1], counts[1:]),
    ):
        if check_number(name, factor, 0):
            total += np.array(factor, dtype) * (at.square(values) * counted[:, :, None]).sum()
    return total / (divisor(counts) * x.shape[2].astype(dtype))
