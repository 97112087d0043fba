"""The layout of packed weights, which is the same on every CPU. See packed.h."""

from typing import NamedTuple

import numpy as np

LINE = 64
"""The bytes of a cache line, which is the width of a strip."""

BYTE_ROWS, BYTE_OFFSET = 4, 128
LARGEST_WEIGHT, LARGEST_FACTOR = 127, 64


class Strips(NamedTuple):
    """`lines` is (strips, bytes). `scales`, one for each column, marks weights rounded to bytes."""

    lines: np.ndarray
    bias: np.ndarray
    scales: np.ndarray | None

    @property
    def width(self) -> int:
        """The columns of one strip."""
        return LINE // self.bias.itemsize

    def values(self, depth: int) -> np.ndarray:
        """The weights as (depth, strips, width). Bytes are still to be scaled."""
        if self.scales is None:
            return self.lines.view(self.bias.dtype).reshape(-1, depth, self.width).swapaxes(0, 1)
        quads = self.lines.reshape(len(self.lines), -1, self.width, BYTE_ROWS).transpose(1, 3, 0, 2)
        return quads.reshape(-1, len(self.lines), self.width)[:depth] - np.float32(BYTE_OFFSET)


def pack(weights: np.ndarray, bias: np.ndarray, gates: int, as_bytes: bool, fill: float) -> Strips:
    """Pack a matrix of so many `gates` side by side. Added columns have the bias `fill`."""
    depth, width = len(weights), LINE // weights.itemsize
    bias = interleaved(bias[None], gates, fill).ravel()
    count, height = len(bias) // width, -(-depth // BYTE_ROWS) if as_bytes else depth
    memory = np.empty((count * height + 1) * LINE, "uint8")
    lines = memory[-memory.ctypes.data % LINE :][: count * height * LINE].reshape(count, -1)
    scales = np.empty((count, width), weights.dtype) if as_bytes else None
    by_gate, at_once = weights.reshape(depth, gates, -1), max(1, 4096 // (depth * gates))
    for first in range(0, count // gates, at_once):  # in pieces that stay in the cache
        some = slice(first * gates, (first + at_once) * gates)
        columns = by_gate[:, :, first * width : (first + at_once) * width]
        piece = interleaved(columns.reshape(depth, -1), gates)
        if scales is None:
            lines[some].view(piece.dtype).reshape(-1, depth, width)[:] = piece.swapaxes(0, 1)
            continue
        whole, scales[some] = rounded(piece, 0, LARGEST_WEIGHT)
        quads = np.zeros((height, BYTE_ROWS, *piece.shape[1:]), "uint8")
        with np.errstate(invalid="ignore"):  # the scale keeps a NaN
            quads.reshape(-1, *piece.shape[1:])[:depth] = whole + BYTE_OFFSET
        for row in range(BYTE_ROWS):
            lines[some].reshape(-1, height, width, BYTE_ROWS)[..., row] = quads[:, row].swapaxes(
                0, 1
            )
    return Strips(lines, bias, None if scales is None else scales.ravel())


def rounded(values: np.ndarray, axis: int, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers up to `largest`, and for each line along `axis` the scale that undoes that."""
    scales = np.maximum(np.abs(values).max(axis, keepdims=True) / largest, 1e-30)
    with np.errstate(invalid="ignore"):
        return np.rint(values * (1 / scales)), scales


def interleaved(matrix: np.ndarray, gates: int, fill: float = 0.0) -> np.ndarray:
    """As (rows, strips, width): one strip of each gate, and then the next of each."""
    width, by_gate = LINE // matrix.itemsize, matrix.reshape(len(matrix), gates, -1)
    if missing := -by_gate.shape[2] % width:
        padding = np.full((len(matrix), gates, missing), fill, matrix.dtype)
        by_gate = np.concatenate([by_gate, padding], axis=2)
    strips = by_gate.reshape(len(matrix), gates, -1, width).swapaxes(1, 2)
    return strips.reshape(len(matrix), -1, width)


def by_gate(packed: np.ndarray, gates: int, units: int) -> np.ndarray:
    """Undo `interleaved`, from (rows, ...) to (rows, gates, units)."""
    strips = packed.reshape(len(packed), -1, gates, LINE // packed.itemsize)
    return strips.swapaxes(1, 2).reshape(len(packed), gates, -1)[:, :, :units]
