"""Bound the memory of a lowering by working through the rows in blocks."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

BLOCK_BYTES = 128 << 20


def by_blocks(step: Callable[..., Any], sums: Any, arrays: Sequence[Any], row_bytes: int) -> Any:
    """Scan `step(sums, *rows) -> (sums, a result for each row)`. Zeros fill the last block."""
    count = len(arrays[0])
    blocks = -(-count * row_bytes // BLOCK_BYTES)
    if blocks <= 1:
        return step(sums, *arrays)
    size = -(-count // blocks)

    def in_blocks(array: Any) -> Any:
        widths = [(0, blocks * size - count)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, widths).reshape(blocks, size, *array.shape[1:])

    sums, results = jax.lax.scan(lambda s, rows: step(s, *rows), sums, [*map(in_blocks, arrays)])
    return sums, results.reshape(blocks * size, *results.shape[2:])[:count]
