"""Packed weights in NumPy: their layout, the same on every CPU, and packed.cpp's fallback."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seqlm.kernels.activations import ACTIVATIONS
from seqlm.kernels.cells import Inputs, Recurrence

LINE = 64
"""The bytes of a cache line, which is the width of a strip."""

BYTE_ROWS, BYTE_OFFSET = 4, 128
LARGEST_WEIGHT, LARGEST_FACTOR = 127, 64

_LOGITS_AT_ONCE = 1 << 22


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


# The kernels. Each is of `x W + b`, for the weights in `w`.


class Steps(NamedTuple):
    """A recurrent layer over a batch. See packed_layers.h."""

    mask: np.ndarray
    direct: np.ndarray
    peepholes: np.ndarray | None
    hidden: np.ndarray
    memory: np.ndarray | None
    outputs: np.ndarray


def affine(w: Strips, x: np.ndarray, function: int, out: np.ndarray) -> None:
    """The results, through the activation of that number."""
    out[:] = [*ACTIVATIONS.values()][function](_product(w, x.shape[1])(x)[:, : out.shape[1]])


def normalize(w: Strips, x: np.ndarray, out: np.ndarray) -> None:
    """For each row, the logarithm of the sum of the results' exponentials."""
    product, at_once = _product(w, x.shape[1]), max(1, _LOGITS_AT_ONCE // len(w.bias))
    for first in range(0, len(x), at_once):
        out[first : first + at_once] = log_normalizers(product(x[first : first + at_once]))


def pick(w: Strips, x: np.ndarray, rows: np.ndarray, cols: np.ndarray, out: np.ndarray) -> None:
    """One result for each pair of a row and a column."""
    order = np.argsort(cols)
    numbers, starts = np.unique(cols[order] // w.width, return_index=True)
    for strip, pairs in zip(numbers, np.split(order, starts[1:]), strict=False):
        own = slice(strip * w.width, (strip + 1) * w.width)
        one = Strips(w.lines[[strip]], w.bias[own], None if w.scales is None else w.scales[own])
        results = _product(one, x.shape[1])(x[rows[pairs]])
        out[pairs] = results[np.arange(len(pairs)), cols[pairs] % w.width]


def recur(w: Strips, cell: Recurrence, s: Steps) -> None:
    """Run the steps of a cell whose recurrent product this is. Padding has outputs of zero."""
    batch, units = s.hidden.shape
    product, states = _product(w, units), [a for a in (s.hidden, s.memory) if a is not None]

    def gates_of(results: np.ndarray) -> list[np.ndarray]:
        return list(by_gate(results, cell.gates, units).swapaxes(0, 1))

    s.outputs.fill(0)
    for step in np.flatnonzero(s.mask.any(axis=1)):
        rows = np.flatnonzero(s.mask[step])
        direct, before = gates_of(s.direct[step * batch + rows]), [state[rows] for state in states]
        given = Inputs(direct, lambda h: gates_of(product(h)), before, peepholes=s.peepholes)
        for state, after in zip(states, cell.step(given).state, strict=True):
            state[rows] = after
        s.outputs[step * batch + rows] = s.hidden[rows]


def log_normalizers(logits: np.ndarray) -> np.ndarray:
    """What turns logits into log-probabilities along the last axis, when it is subtracted."""
    largest = logits.max(axis=-1)
    with np.errstate(invalid="ignore"):
        return largest + np.log(np.exp(logits - largest[..., None]).sum(axis=-1))


def _product(w: Strips, depth: int) -> Callable[[np.ndarray], np.ndarray]:
    weights = w.values(depth).reshape(depth, -1)

    def multiply(x: np.ndarray) -> np.ndarray:
        if w.scales is None:
            return x @ weights + w.bias
        whole, scales = rounded(x, 1, LARGEST_FACTOR)
        return whole @ weights * scales * w.scales + w.bias

    return multiply
