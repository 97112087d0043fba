"""The time loop of `recurrent.h` in NumPy."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from seqlm.kernels.cells import Inputs, Recurrence, Step, masked
from seqlm.kernels.problems import MaybeArray, Sequence, SequenceGradients


class _Moment:
    """The real positions of one step, and their rows of the sequence's arrays."""

    def __init__(self, cell: Recurrence, s: Sequence, positions: slice) -> None:
        self.cell, self.s, self.now, self.slots = cell, s, positions, s.slots[positions]
        self.rows = self.slots % len(s.hidden)
        self.states = [s.hidden, s.memory][: len(cell.states)]
        changes = [s.hidden_changes, s.memory_changes][: len(cell.states)]
        self.changed = [True if some is None else some[self.slots] != 0 for some in changes]
        self.feeds = s.fed.shape[1] // len(s.weights)
        self.live = slice(None) if s.live is None else s.live
        self.early_feeds = range(self.feeds - cell.resets_first)
        self.masks = self.split(self.own_rows(s.hidden_mask), self.feeds)
        self.weights = self.split(s.weights, self.feeds)

    @staticmethod
    def split(matrix: MaybeArray, count: int) -> list[Any]:
        return [None] * count if matrix is None else np.hsplit(matrix, count)

    def own_rows(self, matrix: MaybeArray) -> MaybeArray:
        return None if matrix is None else matrix[self.rows]

    def inputs(self, recurrent: Any) -> Inputs:
        s, state = self.s, [*map(self.own_rows, self.states)]
        direct = self.split(s.gates[self.now], self.cell.gates)
        return Inputs(direct, recurrent, state, self.own_rows(s.memory_mask), s.peepholes)

    def forward(self) -> None:
        s, fed = self.s, self.split(self.s.fed[self.now], self.feeds)
        product = np.zeros_like(s.gates[self.now])
        rounds = iter([self.early_feeds, [-1]])

        def recurrent(hidden: np.ndarray) -> list[Any]:
            for f in next(rounds):
                fed[f][:] = masked(hidden, self.masks[f])[:, self.live]
                self.split(product, self.feeds)[f][:] = fed[f] @ self.weights[f]
            return self.split(product if s.bias is None else product + s.bias, self.cell.gates)

        taken = self.cell.step(self.inputs(recurrent))
        s.gates[self.now], s.outputs[self.slots] = np.hstack(taken.gates), taken.state[0]
        if taken.kept:
            s.kept[self.now] = np.hstack(taken.kept)
        for state, new, changed in zip(self.states, taken.state, self.changed, strict=True):
            state[self.rows] = np.where(changed, new, state[self.rows])

    def backward(self, d: SequenceGradients) -> None:
        def through(f: int, gradient: np.ndarray) -> np.ndarray:
            d_fed = np.zeros_like(self.s.hidden[self.rows])
            d_fed[:, self.live] = gradient @ self.weights[f].T
            return masked(d_fed, self.masks[f])

        s, given = self.s, self.inputs(lambda gradient: [through(-1, gradient)])
        pairs = list(zip(self.changed, given.state, strict=True))
        d_new = [np.where(changed, gradient, 0) for changed, gradient in pairs]
        if s.outputs is not None:
            d_new[0] += s.outputs[self.slots]
        found = self.cell.backward(given, Step(d_new, given.direct, np.hsplit(s.kept[self.now], 2)))
        d.d_input[self.now], d.d_recurrent[self.now] = map(np.hstack, found[:2])
        for state, (changed, old), new in zip(self.states, pairs, found.state, strict=True):
            state[self.rows] = new + np.where(changed, 0, old)
        d_products = self.split(d.d_recurrent[self.now], self.feeds)
        s.hidden[self.rows] += sum(through(f, d_products[f]) for f in self.early_feeds)
        if s.peepholes is not None:
            d.d_peepholes[:] += np.sum(found.peepholes, axis=1)


def _moments(cell: Recurrence, s: Sequence, order: int) -> Iterator[_Moment]:
    return (_Moment(cell, s, slice(*ends)) for ends in [*pairwise(s.starts)][::order])


def recur_forward(cell: Recurrence, s: Sequence) -> None:
    """Run the steps, leaving in `s.gates`, `s.kept` and `s.fed` what the gradient needs."""
    for moment in _moments(cell, s, 1):
        moment.forward()


def recur_backward(cell: Recurrence, s: Sequence, d: SequenceGradients) -> None:
    """Run the steps backwards. The state and the outputs in `s` are now gradients."""
    for moment in _moments(cell, s, -1):
        moment.backward(d)
    d.d_bias[:] += d.d_input.sum(0)
