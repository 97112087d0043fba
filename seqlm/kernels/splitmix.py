"""Random bits that are a pure function of where they are used. dropout.h gives the same."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_INCREMENT, _LAST_SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(31)
_ROUNDS = (
    (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)),
    (np.uint64(27), np.uint64(0x94D049BB133111EB)),
)


def _mix(key: Any, index: Any) -> Any:
    """Element `index` of the SplitMix64 sequence (Steele et al., 2014) that starts from `key`."""
    bits = key + (index * _INCREMENT + _INCREMENT)
    for shift, factor in _ROUNDS:
        bits ^= bits >> shift
        bits *= factor
    bits ^= bits >> _LAST_SHIFT
    return bits


def random_bits(xp: Any, words: Sequence[Any] | np.ndarray, batch: int, positions: Any) -> Any:
    """64 bits for each of `batch` rows and each of `positions` (..., 1 or batch, width).

    `words` begins with the stream, the seed, the counter, the first row and the stride between
    rows. `xp` is NumPy or a module like it.
    """
    stream, seed, counter, first_row, row_stride, *_ = words
    rows = first_row + row_stride * xp.arange(batch, dtype="uint64")[:, None]
    with np.errstate(over="ignore"):  # scalars warn when they wrap around
        call = _mix(_mix(stream, seed), counter)
    return _mix(_mix(call, rows), positions.astype("uint64"))
