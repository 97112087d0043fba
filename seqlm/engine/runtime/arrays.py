"""The primitives that arrange, index, reduce and multiply arrays."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

from seqlm.engine.runtime.arithmetic import (
    apply,
    broadcast,
    cast,
    items,
    joint_shape,
    pack,
    product,
    unbroadcast,
)
from seqlm.engine.runtime.program import (
    MINUS_ONE,
    ONE,
    ZERO,
    Shape,
    Value,
    emit,
    primitive,
    scalar,
)

Index = Sequence[Value | slice]
"""For each leading axis, an int64 scalar or a slice of such."""

Pattern = tuple[tuple[bool, ...] | None, ...]
"""For each axis of an index, which bounds its slice has, or None for a single position."""

ALL = slice(None)
_WHOLE = (False, False, False)


@primitive
def transpose(x: Value, *, order: tuple[int | None, ...]) -> Value:
    """None is a new axis of length 1. An axis that is left out must have that length."""
    if order == tuple(range(x.ndim)):
        return x
    shape = [ONE if axis is None else x.shape[axis] for axis in order]
    drops_only_ones = all(n is ONE for axis, n in enumerate(x.shape) if axis not in order)
    if drops_only_ones and not unbroadcast(x).ndim:
        return broadcast(unbroadcast(x), *shape)
    if drops_only_ones and x.made_by("broadcast"):  # which arithmetic can then put off
        return broadcast(transpose(unbroadcast(x), order=order), *shape)
    if inner := x.made_by("transpose"):
        merged = tuple(None if axis is None else inner["order"][axis] for axis in order)
        return transpose(inner.inputs[0], order=merged)
    return emit("transpose", [x], (x.dtype, shape), order=order)[0]


def with_axes(x: Value, before: int = 0, after: int = 0) -> Value:
    return transpose(x, order=(*[None] * before, *range(x.ndim), *[None] * after))


def moved(x: Value, source: int, target: int) -> Value:
    order = [axis for axis in range(x.ndim) if axis != source % x.ndim]
    order.insert(target % x.ndim, source % x.ndim)
    return transpose(x, order=tuple(order))


def swapped(x: Value) -> Value:
    """The last two axes change places."""
    return moved(x, -1, -2)


@primitive
def reshape(x: Value, *shape: Value) -> Value:
    """No length is -1."""
    if shape == x.shape:
        return x
    source = x.node.inputs[0] if x.made_by("reshape") else x
    return (
        source if shape == source.shape else emit("reshape", [source, *shape], (x.dtype, shape))[0]
    )


def as_matrix(x: Value) -> Value:
    return reshape(x, product(x.shape[:-1]), x.shape[-1])


def _split(index: Index) -> tuple[Pattern, list[Value]]:
    parts = [(p.start, p.stop, p.step) if isinstance(p, slice) else p for p in index]
    pattern = [None if isinstance(p, Value) else tuple(b is not None for b in p) for p in parts]
    while pattern and pattern[-1] == _WHOLE:
        pattern.pop()
    bounds = (bound for p in parts for bound in ([p] if isinstance(p, Value) else p))
    return tuple(pattern), [cast(b, dtype="int64") for b in bounds if b]


def joined(pattern: Pattern, bounds: Iterable[Any]) -> tuple[Any, ...]:
    """The index, from its pattern and its bounds as values or as numbers."""
    given = iter(bounds)
    return tuple(
        next(given) if has is None else slice(*(next(given) if some else None for some in has))
        for has in pattern
    )


def _known(pattern: Pattern, bounds: Sequence[Value]) -> tuple[Any, ...] | None:
    numbers = [bound.number for bound in bounds]
    if None in numbers:
        return None
    index = joined(pattern, numbers)
    return None if any(isinstance(part, slice) and part.step == 0 for part in index) else index


@primitive
def slice_length(length: Value, *bounds: Value, pattern: Pattern) -> Value:
    """How many of so many elements one slice takes."""
    if not pattern or (pattern == ((False, False, True),) and bounds[0] in (ONE, MINUS_ONE)):
        return length
    if pattern == ((False, True, False),) and bounds[0] is length:
        return length
    if length.number is not None and (index := _known(pattern, bounds)):
        return scalar(len(range(length.number)[index[0]]))
    return emit("slice_length", [length, *bounds], ("int64", ()), pattern=pattern)[0]


def _sliced_shape(x: Value, index: Index) -> Shape:
    parts = [(n, _split([p])) for n, p in zip(x.shape, index, strict=False) if isinstance(p, slice)]
    lengths = (slice_length(n, *bounds, pattern=pattern) for n, (pattern, bounds) in parts)
    return (*lengths, *x.shape[len(index) :])


def part(x: Value, index: Index) -> Value:
    """`x[index]`."""
    pairs = zip(index, x.shape, strict=False)
    whole = [ALL if p in (slice(None, n), slice(ZERO, None)) else p for p, n in pairs]
    pattern, bounds = _split(whole)
    return sliced(x, *bounds, pattern=pattern)


def entry(x: Value, position: int) -> Value:
    return part(x, [scalar(position)])


def row_at(rows: Value, place: int) -> Value:
    """`entry`, at a place that is known to exist."""
    source = unbroadcast(rows)
    if not source.ndim:
        return broadcast(source, *rows.shape[1:])
    if (node := source.made_by("transpose")) and node["order"] == (None, *range(rows.ndim - 1)):
        return broadcast(node.inputs[0], *rows.shape[1:])
    return entry(rows, place)


@primitive
def sliced(x: Value, *bounds: Value, pattern: Pattern) -> Value:
    if not pattern:
        return x
    shape = _sliced_shape(x, joined(pattern, bounds))
    if (scalars := items(x)) and (known := _known(pattern, bounds)):
        if isinstance(known[0], int) and -len(scalars) <= known[0] < len(scalars):
            return scalars[known[0]]
        if isinstance(known[0], slice) and scalars[known[0]]:
            return pack(*scalars[known[0]])
    if not unbroadcast(x).ndim and None not in pattern:
        return broadcast(unbroadcast(x), *shape)
    return emit("sliced", [x, *bounds], (x.dtype, shape), pattern=pattern)[0]


def scalars_of(vector: Value, length: int) -> list[Value]:
    return [cast(entry(vector, place), dtype="int64") for place in range(length)]


def with_part(x: Value, index: Index, y: Value, add: bool = False) -> Value:
    """`x` after `x[index] = y`, or after `x[index] += y`."""
    pattern, bounds = _split(index)
    return update(x, y, *bounds, pattern=pattern, add=add)


@primitive
def update(x: Value, y: Value, *bounds: Value, pattern: Pattern, add: bool) -> Value:
    """`y` broadcasts to the part, as in NumPy."""
    return emit("update", [x, y, *bounds], (x.dtype, x.shape), pattern=pattern, add=add)[0]


@primitive
def gather(x: Value, *indices: Value, wraps: bool = True) -> Value:
    """`x[indices]`. Unless it `wraps`, the indices are ids, and a negative one is an error."""
    shape = (*joint_shape(*(i.shape for i in indices)), *x.shape[len(indices) :])
    return emit("gather", [x, *indices], (x.dtype, shape), wraps=wraps)[0]


@primitive
def scatter(x: Value, y: Value, *indices: Value, add: bool, wraps: bool = True) -> Value:
    """`x` after `x[indices] = y`, or after adding at each index as often as it occurs."""
    return emit("scatter", [x, y, *indices], (x.dtype, x.shape), add=add, wraps=wraps)[0]


@primitive
def nonzero(mask: Value) -> Value:
    """Where a boolean vector is true."""
    return emit("nonzero", [mask], ("int64", [None]))[0]


@primitive
def iota(length: Value) -> Value:
    return emit("iota", [length], ("int64", [length]))[0]


@primitive
def concatenate(*parts: Value, axis: int) -> Value:
    if len(parts) == 1:
        return parts[0]
    if None not in (lists := [items(x) for x in parts]) and any(lists):
        return pack(*(item for some in lists for item in some or ()))
    shape = list(parts[0].shape)
    shape[axis] = reduce(lambda a, b: apply("add", a, b), (x.shape[axis] for x in parts))
    return emit("concatenate", parts, (parts[0].dtype, shape), axis=axis)[0]


@primitive
def reduction(x: Value, *, function: str, axes: tuple[int, ...], dtype: str) -> Value:
    """Floats are summed in float64, and integers in 64 bits. The result is cast to `dtype`."""
    kept = tuple(axis for axis in range(x.ndim) if axis not in axes)
    if axes and x.made_by("pack") and "float" not in x.dtype:
        return reduce(partial(apply, function), [cast(i, dtype=dtype) for i in x.node.inputs])
    if all(x.shape[axis] is ONE for axis in axes):
        return cast(transpose(x, order=kept), dtype=dtype)
    kind = dtype, [x.shape[axis] for axis in kept]
    return emit("reduction", [x], kind, function=function, axes=axes, dtype=dtype)[0]


def summed(x: Value, *axes: int) -> Value:
    return reduction(x, function="add", axes=tuple(a % x.ndim for a in axes), dtype=x.dtype)


# These work along the last axis.


@primitive
def argmax(x: Value) -> Value:
    return emit("argmax", [x], ("int64", x.shape[:-1]))[0]


@primitive
def argsort(x: Value) -> Value:
    """Equal elements keep their order, and NaN comes last."""
    return emit("argsort", [x], ("int64", x.shape))[0]


@primitive
def cumulative(x: Value, *, function: str) -> Value:
    return emit("cumulative", [x], (x.dtype, x.shape), function=function)[0]


@primitive
def softmax(x: Value) -> Value:
    return emit("softmax", [x], (x.dtype, x.shape))[0]


@primitive
def log_softmax(x: Value) -> Value:
    return emit("log_softmax", [x], (x.dtype, x.shape))[0]


@primitive
def matmul(a: Value, b: Value) -> Value:
    """Of two matrices, or of two stacks with equally many."""
    return emit("matmul", [a, b], (a.dtype, (*a.shape[:-1], b.shape[-1])))[0]


# Images are (batch, channel, *space), and filters are (output, channel of its group, *space).


def window_count(length: Value, window: Value, stride: int, dilation: int = 1) -> Value:
    room = apply("subtract", length, apply("multiply", apply("subtract", window, 1), dilation))
    return apply("add", apply("floor_divide", apply("subtract", room, 1), stride), 1)


@primitive
def correlate(
    images: Value,
    filters: Value,
    *,
    strides: tuple[int, ...],
    dilation: tuple[int, ...],
    groups: int,
) -> Value:
    """The filters' products with each window that lies within the images."""
    space = map(window_count, images.shape[2:], filters.shape[2:], strides, dilation)
    kind = images.dtype, [images.shape[0], filters.shape[0], *space]
    options = {"strides": strides, "dilation": dilation, "groups": groups}
    return emit("correlate", [images, filters], kind, **options)[0]


