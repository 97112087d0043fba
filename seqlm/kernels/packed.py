"""Weights that are packed once, for the many products of a stored model's forward pass."""

from typing import Any

import numpy as np

from seqlm.kernels import buffers, kernels_for, strips
from seqlm.kernels.activations import ACTIVATIONS
from seqlm.kernels.cells import Recurrence

_FUNCTIONS = {name: number for number, name in enumerate(ACTIVATIONS)}
_DEEPEST_BYTES = 1 << 16  # longer sums could overflow 32 bits


class PackedAffine:
    """`x W + b`, for rows `x` whose width the caller has checked. Threads may share one.

    With `int8`, each column of float32 weights is rounded to bytes, and so is each row of `x`.
    The columns of a recurrent layer are those of so many `gates`, side by side.
    """

    def __init__(
        self,
        weights: np.ndarray,
        bias: np.ndarray | None = None,
        *,
        gates: int = 1,
        int8: bool = False,
        logits: bool = False,
    ) -> None:
        self.dtype, (self.depth, self.size), self.gates = weights.dtype, weights.shape, gates
        bias = np.zeros(self.size, self.dtype) if bias is None else bias
        as_bytes = int8 and self.depth <= _DEEPEST_BYTES
        # Columns that only fill a strip must get no probability.
        self._strips = strips.pack(weights, bias, gates, as_bytes, -np.inf if logits else 0.0)

    def __call__(self, x: np.ndarray, activation: str = "linear") -> np.ndarray:
        """From (..., depth) to (..., size)."""
        return self._apply(x, activation, self.size)

    def normalizers(self, x: np.ndarray) -> np.ndarray:
        """For each row of these `logits`, the logarithm of the sum of their exponentials."""
        out = np.empty(len(x), self.dtype)
        self._kernels.normalize(self._strips, self._rows(x), out)
        return out

    def pick(self, x: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """`self(x)[rows, columns]`, for int64 indices that the caller has checked."""
        out, pairs = np.empty(len(rows), self.dtype), map(np.ascontiguousarray, (rows, columns))
        self._kernels.pick(self._strips, self._rows(x), *pairs, out)
        return out

    def recur(
        self,
        cell: Recurrence,
        from_input: "PackedAffine",
        x: np.ndarray,
        mask: np.ndarray,
        state: list[np.ndarray],
        peepholes: np.ndarray | None = None,
    ) -> np.ndarray:
        """The outputs of a cell with these recurrent weights, for `x` of (time, batch, features).

        `state` is changed in place, and its rows must be contiguous.
        """
        direct = self._rows(from_input._apply(x, "linear", len(self._strips.bias)))
        outputs = buffers.empty((len(direct), self.depth), self.dtype)
        memory = state[1] if len(state) > 1 else None
        mask = np.ascontiguousarray(mask, bool)
        steps = strips.Steps(mask, direct, peepholes, state[0], memory, outputs)
        self._kernels.recur(self._strips, cell, steps)
        return outputs.reshape(*mask.shape, self.depth)

    def unpacked(self) -> np.ndarray:
        """The weights as they were given, unless they were rounded."""
        by_gate = strips.by_gate(
            self._strips.values(self.depth), self.gates, self.size // self.gates
        )
        return by_gate.reshape(self.depth, self.size).copy()

    @property
    def _kernels(self) -> Any:
        return kernels_for(self.dtype, "packed", strips)

    def _apply(self, x: np.ndarray, activation: str, size: int) -> np.ndarray:
        rows = self._rows(x)
        out = buffers.empty((len(rows), size), self.dtype)
        self._kernels.affine(self._strips, rows, _FUNCTIONS[activation], out)
        return out.reshape(*x.shape[:-1], size)

    def _rows(self, x: np.ndarray) -> np.ndarray:
        """Rows may lie apart, as they do in a large pool of histories, and are then not copied."""
        rows = x.reshape(-1, x.shape[-1])
        fits = rows.dtype == self.dtype and rows.strides[1] == rows.itemsize and rows.flags.aligned
        return rows if fits else np.array(rows, self.dtype, order="C")
