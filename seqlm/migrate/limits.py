"""What a file may ask of a reader. The figures are stated in docs/migration.md."""

import io
import math
from collections.abc import Callable, Sequence
from pathlib import Path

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
    """The bytes that a file may unpack to, so that a small one cannot exhaust the memory.

    Its arrays are counted apart from what is unpacked on the way to them.
    """

    def __init__(self, file_size: int) -> None:
        self._file_size, self._other_files = file_size, set[Path]()
        self._in_arrays = self._unpacked = 0

    @property
    def total(self) -> int:
        return max(MIN_ALLOWANCE, MAX_EXPANSION * self._file_size)

    @property
    def left_to_unpack(self) -> int:
        return self.total - self._unpacked

    def add_file(self, path: Path) -> None:
        """Count in another file of the checkpoint, which is about to be read."""
        size = path.stat().st_size
        self._file_size += 0 if path in self._other_files else size
        self._other_files.add(path)
        self.spend_unpacked(size, path.name)

    def spend_unpacked(self, size: int, what: str) -> None:
        self._unpacked += size
        self._check(self._unpacked, what)

    def unpack(self, read: Callable[[int], bytes]) -> io.BytesIO:
        """All that `read` gives."""
        plain = io.BytesIO()
        while chunk := read(2**22):
            self.spend_unpacked(plain.write(chunk), "decompressing")
        return plain

    def measure(self, shape: Sequence[int], dtype: np.dtype, what: str) -> int:
        """Check a shape that a file claims, and return the array's size in bytes."""
        if len(shape) > MAX_AXES:
            raise InputError(f"{what} claims {len(shape)} axes; the limit is {MAX_AXES}")
        if not all(isinstance(size, int) and 0 <= size < 2**63 for size in shape):
            raise InputError(f"{what} is damaged: its shape is impossible")
        count = math.prod(shape)
        size = count * max(dtype.itemsize, 1)
        self._check(self._in_arrays + size, f"{what}, of shape {tuple(shape)},")
        return count * dtype.itemsize

    def spend_array(self, shape: Sequence[int], dtype: np.dtype, what: str) -> int:
        """`measure` an array, and count it."""
        size = self.measure(shape, dtype, what)
        self._in_arrays += size
        return size

    def _check(self, size: int, what: str) -> None:
        if size > self.total:
            raise InputError(
                f"{what} would take the file's contents over the limit of {self.total:,} bytes "
                f"({MAX_EXPANSION} times its size, and at least {MIN_ALLOWANCE >> 20} MiB)"
            )


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"the contents are nested deeper than the limit of {MAX_NESTING:,} levels")
