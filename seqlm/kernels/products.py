"""Matrix products on the kernels' threads, which NumPy's own would fight for the cores."""

from typing import Any

import numpy as np

from seqlm.kernels import buffers, kernels_for


def matmul(a: np.ndarray, b: np.ndarray, start: Any = None, out: Any = None) -> np.ndarray:
    """`start + a @ b` for matrices whose shapes are known to agree."""
    if out is None:
        out = buffers.empty((a.shape[0], b.shape[1]), a.dtype)
    kernels_for(a.dtype).matmul(a, b, start, out)
    return out
