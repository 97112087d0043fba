"""Rules for the primitives that compute: element-wise, along axes, over windows, and at random."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from seqlm.engine.patches.values import mrg_step
from seqlm.engine.runtime.functions import array_function
from seqlm.engine.xla.padding import (
    Array,
    Axis,
    Padded,
    broadcast,
    broadcast_to,
    common_axis,
    conform,
    lengths,
    require,
)
from seqlm.engine.xla.tracing import rule


@rule
def _elementwise(*operands: Padded, function: str) -> Padded:
    divisor = operands[-1]
    if function in ("floor_divide", "remainder") and divisor.array.dtype.kind in "iu":
        require(divisor.array != 0 if divisor.is_known else divisor.filled(1) != 0)
    arrays, axes = broadcast(*operands)
    return Padded(array_function(function, jnp)(*arrays), axes)


@rule
def _cast(x: Padded, dtype: str) -> Padded:
    return x.with_array(jnp.asarray(x.array).astype(dtype))


@rule
def _check(x: Padded, *conditions: Padded, error: type[Exception], message: str) -> Padded:
    for condition in conditions:
        require(condition.array)
    return x


def limits(x: Padded) -> tuple[float, float]:
    """The least and the greatest number of an array's dtype."""
    dtype = x.array.dtype
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


@rule
def _reduction(x: Padded, function: str, axes: tuple[int, ...], dtype: str) -> Padded:
    """Floats are summed in their own dtype, since float64 is very slow on a GPU."""
    kept = tuple(axis for place, axis in enumerate(x.axes) if place not in axes)
    if function in ("add", "multiply"):
        array = x.filled(function == "multiply", axes).astype(np.result_type(x.array.dtype, dtype))
        return Padded(array.sum(axes) if function == "add" else array.prod(axes), kept)
    for place in axes:
        require(x.axes[place].length > 0 and x.axes[place].size > 0)
    array = x.filled(limits(x)[function == "minimum"], axes)
    return Padded(array.max(axes) if function == "maximum" else array.min(axes), kept)


@rule
def _argmax(x: Padded) -> Padded:
    require(x.axes[-1].length > 0 and x.axes[-1].size > 0)
    return Padded(x.filled(limits(x)[0], [-1]).argmax(-1), x.axes[:-1])


@rule
def _argsort(x: Padded) -> Padded:
    last = np.nan if x.array.dtype.kind == "f" else limits(x)[1]
    return x.with_array(jnp.argsort(x.filled(last, [-1]), stable=True))


@rule
def _cumulative(x: Padded, function: str) -> Padded:
    return x.with_array((jnp.cumsum if function == "add" else jnp.cumprod)(x.array, -1))


@rule
def _softmax(x: Padded) -> Padded:
    return x.with_array(jax.nn.softmax(x.filled(-np.inf, [-1])))


@rule
def _log_softmax(x: Padded) -> Padded:
    return x.with_array(jax.nn.log_softmax(x.filled(-np.inf, [-1])))


@rule
def matmul(a: Padded, b: Padded) -> Padded:
    a, b = conform("*ik *kj", a, b)
    return Padded(a.filled(0, [-1]) @ b.filled(0, [-2]), (*a.axes[:-1], b.axes[-1]))


