"""Reuse large arrays from step to step.

The allocator hands big blocks back to the system, and touching fresh pages at every step would
cost a fifth of the step.
"""

import ctypes
import math
import os
import sys
import threading
from bisect import bisect_left
from typing import Any

import numpy as np

_SMALLEST, _LARGEST = 1 << 16, 1 << 28
_MOST_BLOCKS = 96
_ALIGNMENT = 64

_blocks: list[np.ndarray] = []  # by size
_lock = threading.Lock()
# A child would wait for ever on a lock that another thread held at the fork.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def _references(blocks: list[np.ndarray], index: int) -> int:
    return sys.getrefcount(blocks[index])


_IDLE = _references([np.empty(0)], 0)  # every view of a block refers to it


def empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Like `np.empty`, and aligned to a cache line if it is large."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _SMALLEST:
        return np.empty(shape, dtype)
    needed = size + _ALIGNMENT
    with _lock:
        block = _take(needed) if size <= _LARGEST else np.empty(needed, "uint8")
        return np.ndarray(shape, dtype, block, -_address(block) % _ALIGNMENT)


def zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    array = empty(shape, dtype)
    array.fill(0)
    return array


def _address(block: np.ndarray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(block))  # `block.ctypes` is much slower


def is_unshared(cell: list[Any]) -> bool:
    """Whether only `cell` leads to the memory of the large array in it."""
    is_large = type(cell[0]) is np.ndarray and cell[0].nbytes >= _SMALLEST
    if not is_large or _references(cell, 0) > _IDLE:
        return False
    flags, owner = cell[0].flags, [cell[0].base]
    if not (flags.c_contiguous and flags.writeable and flags.aligned):
        return False
    if type(owner[0]) is not np.ndarray or not owner[0].flags.owndata:
        return flags.owndata
    with _lock:
        is_pooled = any(block is owner[0] for block in _blocks)
        return _references(owner, 0) == _IDLE + 1 + is_pooled


def _take(size: int) -> np.ndarray:
    first = bisect_left(_blocks, size, key=len)
    for index in range(first, bisect_left(_blocks, 3 * size, key=len)):
        if _references(_blocks, index) == _IDLE:
            return _blocks[index]
    # The new block replaces the nearest idle one below it, so varying sizes do not pile up.
    block = np.empty(size, "uint8")
    _blocks.insert(first, block)
    idle = [index for index in range(first) if _references(_blocks, index) == _IDLE]
    if idle or len(_blocks) > _MOST_BLOCKS:
        del _blocks[idle[-1] if idle else 0]
    return block
