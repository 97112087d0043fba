"""Rules for the primitives that measure, arrange and index arrays."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from seqlm.engine.runtime.arrays import Pattern, joined
from seqlm.engine.xla.padding import (
    UNIT,
    Array,
    Axis,
    Padded,
    Size,
    broadcast,
    broadcast_to,
    checked_indices,
    common_axis,
    joint_axis,
    lengths,
    real_positions,
    require,
)
from seqlm.engine.xla.tracing import rule


@rule
def _size(x: Padded, axis: int) -> Padded:
    return Padded.size_of(x.axes[axis])


@rule
def _joint(*sizes: Padded) -> Padded:
    return Padded.size_of(joint_axis([size.as_axis() for size in sizes]))


@rule
def _broadcast(x: Padded, *shape: Padded) -> Padded:
    return broadcast_to(x, [size.as_axis() for size in shape])


@rule
def _pack(*scalars: Padded) -> Padded:
    return Padded.whole(jnp.stack([x.array for x in scalars]))


@rule
def _iota(size: Padded) -> Padded:
    axis = size.as_axis()
    return Padded(jnp.arange(axis.length), (axis,))


@rule
def _nonzero(mask: Padded) -> Padded:
    chosen = mask.filled(False)
    return Padded(jnp.flatnonzero(chosen, size=len(chosen)), (Axis(len(chosen), chosen.sum()),))


@rule
def _transpose(x: Padded, order: tuple[int | None, ...]) -> Padded:
    x = x.resized([a if i in order else common_axis([a, UNIT]) for i, a in enumerate(x.axes)])
    axes = tuple(UNIT if place is None else x.axes[place] for place in order)
    kept = [place for place in order if place is not None]
    dropped = [place for place in range(len(x.axes)) if place not in order]
    return Padded(jnp.transpose(x.array, kept + dropped).reshape(lengths(axes)), axes)


@rule
def _reshape(x: Padded, *shape: Padded) -> Padded:
    axes = tuple(size.as_axis() for size in shape)
    old, new = list(x.axes), list(axes)
    require(math.prod(axis.size for axis in old) == math.prod(axis.size for axis in new))
    is_packed = not any(axis.is_padded for axis in (*old[1:], *new[1:]))
    if is_packed and x.array.size == math.prod(lengths(axes)):
        return Padded(jnp.reshape(x.array, lengths(axes)), axes)
    require(x.array.size > 0)
    # The last axes usually stay as they are, and then whole rows can be moved.
    while old and new and old[-1].is_same(new[-1]):
        del old[-1], new[-1]
    flat = jnp.zeros((), "int64")
    for axis in new:
        flat = flat[..., None] * axis.size + jnp.arange(axis.length)
    source, stride = jnp.zeros_like(flat), 1
    for axis in reversed(old):
        flat, place = jnp.divmod(flat, jnp.maximum(axis.size, 1))
        source, stride = source + place * stride, stride * axis.length
    rows = jnp.take(x.array.reshape(stride, -1), source, axis=0, mode="clip")
    return Padded(rows.reshape(lengths(axes)), axes)


@rule
def _concatenate(*parts: Padded, axis: int) -> Padded:
    columns = list(zip(*(part.axes for part in parts), strict=True))
    own = columns[axis]
    total = Axis(sum(lengths(own)), sum(some.size for some in own))
    axes = [total if place == axis else common_axis(column) for place, column in enumerate(columns)]
    arrays = [x.resized([*axes[:axis], x.axes[axis], *axes[axis + 1 :]]).array for x in parts]
    whole, start = jnp.concatenate(arrays, axis), own[0].size
    for array, some in zip(arrays[1:], own[1:], strict=True):
        if not isinstance(start, int):  # it moves up, over the padding before it
            whole = lax.dynamic_update_slice_in_dim(whole, array, start, axis)
        start = start + some.size
    return Padded(whole, tuple(axes))


class _Stretch(NamedTuple):
    """What an index selects along one axis."""

    start: Size
    step: int
    axis: Axis

    @property
    def is_block(self) -> bool:
        """Whether it is contiguous, and within the array even with its padding."""
        return self.step == 1 and (isinstance(self.start, int) or not self.axis.is_padded)

    @property
    def places(self) -> jax.Array:
        return self.start + self.step * jnp.arange(self.axis.length)

    def cut(self, array: Array, along: int) -> Array:
        if self.is_block:
            return lax.dynamic_slice_in_dim(array, self.start, self.axis.length, along)
        return jnp.take(array, self.places, along, mode="clip")

    def paste(self, array: Array, along: int, new: Array) -> Array:
        if not self.is_block:
            places = Padded(self.places, (self.axis,)).filled(array.shape[along])
            return jnp.asarray(array).at[(*[slice(None)] * along, places)].set(new, mode="drop")
        real = real_positions([self.axis, *[UNIT] * (array.ndim - 1 - along)])
        new = new if real is True else jnp.where(real, new, self.cut(array, along))
        return lax.dynamic_update_slice_in_dim(array, new, self.start, along)


def _stretch(index: Padded | slice, axis: Axis) -> _Stretch:
    if isinstance(index, Padded):
        return _Stretch(checked_indices(index, axis, wraps=True), 1, UNIT)
    start, stop, step = index.start, index.stop, index.step.number if index.step else 1
    if not isinstance(step, int):
        raise NotImplementedError("a slice's step must be a constant")
    require(step != 0)
    if not (start or stop) and abs(step) == 1:
        return _Stretch(0 if step > 0 else axis.size - 1, step, axis)
    widest = range(axis.length)[_widest(start, stop, step)]
    if not axis.is_padded and all(limit.is_known for limit in (start, stop) if limit):
        return _Stretch(max(widest.start, 0), step, Axis.fixed(len(widest)))
    ends = (0, axis.size) if step > 0 else (-1, axis.size - 1)

    def resolved(limit: Padded | None, default: Size) -> Size:
        if limit is None:
            return default
        return jnp.clip(jnp.where(limit.array < 0, limit.array + axis.size, limit.array), *ends)

    first, last = resolved(start, ends[step < 0]), resolved(stop, ends[step > 0])
    size = Padded(jnp.maximum(-((first - last) // step), 0), (), np.array(len(widest)))
    is_fixed = step > 0 and start and start.is_known and start.array >= 0
    return _Stretch(widest.start if is_fixed else first, step, size.as_axis())


def _widest(start: Padded | None, stop: Padded | None, step: int) -> slice:
    """A slice with room for the real one. A bound counts if a longer input would widen that."""
    first, last = (None if x is None or x.bound is None else int(x.bound) for x in (start, stop))
    start_varies, stop_varies = (x is not None and not x.is_known for x in (start, stop))
    if not (start_varies and stop_varies and None not in (first, last)):
        if start_varies and (step < 0 or (first or 0) >= 0):
            first = None
        if stop_varies and (step < 0 or (last or 0) <= 0):
            last = None
    return slice(first, last, step)


@rule
def _slice_length(length: Padded, *bounds: Padded, pattern: Pattern) -> Padded:
    return Padded.size_of(_stretch(joined(pattern, bounds)[0], length.as_axis()).axis)


def _selection(
    x: Padded, bounds: Sequence[Padded], pattern: Pattern
) -> tuple[dict[int, _Stretch], tuple[Axis, ...]]:
    """The stretches of the axes that an index narrows, and the axes of the part."""
    index = enumerate(joined(pattern, bounds))
    stretches = {i: _stretch(some, x.axes[i]) for i, some in index if some != slice(None)}
    axes = (stretches[i].axis if i in stretches else axis for i, axis in enumerate(x.axes))
    return stretches, tuple(a for i, a in enumerate(axes) if pattern[i : i + 1] != (None,))


@rule
def _sliced(x: Padded, *bounds: Padded, pattern: Pattern) -> Padded:
    array, (stretches, axes) = x.array, _selection(x, bounds, pattern)
    for along, stretch in stretches.items():
        array = stretch.cut(array, along)
    return Padded(jnp.reshape(array, lengths(axes)), axes)


@rule
def _update(x: Padded, y: Padded, *bounds: Padded, pattern: Pattern, add: bool) -> Padded:
    parts, (stretches, axes) = [x.array], _selection(x, bounds, pattern)
    for along, stretch in stretches.items():
        parts.append(stretch.cut(parts[-1], along))
    old = parts.pop()
    new = broadcast_to(y, axes).array.reshape(old.shape)
    new = new + old if add else new
    for along, stretch in reversed(stretches.items()):
        new = stretch.paste(parts.pop(), along, new)
    return x.with_array(new)


def _places(
    x: Padded, indices: Sequence[Padded], wraps: bool
) -> tuple[tuple[jax.Array, ...], tuple[Axis, ...]]:
    """An index into the padded array, and the axes of what it selects."""
    _, picked = broadcast(*indices)
    pairs = zip(indices, x.axes, strict=False)
    places = (checked_indices(broadcast_to(index, picked), axis, wraps) for index, axis in pairs)
    return tuple(places), (*picked, *x.axes[len(indices) :])


@rule
def _gather(x: Padded, *indices: Padded, wraps: bool) -> Padded:
    places, axes = _places(x, indices, wraps)
    return Padded(jnp.asarray(x.array).at[places].get(mode="clip"), axes)


@rule
def _scatter(x: Padded, y: Padded, *indices: Padded, add: bool, wraps: bool) -> Padded:
    """Places past the end, as those in the padding are, change nothing."""
    places, axes = _places(x, indices, wraps)
    array, values = jnp.asarray(x.array), broadcast_to(y, axes).array
    if add:
        return x.with_array(array.at[places].add(values, mode="drop"))
    # Of several values for one place NumPy keeps the last, where XLA may keep any.
    turns = jnp.arange(places[0].size).reshape(places[0].shape)
    latest = jnp.zeros(array.shape[: len(places)], "int64").at[places].max(turns, mode="drop")
    first = jnp.where(latest.at[places].get(mode="clip") == turns, places[0], len(array))
    return x.with_array(array.at[(first, *places[1:])].set(values, mode="drop"))
