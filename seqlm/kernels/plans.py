"""Plans: lists of instructions over arrays, which the kernels run once or at each step of a loop.

These kernels have no twin of their own. Where they are absent, or the work is too small to repay
a call, the functions here give None, and the graph's Ops run through NumPy as they are.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqlm.kernels import buffers, kernels_for
from seqlm.kernels.arrays import packed, packed_either_way
from seqlm.kernels.native import NativeKernels

AXES = 4
KINDS = ("pass", "product", "product with weights", "sum", "max", "softmax", "softmax gradient")
ON_VECTORS = (
    *("copy", "add", "subtract", "multiply", "divide", "maximum", "minimum"),
    *("less", "at most", "equal", "select", "abs", "sqrt", "exp", "tanh", "sigmoid"),
)
OPERATIONS = (*ON_VECTORS, "single", "log", "log1p", "expm1", "power", "sin", "cos", "erf", "floor")

LEAST_WORK = 1 << 17
"""In additions by NumPy, which take about as long as one call of a kernel."""

THINNEST_PRODUCT = 4  # with fewer rows, packing the other factor would take most of the time
_WIDE = 2048
_NO_LINES = np.empty((0, 5), "int64")


class Plan(NamedTuple):
    """Tables of int64, with a row for each `Instruction`, `Operand` and `Line` of plan.h."""

    instructions: np.ndarray
    operands: np.ndarray
    lines: np.ndarray


def has_kernels(dtype: np.dtype) -> bool:
    """The first call compiles them."""
    return isinstance(kernels_for(dtype, "plans"), NativeKernels)


def is_worth_a_call(work: int, dtype: np.dtype) -> bool:
    return work >= LEAST_WORK and dtype.kind == "f" and has_kernels(dtype)


def run_steps(plan: Plan, blocks: Sequence[tuple[np.ndarray, int | None]], steps: int) -> None:
    """A block is an array and the index of its entry at the first step, or None to use all of it.

    The index goes up by one at each step, and from the array's end to its start.
    """
    table = [
        (x.ctypes.data, 0, 0, 1) if first is None else (x.ctypes.data, x.strides[0], first, len(x))
        for x, first in blocks
    ]
    kernels_for(blocks[0][0].dtype, "plans").run_steps(*plan, np.array(table, "int64"), steps)


def run_once(
    kind: str,
    inputs: Sequence[np.ndarray],
    outputs: Sequence[np.ndarray],
    lines: np.ndarray = _NO_LINES,
) -> None:
    """One instruction, on aligned arrays of one dtype that are not empty and whose shapes fit."""
    fields = np.array([id(array) + object.__basicsize__ for array in (*inputs, *outputs)], "uintp")
    kernels_for(outputs[0].dtype, "plans").run_once(KINDS.index(kind), lines, fields, len(inputs))


def apply(operation: str, *operands: np.ndarray, out: np.ndarray) -> np.ndarray:
    """One of `OPERATIONS`. An operand broadcasts to `out`, and is `out` or lies apart from it."""
    count = len(operands)
    lines = [(OPERATIONS.index(operation), count, 0, count - 1, 0), (0, 0, count, 0, 0)]
    run_once("pass", operands, [out], np.array(lines, "int64"))
    return out


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray | None:
    """`a @ b` for matrices."""
    (rows, depth), (other_depth, cols) = a.shape, b.shape
    fits = depth == other_depth and a.dtype == b.dtype and min(rows, cols) >= THINNEST_PRODUCT
    # From this size OpenBLAS would wake its own threads, which then spin on the kernels' cores.
    if not (fits and depth and is_worth_a_call(rows * depth * cols // 2, a.dtype)):
        return None
    out = buffers.empty((rows, cols), a.dtype)
    # A transposed factor would be packed again for each block of columns.
    left = packed(a) if cols >= _WIDE else packed_either_way(a)
    run_once("product", [left, packed_either_way(b)], [out])
    return out


def around_axes(shape: Sequence[int], axes: Sequence[int]) -> tuple[int, int, int] | None:
    """The sizes before, within and after some `axes`, if those are neighbours."""
    first, end = min(axes, default=0), max(axes, default=0) + 1
    if end - first != len(axes):
        return None
    return math.prod(shape[:first]), math.prod(shape[first:end]), math.prod(shape[end:])


def total(x: np.ndarray, axes: Sequence[int]) -> np.ndarray | None:
    """`x.sum(axes)`, added up in double precision."""
    sizes = around_axes(x.shape, axes)
    if not (sizes and x.size and x.flags.c_contiguous and is_worth_a_call(4 * x.size, x.dtype)):
        return None
    out = buffers.empty(tuple(n for axis, n in enumerate(x.shape) if axis not in axes), x.dtype)
    run_once("sum", [packed(x).reshape(sizes)], [out])
    return out


def add_rows(rows: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """`np.add.at(out, places, rows)`, for contiguous matrices and int64 places within `out`."""
    kernels_for(out.dtype, "plans").add_rows(rows, places, out)


def softmax(x: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Over the last axis of contiguous arrays, which may be the same.

    Gives each row's maximum, and the logarithm of its normaliser once that maximum is taken off.
    """
    rows = x.reshape(-1, x.shape[-1])
    normalizers = np.empty((len(rows), 2), x.dtype)
    run_once("softmax", [rows], [out.reshape(rows.shape), normalizers])
    return normalizers.T
