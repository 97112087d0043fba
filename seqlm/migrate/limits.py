"""What a file may ask of a reader. The figures are stated in docs/migration.md."""

import math
from collections.abc import Sequence

import numpy as np

from seqlm.core.errors import InputError

MAX_ARRAYS = 100_000
MAX_AXES = 32
MAX_EXPANSION = 100
MAX_NAME_LENGTH = 255
MAX_NESTING = 1_000
MAX_PATH_LENGTH = 4_096
MAX_PICKLE_STEPS = 20_000_000
MIN_ALLOWANCE = 256 * 2**20


class Allowance:
    """The bytes that a file may unpack to, so that a small one cannot exhaust the memory."""

    def __init__(self, file_size: int) -> None:
        self.total = self.left = max(MIN_ALLOWANCE, MAX_EXPANSION * file_size)

    def spend(self, size: int, what: str) -> None:
        if size > self.left:
            raise InputError(
                f"{what} would take the file's contents over the limit of {self.total:,} bytes "
                f"({MAX_EXPANSION} times its size, and at least {MIN_ALLOWANCE >> 20} MiB)"
            )
        self.left -= size

    def spend_array(self, shape: Sequence[int], dtype: np.dtype, what: str) -> int:
        """Check a shape that a file claims, and return the array's size in bytes."""
        if len(shape) > MAX_AXES:
            raise InputError(f"{what} claims {len(shape)} axes; the limit is {MAX_AXES}")
        if not all(isinstance(size, int) and 0 <= size < 2**63 for size in shape):
            raise InputError(f"{what} is damaged: its shape is impossible")
        count = math.prod(shape)
        self.spend(count * max(dtype.itemsize, 1), f"{what}, of shape {tuple(shape)},")
        return count * dtype.itemsize


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"the contents are nested deeper than the limit of {MAX_NESTING:,} levels")
