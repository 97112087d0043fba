"""Lowerings of the Ops that make arrays, measure them, or give them another shape."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from aesara.compile.ops import DeepCopyOp, ViewOp
from aesara.graph import Apply
from aesara.raise_op import CheckAndRaise
from aesara.tensor import basic
from aesara.tensor.elemwise import DimShuffle
from aesara.tensor.extra_ops import BroadcastTo
from aesara.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape, Unbroadcast
from jax import lax

from seqlm.engine.xla.tracing import lowers
from seqlm.engine.xla.values import (
    Axis,
    UnboundedError,
    Value,
    broadcast_to,
    common_axis,
    lengths,
    require,
)


@lowers(ViewOp, Unbroadcast, basic.ScalarFromTensor, basic.TensorFromScalar)
def _same(node: Apply, x: Value) -> Value:
    return x


@lowers(DeepCopyOp)
def _copy(node: Apply, x: Value) -> Value:
    return x.with_array(jnp.copy(x.array))


@lowers(CheckAndRaise)
def _check(node: Apply, x: Value, *conditions: Value) -> Value:
    for condition in conditions:
        require(condition.array != 0)
    return x


def vector(items: Sequence[Value], dtype: str = "int64") -> Value:
    """A vector of scalars, which remembers them."""
    bounds = [item.bound for item in items]
    bound = None if any(b is None for b in bounds) else np.array(bounds, dtype)
    if bound is not None and all(item.is_known for item in items):
        return Value.whole(bound)
    array = jnp.stack([jnp.asarray(item.array, dtype) for item in items])
    return Value(array, (Axis.fixed(len(items)),), bound, tuple(items))


@lowers(basic.MakeVector)
def _make_vector(node: Apply, *items: Value) -> Value:
    return vector(items, node.out.dtype)


@lowers(Shape)
def _shape(node: Apply, x: Value) -> Value:
    return vector([*map(Value.size_of, x.axes)])


@lowers(Shape_i)
def _size(node: Apply, x: Value) -> Value:
    return Value.size_of(x.axes[node.op.i])


@lowers(SpecifyShape)
def _specify_shape(node: Apply, x: Value, *sizes: Value | None) -> Value:
    axes = list(x.axes)
    for index, size in enumerate(sizes):
        if size is not None and size.is_known:
            axes[index] = common_axis([axes[index], size.as_axis()])
        elif size is not None:
            require(size.array == axes[index].size)
    return x.resized(axes) if x.is_padded else x


@lowers(basic.Alloc, BroadcastTo)
def _alloc(node: Apply, x: Value, *sizes: Value) -> Value:
    return broadcast_to(x, [size.as_axis() for size in sizes])


@lowers(basic.AllocEmpty)
def _alloc_empty(node: Apply, *sizes: Value) -> Value:
    return _alloc(node, Value.whole(np.zeros((), node.out.dtype)), *sizes)


@lowers(basic.ARange)
def _arange(node: Apply, start: Value, stop: Value, step: Value) -> Value:
    limits = start, stop, step
    bounds: list[Any] = [limit.bound for limit in limits]
    if any(bound is None for bound in bounds):
        raise UnboundedError
    count = Value.whole(np.array(len(np.arange(*bounds))))
    if not all(limit.is_known for limit in limits):
        steps = (jnp.asarray(stop.array, "float64") - start.array) / step.array
        count = Value(jnp.maximum(jnp.ceil(steps), 0), (), count.bound)
    axis = count.as_axis()
    return Value(start.array + step.array * jnp.arange(axis.length), (axis,))


@lowers(DimShuffle)
def _shuffle(node: Apply, x: Value) -> Value:
    order, unit = node.op.new_order, Axis.fixed(1)
    x = x.resized([a if i in order else common_axis([a, unit]) for i, a in enumerate(x.axes)])
    axes = tuple(unit if index == "x" else x.axes[index] for index in order)
    dropped = [index for index in range(len(x.axes)) if index not in order]
    return Value(x.array.transpose(*node.op.shuffle, *dropped).reshape(lengths(axes)), axes)


@lowers(Reshape)
def _reshape(node: Apply, x: Value, shape: Value) -> Value:
    old, new = list(x.axes), _new_axes(x, shape.elements())
    axes = tuple(new)
    require(math.prod(axis.size for axis in old) == math.prod(axis.size for axis in new))
    if not any(axis.is_padded for axis in (*old, *new)):
        return Value(x.array.reshape(lengths(axes)), axes)
    # The last axes usually stay as they are, and then whole rows can be moved.
    width = 1
    while old and new and not (old[-1].is_padded or new[-1].is_padded) and old[-1] == new[-1]:
        width *= old.pop().length
        new.pop()
    flat: Any = jnp.zeros((), "int64")
    for axis in new:
        flat = flat[..., None] * axis.size + jnp.arange(axis.length)
    source, stride = jnp.zeros_like(flat), 1
    for axis in reversed(old):
        flat, place = jnp.divmod(flat, jnp.maximum(axis.size, 1))
        source, stride = source + place * stride, stride * axis.length
    rows = jnp.take(x.array.reshape(-1, width), source, axis=0, mode="clip")
    return Value(rows.reshape(lengths(axes)), axes)


def _new_axes(x: Value, sizes: Sequence[Value]) -> list[Axis]:
    """The axes of a shape in which -1 stands for what is left."""
    given = [None if size.is_known and size.array == -1 else size.as_axis() for size in sizes]
    others = [axis for axis in given if axis is not None]
    size = math.prod(axis.size for axis in x.axes)
    divisor = math.prod(axis.size for axis in others)
    length = -(-math.prod(lengths(x.axes)) // max(math.prod(lengths(others)), 1))
    if len(others) == len(given):
        return others
    rest = Axis(length, size // divisor)
    require((rest.size >= 0) & (rest.size <= length))
    return [rest if axis is None else axis for axis in given]


@lowers(basic.Join)
def _join(node: Apply, where: Value, *parts: Value) -> Value:
    along = int(where.array) % len(parts[0].axes)
    if any(part.items is not None for part in parts) and not any(p.is_padded for p in parts):
        return vector([item for part in parts for item in part.elements()], node.out.dtype)
    columns = list(zip(*(part.axes for part in parts), strict=True))
    joined = Axis(sum(lengths(columns[along])), sum(axis.size for axis in columns[along]))
    axes = [joined if i == along else common_axis(column) for i, column in enumerate(columns)]
    arrays = [
        part.resized([*axes[:along], own, *axes[along + 1 :]]).array.astype(node.out.dtype)
        for part, own in zip(parts, columns[along], strict=True)
    ]
    whole = jnp.concatenate(arrays, along)
    if any(axis.is_padded for axis in columns[along][:-1]):
        start = 0
        for array, own in zip(arrays, columns[along], strict=True):
            whole = lax.dynamic_update_slice_in_dim(whole, array, start, along)
            start = start + own.size
    return Value(whole, tuple(axes))


@lowers(basic.Split)
def _split(node: Apply, x: Value, where: Value, sizes: Value) -> list[Value]:
    along = int(where.array) % len(x.axes)
    parts, start = [], 0
    for axis in (size.as_axis() for size in sizes.elements()):
        array = cut(x.array, along, start, 1, axis.length)
        parts.append(Value(array, (*x.axes[:along], axis, *x.axes[along + 1 :])))
        start = start + axis.size
    require(start == x.axes[along].size)
    return parts


def cut(array: Any, along: int, start: Any, step: int, length: int) -> Any:
    """So many elements along an axis, from a `start` that may be traced."""
    if isinstance(start, int) and step > 0 and start + (length - 1) * step < array.shape[along]:
        return array[(*[slice(None)] * along, slice(start, start + length * step, step))]
    return jnp.take(array, start + step * jnp.arange(length), along, mode="clip")
