"""Reuse large arrays from step to step.

The allocator hands big blocks back to the system, and touching fresh pages at every step would
cost a fifth of the step.
"""

import ctypes
import math
import os
import threading
import weakref
from bisect import bisect_left
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

_SMALLEST, _LARGEST = 1 << 17, 1 << 28
_MOST_BLOCKS = 96
_ALIGNMENT = 64


class _Block:
    """Memory that is lent to one array at a time."""

    lease: weakref.ref[object]
    """To that array's base, which lives for as long as the array or any view of it."""

    def __init__(self, size: int) -> None:
        memory = np.empty(size + _ALIGNMENT, "uint8")
        self.size, self._memory = size, memory[-memory.ctypes.data % _ALIGNMENT :].data
        # NumPy would look through an array or a memoryview, and take their owner for the base.
        self._borrow = (ctypes.c_char * size).from_buffer

    def lend(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        base: Any = self._borrow(self._memory)
        self.lease = weakref.ref(base)
        return np.ndarray(shape, dtype, base)


_size = attrgetter("size")
_blocks: list[_Block] = []  # by size
_lock = threading.Lock()
# A child would wait for ever on a lock that another thread held at the fork.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Like `np.empty`, and aligned to a cache line if it is large."""
    dtype = np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALLEST:
        return np.empty(shape, dtype)
    if size > _LARGEST:
        return _Block(size).lend(shape, dtype)
    with _lock:
        first = bisect_left(_blocks, size, key=_size)
        for block in _blocks[first : bisect_left(_blocks, 3 * size, key=_size)]:
            if block.lease() is None:
                return block.lend(shape, dtype)
        # The new block replaces the nearest free one below it, so varying sizes do not pile up.
        array = (block := _Block(size)).lend(shape, dtype)
        _blocks.insert(first, block)
        free = [index for index in range(first) if _blocks[index].lease() is None]
        if free or len(_blocks) > _MOST_BLOCKS:
            del _blocks[free[-1] if free else 0]
        return array


def zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    array = empty(shape, dtype)
    array.fill(0)
    return array
