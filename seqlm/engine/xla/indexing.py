"""Lowerings of the Ops that read or change a part of an array."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from aesara.graph import Apply
from aesara.tensor import subtensor
from aesara.tensor.basic import Nonzero
from aesara.tensor.type_other import MakeSlice

from seqlm.engine.xla.shaping import cut, vector
from seqlm.engine.xla.tracing import lowers
from seqlm.engine.xla.values import (
    Axis,
    Value,
    broadcast,
    broadcast_to,
    checked_indices,
    lengths,
    real_positions,
)


class _Stretch(NamedTuple):
    """What a slice selects."""

    start: Any
    step: int
    axis: Axis


@lowers(MakeSlice)
def _make_slice(node: Apply, *limits: Value | None) -> slice:
    return slice(*limits)


def _plain(limit: Any) -> Any:
    """A known limit as an int."""
    if isinstance(limit, Value):
        return int(limit.array) if limit.is_known else limit
    return None if limit is None else int(limit)


def _stretch(index: slice, axis: Axis) -> _Stretch:
    start, stop, step = map(_plain, (index.start, index.stop, index.step))
    if isinstance(step, Value):
        raise NotImplementedError("a slice's step must be a constant")
    step = 1 if step is None else step
    if start is None and stop is None and abs(step) == 1:
        return _Stretch(0 if step > 0 else axis.size - 1, step, axis)
    traced = [limit for limit in (start, stop) if isinstance(limit, Value)]
    widest = range(axis.length)
    if all(limit.bound is not None for limit in traced):
        first, last = (getattr(limit, "bound", limit) for limit in (start, stop))
        widest = widest[first:last:step]
    if not traced and not axis.is_padded:
        return _Stretch(widest.start, step, Axis.fixed(len(widest)))
    ends = (0, axis.size) if step > 0 else (-1, axis.size - 1)

    def resolved(limit: Any, default: Any) -> Any:
        if limit is None:
            return default
        number = jnp.asarray(limit.array if isinstance(limit, Value) else limit, "int64")
        return jnp.clip(jnp.where(number < 0, number + axis.size, number), *ends)

    first, last = resolved(start, ends[step < 0]), resolved(stop, ends[step > 0])
    size = jnp.maximum(-((first - last) // step), 0)
    if step > 0 and isinstance(start, int) and 0 <= start <= axis.length:
        first = start
    return _Stretch(first, step, Value(size, (), np.array(len(widest))).as_axis())


def _basic_indices(node: Apply, values: Sequence[Value]) -> Sequence[Any]:
    return subtensor.indices_from_subtensor(values, node.op.idx_list)


@lowers(subtensor.Subtensor)
def _get(node: Apply, x: Value, *values: Value) -> Value:
    indices = _basic_indices(node, values)
    if x.items is not None and indices and all(value.is_known for value in values):
        if not isinstance(index := indices[0], slice):
            return x.items[_plain(index)]
        limits = map(_plain, (index.start, index.stop, index.step))
        return vector(x.items[slice(*limits)], node.out.dtype)
    array, axes = x.array, list(x.axes)
    for along, index in reversed(list(enumerate(indices))):
        if isinstance(index, slice):
            start, step, axes[along] = _stretch(index, axes[along])
            array = cut(array, along, start, step, axes[along].length)
        else:
            array = jnp.take(array, checked_indices(index, axes.pop(along)), along, mode="clip")
    return Value(array, tuple(axes))


@lowers(subtensor.IncSubtensor)
def _change(node: Apply, x: Value, y: Value, *values: Value) -> Value:
    indices = _basic_indices(node, values)
    stretches = {i: _stretch(s, x.axes[i]) for i, s in enumerate(indices) if isinstance(s, slice)}
    region = [stretch.axis for stretch in stretches.values()]
    mesh = []
    for along, index in enumerate(indices):
        if along in stretches:
            start, step, axis = stretches[along]
            places = Value(start + step * jnp.arange(axis.length), (axis,))
            later = sum(other > along for other in stretches)
            mesh.append(places.filled(x.axes[along].length).reshape(axis.length, *[1] * later))
        else:
            mesh.append(checked_indices(index, x.axes[along]))
    return _scatter(node, x, tuple(mesh), broadcast_to(y, [*region, *x.axes[len(indices) :]]))


def _scatter(node: Apply, x: Value, index: tuple[Any, ...], y: Value) -> Value:
    """Indices past the end, as those in padding are, change nothing."""
    place, values = jnp.asarray(x.array).at[index], y.array.astype(x.array.dtype)
    if getattr(node.op, "ignore_duplicates", False) and not node.op.set_instead_of_inc:
        return x.with_array(place.set(place.get(mode="clip") + values, mode="drop"))
    change = place.set if node.op.set_instead_of_inc else place.add
    return x.with_array(change(values, mode="drop"))


def _nonzero(x: Value) -> list[Value]:
    chosen = (x.array != 0) & real_positions(x.axes)
    axis = Axis(math.prod(lengths(x.axes)), jnp.sum(chosen, dtype="int64"))
    return [Value(places, (axis,)) for places in jnp.nonzero(chosen, size=axis.length)]


@lowers(Nonzero)
def _lower_nonzero(node: Apply, x: Value) -> list[Value]:
    return _nonzero(x)


def _advanced(x: Value, indices: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Axis, ...]]:
    """An index for the padded array, and the axes of what it selects."""
    expanded: list[Any] = []
    for index in indices:
        is_mask = isinstance(index, Value) and index.array.dtype == bool
        expanded += _nonzero(index) if is_mask else [index]
    where = [i for i, index in enumerate(expanded) if isinstance(index, Value)]
    _, picked = broadcast(*(expanded[i] for i in where))
    remaining = iter(x.axes)
    index, axes = [], []
    for item in expanded:
        axis = Axis.fixed(1) if item is None else next(remaining)
        if isinstance(item, Value):
            index.append(checked_indices(broadcast_to(item, picked), axis))
            continue
        if item is not None:
            start, step, axis = _stretch(item, axis)
            if not isinstance(start, int) or step < 0:
                raise NotImplementedError("beside an array of indices, a slice must be plain")
            item = slice(start, start + step * axis.length, step)
        index.append(item)
        axes.append(axis)
    first = where[0] if where[-1] - where[0] < len(where) else 0  # as NumPy orders the axes
    return tuple(index), (*axes[:first], *picked, *axes[first:], *remaining)


@lowers(subtensor.AdvancedSubtensor, subtensor.AdvancedSubtensor1)
def _gather(node: Apply, x: Value, *indices: Any) -> Value:
    index, axes = _advanced(x, indices)
    return Value(jnp.asarray(x.array).at[index].get(mode="clip"), axes)


@lowers(subtensor.AdvancedIncSubtensor, subtensor.AdvancedIncSubtensor1)
def _change_advanced(node: Apply, x: Value, y: Value, *indices: Any) -> Value:
    index, axes = _advanced(x, indices)
    return _scatter(node, x, index, broadcast_to(y, axes))
