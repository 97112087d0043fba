"""Arrays as the kernels want them, and the checks that come before a kernel sees one."""

import math
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from seqlm.core.errors import InputError


def packed(array: Any) -> np.ndarray:
    """The array in C order and aligned, as the kernels want it."""
    array = np.asarray(array, order="C")
    return array if array.flags.aligned else array.copy()


def packed_either_way(matrix: Any) -> np.ndarray:
    """The matrix in C order or, if it is a transposed view, as it is."""
    matrix = np.asarray(matrix)
    return packed(matrix.T).T if matrix.flags.f_contiguous else packed(matrix)


def as_rows(array: Any) -> np.ndarray:
    """The array as a matrix, with all its leading axes joined."""
    array = packed(array)
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1])


def pieces(array: np.ndarray, lengths: Iterable[int]) -> list[np.ndarray]:
    """Views of stretches that lie end to end. `np.split` takes ten times as long."""
    return [array[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]


def expect_shape(name: str, array: Any, shape: tuple[int, ...]) -> None:
    if array is not None and array.shape != shape:
        raise InputError(f"{name}: expected shape {shape}, found {array.shape}")


def expect_ids(name: str, ids: np.ndarray, count: int) -> None:
    if ids.size and not 0 <= ids.min() <= ids.max() < count:
        found = ids.min() if ids.min() < 0 else ids.max()
        raise InputError(f"{name}: expected ids from 0 to {count - 1}, found {found}")
