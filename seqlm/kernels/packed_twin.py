"""The kernels of packed.cpp in NumPy. Each is of `x W + b`, for the weights in `w`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seqlm.kernels import strips
from seqlm.kernels.activations import ACTIVATIONS
from seqlm.kernels.cells import Inputs, Recurrence
from seqlm.kernels.strips import Strips

_LOGITS_AT_ONCE = 1 << 22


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
        return list(strips.by_gate(results, cell.gates, units).swapaxes(0, 1))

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
        whole, scales = strips.rounded(x, 1, strips.LARGEST_FACTOR)
        return whole @ weights * scales * w.scales + w.bias

    return multiply
