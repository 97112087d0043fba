"""The columns that dropout keeps, side by side, so that a product can skip the others."""

import numpy as np

from seqlm.kernels import buffers, kernels_for
from seqlm.kernels.arrays import packed_either_way


def kept_by(mask: np.ndarray) -> np.ndarray:
    """The numbers of the columns that some row of a dropout mask keeps."""
    return np.flatnonzero(mask.any(0))


def take(wide: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`wide[:, kept]`, in the memory order of `wide`."""
    wide = packed_either_way(wide)
    narrow = _empty_like(wide, len(kept))
    kernels_for(wide.dtype).copy_columns(wide, kept, narrow, False)
    return narrow


def spread(narrow: np.ndarray, kept: np.ndarray, width: int) -> np.ndarray:
    """A matrix of `width` columns, which are zero but for the `kept` ones."""
    narrow = packed_either_way(narrow)
    wide = _empty_like(narrow, width)
    kernels_for(wide.dtype).copy_columns(wide, kept, narrow, True)
    return wide


def _empty_like(matrix: np.ndarray, width: int) -> np.ndarray:
    if matrix.flags.c_contiguous:
        return buffers.empty((len(matrix), width), matrix.dtype)
    return buffers.empty((width, len(matrix)), matrix.dtype).T
