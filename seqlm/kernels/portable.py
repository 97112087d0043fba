"""The kernels of library.cpp in NumPy: the fallback for machines without a compiler."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from seqlm.kernels.cells import Inputs, Recurrence, Step, masked
from seqlm.kernels.problems import (
    MaybeArray,
    SampledProblem,
    Sequence,
    SequenceGradients,
    SoftmaxProblem,
)
from seqlm.kernels.splitmix import random_bits


def matmul(a: np.ndarray, b: np.ndarray, start: MaybeArray, out: np.ndarray) -> None:
    """out = start + a @ b, where `start` may be None or `out` itself."""
    if start is None:
        np.matmul(a, b, out=out)
    else:
        np.add(start, a @ b, out=out)


def add_rows(values: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Add each row of `values` to the row of `out` that `rows` names."""
    np.add.at(out, rows, values)


def copy_columns(wide: np.ndarray, chosen: np.ndarray, narrow: np.ndarray, spread: bool) -> None:
    """Fill `narrow` with the `chosen` columns of `wide` or, with `spread`, the other way round."""
    if spread:
        wide.fill(0)
        wide[:, chosen] = narrow
    else:
        narrow[:] = wide[:, chosen]


def hold(
    x: np.ndarray, changes: np.ndarray, real: np.ndarray, adjoint: bool, out: np.ndarray
) -> None:
    """The latest of `x` where `changes` was not zero or, with `adjoint`, the gradient of that."""
    x, changes, out = (a.reshape(*real.shape, a.shape[1]) for a in (x, changes, out))
    carried = np.zeros(x.shape[1:], x.dtype)
    for time in range(len(x))[:: -1 if adjoint else 1]:
        now = x[time], changes[time], real[time, :, None]
        carried, out[time] = hold_step(np, adjoint, carried, now)


def hold_step(xp: Any, adjoint: bool, carried: Any, now: tuple[Any, Any, Any]) -> tuple[Any, Any]:
    """What `hold` carries on from one step, and its result there."""
    x, changes, real = now
    changed = real & (changes != 0)
    if adjoint:
        total = carried + xp.where(real, x, 0)
        return xp.where(changed, 0, total), xp.where(changed, total, 0)
    latest = xp.where(changed, x, carried)
    return latest, xp.where(real, latest, 0)


def draw_mask(
    words: np.ndarray, batch: int, positions: np.ndarray, scale: np.ndarray, out: np.ndarray
) -> None:
    """Give `out` zero or `scale` for each row and position. See `dropout.h`."""
    by_step = positions.reshape(len(out) // batch, -1, out.shape[1])
    out[:] = (random_bits(np, words, batch, by_step) >= words[5]).reshape(out.shape) * scale


def softmax(p: SoftmaxProblem, budget: int) -> None:
    """Fill the scores and any gradients, holding at most `budget` bytes of logits."""
    block = max(1, budget // p.bias.nbytes)
    if p.d_x is not None:
        p.d_weights[:] = p.d_bias[:] = 0
    for first in range(0, len(p.x), block):
        rows = slice(first, first + block)
        logits = p.x[rows] @ p.weights
        logits += p.bias
        largest = logits.max(1)
        logits -= largest[:, None]
        chosen = None if p.targets is None else (np.arange(len(logits)), p.targets[rows])
        picked = None if chosen is None else logits[chosen]
        total = np.exp(logits, out=logits).sum(1)
        p.scores[rows] = largest + np.log(total) if picked is None else picked - np.log(total)
        if p.d_x is not None:
            logits *= (p.row_weights[rows] / total)[:, None]
            logits[chosen] -= p.row_weights[rows]
            p.d_x[rows] = logits @ p.weights.T
            p.d_weights[:] += p.x[rows].T @ logits
            p.d_bias[:] += logits.sum(0)


def sampled_losses(p: SampledProblem, epsilon: MaybeArray) -> None:
    """Fill the losses and gradients of BlackOut or, without its `epsilon`, of NCE."""
    logits = np.column_stack([p.target, p.noise])
    if epsilon is None:
        logits -= np.log(p.noise.shape[1], dtype=logits.dtype)
        logits[:, 0] *= -1
        losses = np.logaddexp(logits, 0)
        p.losses[:], gradients = losses.sum(1), np.exp(logits - losses)
        gradients[:, 0] *= -1
    else:
        logprobs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        probs, rest = np.exp(logprobs), epsilon - np.expm1(logprobs[:, 1:])
        p.losses[:], ratios = -logprobs[:, 0] - np.log(rest).sum(1), probs[:, 1:] / rest
        gradients = probs * (1 - ratios.sum(1, keepdims=True))
        gradients[:, 0] -= 1
        gradients[:, 1:] += ratios
    p.d_target[:], p.d_noise[:] = gradients[:, 0], gradients[:, 1:]


# The time loop of recurrent.h.


class _TimeStep:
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


def _time_steps(cell: Recurrence, s: Sequence, order: int) -> Iterator[_TimeStep]:
    return (_TimeStep(cell, s, slice(*ends)) for ends in [*pairwise(s.starts)][::order])


def recur_forward(cell: Recurrence, s: Sequence) -> None:
    """Run the steps, leaving in `s.gates`, `s.kept` and `s.fed` what the gradient needs."""
    for step in _time_steps(cell, s, 1):
        step.forward()


def recur_backward(cell: Recurrence, s: Sequence, d: SequenceGradients) -> None:
    """Run the steps backwards. The state and the outputs in `s` are now gradients."""
    for step in _time_steps(cell, s, -1):
        step.backward(d)
    d.d_bias[:] += d.d_input.sum(0)