@primitive
def correlate_to_filters(images: Value, top: Value, *shape: Value, **options: Any) -> Value:
    """The gradient of the filters, which have this `shape`, from that of the result."""
    return emit("correlate_to_filters", [images, top, *shape], (top.dtype, shape), **options)[0]


@primitive
def correlate_to_images(filters: Value, top: Value, *shape: Value, **options: Any) -> Value:
    """The gradient of the images, which have this `shape`, from that of the result."""
    return emit("correlate_to_images", [filters, top, *shape], (top.dtype, shape), **options)[0]


@primitive
def pool(x: Value, *, function: str, window: tuple[int, ...], strides: tuple[int, ...]) -> Value:
    """The sum or the maximum of each window that lies within the last axes."""
    counts = map(window_count, x.shape[-len(window) :], map(scalar, window), strides)
    kind = x.dtype, [*x.shape[: -len(window)], *(apply("maximum", n, 0) for n in counts)]
    return emit("pool", [x], kind, function=function, window=window, strides=strides)[0]


@primitive
def unpool(x: Value, top: Value, *largest: Value, **options: Any) -> Value:
    """The gradient of `pool`. Given the maxima, it goes to each element that equals its own."""
    return emit("unpool", [x, top, *largest], (top.dtype, x.shape), **options)[0]


@primitive
def mrg_uniform(streams: Value, count: Value, *, dtype: str) -> Shape:
    """The next states of some MRG31k3p streams, and so many numbers from them in turn."""
    return emit(
        "mrg_uniform", [streams, count], ("int32", streams.shape), (dtype, [count]), dtype=dtype
    )


@primitive
def call(*inputs: Value, host: Callable[..., Sequence[Any]]) -> Shape:
    """The results of a Python function, whose `kinds` say what they are."""
    return emit("call", inputs, *host.kinds, host=host)  # type: ignore[attr-defined]
