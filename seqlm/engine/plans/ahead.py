"""Work on a sequence's entry that is quicker done for all the steps at once, ahead of the loop."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from seqlm.engine.plans.values import Shape, Source, Traced, View, fresh
from seqlm.kernels import plans
from seqlm.kernels.arrays import packed

# Of a step's result. A loop may be there to save memory, and so large a product is quick anyway.
_MOST_ELEMENTS = 1 << 17


def product_ahead(a: View, b: View) -> View | None:
    """`a @ b` for matrices. The loop of a gradient has these, since it repeats the forward step."""

    def multiply(entries: np.ndarray, weights: np.ndarray) -> np.ndarray:
        rows = packed(entries).reshape(-1, len(weights))
        found = plans.product(rows, weights)
        return rows @ weights if found is None else found

    return _ahead(multiply, a, b, (a.shape[0], b.shape[1]))


def rows_ahead(table: View, ids: Traced) -> View | None:
    """`table[ids]`."""
    if not isinstance(ids, View):
        return None
    return _ahead(lambda entries, rows: rows[entries], ids, table, ids.shape + table.shape[1:])


def _ahead(
    compute: Callable[[np.ndarray, np.ndarray], np.ndarray], entry: View, fixed: View, shape: Shape
) -> View | None:
    sequence, other = entry.memory.source, fixed.memory.source
    if not (sequence and sequence.is_sequence and other and fixed.is_fixed):
        return None
    is_whole = entry.array.flags.c_contiguous and entry.array.size == entry.memory.stand_in.size
    if not is_whole or not 0 < math.prod(shape) <= _MOST_ELEMENTS:
        return None
    offset, lengths, strides = fixed.offset, fixed.shape, np.array(fixed.array.strides)

    def fetch(arrays: Sequence[np.ndarray]) -> np.ndarray:
        flat = other.fetch(arrays).ravel("K")
        view = np.ndarray(
            lengths, flat.dtype, flat, offset * flat.itemsize, strides * flat.itemsize
        )
        return compute(sequence.fetch(arrays), view).reshape(-1, *shape)

    return fresh(shape, Source(fetch, 0, is_sequence=True))