def _window_counts(
    space: Sequence[Axis], reaches: Sequence[int], strides: Sequence[int]
) -> list[Axis]:
    """For each axis, the windows that lie within it."""
    counts = []
    for axis, reach, stride in zip(space, reaches, strides, strict=True):
        length, size = ((n - reach) // stride + 1 for n in axis)
        require(length > 0 and size > 0)
        counts.append(Axis(int(length), size))
    return counts


def _correlation(
    images: Sequence[Axis],
    filters: Sequence[Axis],
    strides: tuple[int, ...],
    dilation: tuple[int, ...],
    groups: int,
) -> tuple[Callable[[Array, Array], jax.Array], tuple[Axis, ...]]:
    """The function of the images and the filters, and the axes of its result."""
    require(not any(axis.is_padded for axis in (images[1], *filters)))
    require(images[1].length == filters[1].length * groups and filters[0].length % groups == 0)
    reaches = [(n - 1) * step + 1 for n, step in zip(lengths(filters[2:]), dilation, strict=True)]

    def correlate(x: Array, weights: Array) -> jax.Array:
        return lax.conv_general_dilated(
            x, weights, strides, "VALID", rhs_dilation=dilation, feature_group_count=groups
        )

    return correlate, (images[0], filters[0], *_window_counts(images[2:], reaches, strides))


def _transposed(
    linear: Callable[[Array], jax.Array], axes: Sequence[Axis], top: Padded, result: Sequence[Axis]
) -> Padded:
    """The gradient of a linear function's argument, which has these `axes`."""
    for pair in zip(top.axes, result, strict=True):
        common_axis(pair)
    argument = jax.ShapeDtypeStruct(lengths(axes), top.array.dtype)
    (gradient,) = jax.linear_transpose(linear, argument)(top.resized(result).filled())
    return Padded(gradient, tuple(axes))


@rule
def _correlate(images: Padded, filters: Padded, **options: Any) -> Padded:
    correlate, axes = _correlation(images.axes, filters.axes, **options)
    return Padded(correlate(images.filled(), filters.filled()), axes)


@rule
def _correlate_to_filters(images: Padded, top: Padded, *shape: Padded, **options: Any) -> Padded:
    axes, x = [size.as_axis() for size in shape], images.filled()
    correlate, result = _correlation(images.axes, axes, **options)
    return _transposed(lambda weights: correlate(x, weights), axes, top, result)


@rule
def _correlate_to_images(filters: Padded, top: Padded, *shape: Padded, **options: Any) -> Padded:
    axes, weights = [size.as_axis() for size in shape], filters.filled()
    correlate, result = _correlation(axes, filters.axes, **options)
    return _transposed(lambda x: correlate(x, weights), axes, top, result)


@rule
def _pool(x: Padded, function: str, window: tuple[int, ...], strides: tuple[int, ...]) -> Padded:
    ones = (1,) * (len(x.axes) - len(window))
    axes = (*x.axes[: len(ones)], *_window_counts(x.axes[len(ones) :], window, strides))
    start, combine = (0.0, lax.add) if function == "add" else (-np.inf, lax.max)
    pooled = lax.reduce_window(x.array, start, combine, ones + window, ones + strides, "VALID")
    return Padded(pooled, axes)


@rule
def _unpool(
    x: Padded, top: Padded, *largest: Padded, window: tuple[int, ...], strides: tuple[int, ...]
) -> Padded:
    rank = len(window)
    counts = _window_counts(x.axes[-rank:], window, strides)
    # The index of each window's elements, with the axes of a window after those of the windows.
    grid = np.ix_(*map(range, (*lengths(counts), *window)))
    index = (..., *(grid[i] * strides[i] + grid[rank + i] for i in range(rank)))
    each = (..., *[None] * rank)
    top, *most = (broadcast_to(y, [*x.axes[:-rank], *counts]) for y in (top, *largest))
    shares = top.filled()[each]
    if most:
        shares = jnp.where(jnp.asarray(x.array)[index] == most[0].array[each], shares, 0)
    return x.with_array(jnp.zeros(x.array.shape, shares.dtype).at[index].add(shares))


@rule
def _mrg_uniform(streams: Padded, count: Padded, dtype: str) -> list[Padded]:
    axis, width = count.as_axis(), streams.axes[0].length
    require(width > 0 and not streams.is_padded)

    def draw(states: jax.Array, start: jax.Array) -> tuple[jax.Array, jax.Array]:
        advanced, numbers = mrg_step(states, dtype, jnp)
        is_used = start + jnp.arange(width) < axis.size
        return jnp.where(is_used[:, None], advanced, states), numbers

    first = jnp.asarray(streams.array, "int64")
    last, numbers = lax.scan(draw, first, jnp.arange(0, axis.length, width))
    return [streams.with_array(last), Padded(numbers.ravel()[: axis.length], (axis,))]
