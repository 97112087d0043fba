"""Lowerings of the Ops that hold a graph or choose between values: `scan` above all."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import jax.numpy as jnp
from aesara.compile.builders import OpFromGraph
from aesara.graph import Apply
from aesara.ifelse import IfElse
from aesara.scan.op import Scan
from jax import lax

from seqlm.engine.xla.rewrites import rewritten
from seqlm.engine.xla.tracing import lowers, trace
from seqlm.engine.xla.values import (
    Axis,
    Value,
    all_hold,
    broadcast_to,
    collecting_conditions,
    conform,
    lengths,
    require,
)


@lowers(OpFromGraph)
def _inline(node: Apply, *inputs: Any) -> list[Any]:
    return trace(*rewritten(node.op), inputs)


@lowers(IfElse)
def _choose(node: Apply, condition: Value, *branches: Value) -> list[Value]:
    count = len(node.outputs)
    pairs = (conform("* *", *pair) for pair in zip(branches[:count], branches[count:], strict=True))
    return [a.with_array(jnp.where(condition.array != 0, a.array, b.array)) for a, b in pairs]


def _row(history: Value, index: Any) -> Value:
    array = lax.dynamic_index_in_dim(jnp.asarray(history.array), index, keepdims=False)
    return Value(array, history.axes[1:])


def _with_row(history: Value, index: Any, row: Value) -> Value:
    array = broadcast_to(row, history.axes[1:]).array.astype(history.array.dtype)
    return history.with_array(lax.dynamic_update_index_in_dim(history.array, array, index, 0))


class _Loop:
    """A `Scan` node. A history is the array of one output's values at every step.

    Histories that are read at `taps` come as inputs, and the others are made here.
    """

    def __init__(self, op: Scan, inputs: Sequence[Value]) -> None:
        self.info, self.graph = op.info, rewritten(op)
        info, rest = op.info, iter(inputs[1:])
        self.steps = inputs[0].array.astype("int64")
        self.sequences = list(islice(rest, info.n_seqs))
        self.tapped = list(islice(rest, len(info.tap_array)))
        self.shared = list(islice(rest, info.n_shared_outs))
        self.untapped_axes = [size.as_axis() for size in islice(rest, info.n_nit_sot)]
        self.fixed = list(rest)
        self.offsets = [-min(taps) for taps in info.tap_array] + [0] * info.n_nit_sot
        self.written = [*info.mit_mot_out_slices, *[(0,)] * (len(self.offsets) - info.n_mit_mot)]

    def step(self, time: Any, histories: Sequence[Value], shared: Sequence[Value]) -> list[Value]:
        tapped = zip(histories, self.offsets, self.info.tap_array, strict=False)
        rows = [_row(sequence, time) for sequence in self.sequences]
        rows += [_row(h, time + offset + tap) for h, offset, taps in tapped for tap in taps]
        return trace(*self.graph, [*rows, *shared, *self.fixed])

    def histories(self) -> list[Value]:
        with collecting_conditions():  # only the shapes are wanted, so XLA drops this step
            results = self.step(0, self.tapped, self.shared)
        first = sum(map(len, self.written[: len(self.tapped)]))
        histories = [history.with_array(jnp.asarray(history.array)) for history in self.tapped]
        for axis, row in zip(self.untapped_axes, results[first:], strict=False):
            axes = (axis, *row.axes)
            histories.append(Value(jnp.zeros(lengths(axes), row.array.dtype), axes))
        for value, offset in zip(histories, self.offsets, strict=True):
            require(value.axes[0].size >= self.steps + offset)
        for sequence in self.sequences:
            require(sequence.axes[0].size >= self.steps)
        return histories

    def run(self) -> list[Value]:
        start = [*self.histories(), *self.shared]
        count = len(self.offsets)

        def advance(carry: Any) -> Any:
            time, going, valid, arrays = carry
            state = [value.with_array(array) for value, array in zip(start, arrays, strict=True)]
            with collecting_conditions() as conditions:
                results = iter(self.step(time, state[:count], state[count:]))
                for index, (offset, taps) in enumerate(
                    zip(self.offsets, self.written, strict=True)
                ):
                    for tap in taps:
                        state[index] = _with_row(state[index], time + offset + tap, next(results))
                state[count:] = [broadcast_to(next(results), old.axes) for old in state[count:]]
            going = next(results).array == 0 if self.info.as_while else going
            return time + 1, going, all_hold([valid, *conditions]), [v.array for v in state]

        carry = jnp.array(0), jnp.array(True), jnp.array(True), [value.array for value in start]
        done, _, valid, arrays = lax.while_loop(
            lambda c: c[1] & (c[0] < self.steps), advance, carry
        )
        require(valid & (self.steps >= 0))
        results = [value.with_array(array) for value, array in zip(start, arrays, strict=True)]
        for index in range(self.info.n_mit_mot, count if self.info.as_while else 0):
            (time, *others), array = results[index].axes, results[index].array
            results[index] = Value(array, (Axis(time.length, done + self.offsets[index]), *others))
        return results


@lowers(Scan)
def _scan(node: Apply, *inputs: Value) -> list[Value]:
    return _Loop(node.op, inputs).run()
