"""The `loop` primitive, as a `while_loop` that takes only the real steps."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from seqlm.engine.runtime.control import Loop
from seqlm.engine.runtime.program import Value
from seqlm.engine.xla.padding import (
    Array,
    Axis,
    Padded,
    all_hold,
    collecting_conditions,
    common_axis,
    require,
)


class _Carry(NamedTuple):
    time: Array
    stops: Array
    is_valid: Array
    states: Sequence[Array]
    buffers: Sequence[Array]


def _shaped_like(x: Padded, axes: Sequence[Axis]) -> Array:
    for own, axis in zip(x.axes, axes, strict=True):
        common_axis([own, axis])
    return x.resized(axes).array


class _Stack:
    """The rows of a loop's output. If only the last are kept, the steps go round in the buffer."""

    def __init__(self, prefix: Padded, row: Padded, keep: int | None, steps: Padded) -> None:
        self.given, self.axes, self.keep = prefix.axes[0], row.axes, keep
        self.length = self.given.length + (keep or steps.as_axis().length)
        require(self.length > 0)
        self.start = jnp.zeros((self.length, *row.array.shape), row.array.dtype)
        if self.given.length:
            rows = _shaped_like(prefix, [self.given, *row.axes])
            self.start = lax.dynamic_update_slice_in_dim(self.start, rows, 0, 0)

    def written(self, buffer: Array, time: Array, row: Padded) -> Array:
        place = (self.given.size + time) % self.length if self.keep else self.given.size + time
        return lax.dynamic_update_index_in_dim(buffer, _shaped_like(row, self.axes), place, 0)

    def finished(self, buffer: Array, taken: Padded) -> Padded:
        total = self.given.size + taken.number
        if not self.keep:
            return Padded(buffer, (Axis(self.length, total), *self.axes))
        if isinstance(total, int):
            kept = Axis.fixed(min(total, self.keep))
        else:
            kept = Axis(self.keep, jnp.minimum(total, self.keep))
        places = (total - kept.size + jnp.arange(kept.length)) % self.length
        return Padded(jnp.take(buffer, places, 0, mode="clip"), (kept, *self.axes))


def run_loop(
    loop: Loop,
    values: Mapping[Value, Padded],
    trace_step: Callable[[dict[Value, Padded]], list[Padded]],
    is_taken: Array,
) -> list[Padded]:
    """A loop's results. It takes no step in a branch that is not taken."""
    steps = values[loop.steps]
    sequences = [values[source.sequence] for source in loop.sources]
    require(steps.number > 0)  # the CPU knows the shapes that a loop has without any step
    for sequence in sequences:
        require(sequence.axes[0].length > 0)
        require(sequence.axes[0].size >= steps.number)
    if steps.bound is None and sequences:
        steps = steps._replace(bound=np.array(min(x.axes[0].length for x in sequences)))
    initial = [values[state.initial] for state in loop.states]

    def take_step(time: Array, states: Sequence[Array]) -> list[Padded]:
        rows = [
            Padded(lax.dynamic_index_in_dim(x.array, time, 0, False), x.axes[1:]) for x in sequences
        ]
        given = [*rows, *map(Padded.with_array, initial, states)]
        return trace_step(dict(zip(loop.placeholders, given, strict=True)))

    def advance(carry: _Carry) -> _Carry:
        with collecting_conditions() as conditions:
            results = iter(take_step(carry.time, carry.states))
            states = [_shaped_like(next(results), old.axes) for old in initial]
            buffers = [
                stack.written(buffer, carry.time, next(results))
                for stack, buffer in zip(stacks, carry.buffers, strict=True)
            ]
        stops = next(results).array if loop.until else carry.stops
        return _Carry(carry.time + 1, stops, all_hold(conditions), states, buffers)

    starts = [jnp.asarray(x.array) for x in initial]
    with collecting_conditions():  # only the shapes are wanted, so XLA drops this step
        rows = take_step(jnp.array(0), starts)[len(initial) :] if loop.stacks else []
    stacks = [
        _Stack(values[stack.prefix], row, stack.keep, steps)
        for stack, row in zip(loop.stacks, rows, strict=False)
    ]
    first = _Carry(np.array(0), np.array(False), np.array(True), starts, [s.start for s in stacks])
    last = lax.while_loop(
        lambda c: is_taken & c.is_valid & ~c.stops & (c.time < steps.array), advance, first
    )
    require(last.is_valid)
    taken = Padded(last.time, (), steps.bound) if loop.until else steps
    finished = (s.finished(buffer, taken) for s, buffer in zip(stacks, last.buffers, strict=True))
    return [taken, *map(Padded.with_array, initial, last.states), *finished]
