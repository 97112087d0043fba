"""The NumPy back end: what each primitive means, said as plainly as possible.

It also runs programs where there are no kernels, and the primitives for which they lack a dtype.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from seqlm.core.errors import InputError
from seqlm.engine.patches.values import mrg_draws
from seqlm.engine.runtime.arrays import Pattern, joined
from seqlm.engine.runtime.control import Loop
from seqlm.engine.runtime.errors import annotate
from seqlm.engine.runtime.functions import array_function
from seqlm.engine.runtime.program import OBJECT, Node, Value
from seqlm.engine.runtime.schedule import Block, Step, scheduled

Array = np.ndarray
_rules: dict[str, Callable[..., Any]] = {}


def _rule(function: Callable[..., Any]) -> Callable[..., Any]:
    """It has the primitive's name and arguments."""
    _rules[function.__name__.lstrip("_")] = function
    return function


def evaluate(node: Node, *inputs: Any) -> list[Any]:
    """The results of a primitive that is neither a loop nor a `cond`."""
    with np.errstate(all="ignore"):
        found = _rules[node.name](*inputs, **node.attributes)
        pairs = zip(found if isinstance(found, list) else [found], node.outputs, strict=True)
        return [
            y if v.dtype == OBJECT else np.asarray(y).astype(v.dtype, copy=False) for y, v in pairs
        ]


class _Values(dict[Value, Any]):
    def __missing__(self, value: Value) -> Any:
        return value.node["data"]


class Reference:
    """Gives a program's results from its inputs. They may share memory with anything."""

    def __init__(self, inputs: Sequence[Value], results: Sequence[Value]) -> None:
        self._inputs, self._block = inputs, scheduled(results)
        self._block.plan_releases()
        self._seconds: defaultdict[Node, float] = defaultdict(float)
        self._runs: Counter[Node] = Counter()

    def __call__(self, *arrays: Any) -> list[Any]:
        return self._run(self._block, _Values(zip(self._inputs, arrays, strict=True)))

    def take_times(self) -> list[tuple[Node, float, int, bool]]:
        """Since the last time: for each node its seconds, its runs, and that it is not in C++."""
        return [(n, self._seconds.pop(n), self._runs.pop(n), False) for n in list(self._runs)]

    def _run(self, block: Block, values: _Values) -> list[Any]:
        for turn in block.turns:
            step = turn.step
            if all(values[test] == side for test, side in turn.guard):
                try:
                    values.update(zip(step.outputs, self._take(step, values), strict=True))
                except Exception as error:
                    arrays = (x for x in step.inputs if x.ndim and step.node.name != "cond")
                    annotate(error, step.node, [values[x].shape for x in arrays])
                    raise
            for value in turn.spent:
                values.pop(value, None)
        return [values[value] for value in block.results]

    def _take(self, step: Step, values: _Values) -> list[Any]:
        if step.node.name == "cond":
            return [values[step.inputs[1 if values[step.inputs[0]] else 2]]]
        if step.body:
            return _loop(Loop.of(step.node), partial(self._run, step.body), values)
        start = perf_counter()
        results = evaluate(step.node, *(values[x] for x in step.inputs))
        self._seconds[step.node] += perf_counter() - start
        self._runs[step.node] += 1
        return results


def _loop(loop: Loop, take_step: Callable[[_Values], list[Any]], values: _Values) -> list[Any]:
    steps, taken = int(values[loop.steps]), 0
    if steps < 0:
        raise IndexError(f"a loop cannot take {steps} steps")
    if any(len(values[source.sequence]) < steps for source in loop.sources):
        raise ValueError(f"a sequence is shorter than the loop's {steps} steps")
    states = [values[state.initial] for state in loop.states]
    stacks: list[list[Array]] = [list(values[stack.prefix]) for stack in loop.stacks]
    while taken < steps:
        rows = [values[source.sequence][taken, ...] for source in loop.sources]
        values.update(zip(loop.placeholders, rows + states, strict=True))
        results = iter(take_step(values))
        states = [next(results) for _ in states]
        for stack, kept in zip(loop.stacks, stacks, strict=True):
            kept += list(next(results)) if stack.length else [next(results)]
            del kept[: -(stack.keep or len(kept))]
        taken += 1
        if loop.until and next(results):
            break
    pairs = zip(stacks, loop.stacks, strict=True)
    whole = [np.stack(rows) if rows else values[stack.prefix] for rows, stack in pairs]
    return [np.array(taken), *states, *whole]


_rules |= {
    "size": lambda x, axis: x.shape[axis],
    "joint": lambda *sizes: np.broadcast_shapes(*((int(n),) for n in sizes))[0],
    "broadcast": lambda x, *shape: np.broadcast_to(x, tuple(map(int, shape))),
    "pack": lambda *scalars: np.stack(scalars),
    "cast": lambda x, dtype: x.astype(dtype),
    "sliced": lambda x, *bounds, pattern: x[_index(pattern, bounds)],
    "nonzero": np.flatnonzero,
    "concatenate": lambda *parts, axis: np.concatenate(parts, axis),
    "argmax": lambda x: x.argmax(-1),
    "argsort": lambda x: x.argsort(kind="stable"),
    "cumulative": lambda x, function: getattr(np, function).accumulate(x, -1, x.dtype),
    "call": lambda *inputs, host: host(*inputs),
}


def _index(pattern: Pattern, bounds: Sequence[Array]) -> tuple[Any, ...]:
    return (*joined(pattern, map(int, bounds)), ...)


def _lengths(shape: Sequence[Array]) -> tuple[int, ...]:
    if any(length < 0 for length in shape):
        raise ValueError("negative dimensions are not allowed")
    return tuple(map(int, shape))


@_rule
def _elementwise(*operands: Array, function: str) -> Array:
    divides = function in ("floor_divide", "remainder") and operands[0].dtype.kind in "iu"
    if divides and not np.broadcast_arrays(*operands)[1].all():
        raise ZeroDivisionError("integer division by zero")
    return array_function(function)(*operands)


@_rule
def _check(x: Any, *conditions: Array, error: type[Exception], message: str) -> Any:
    if not all(conditions):
        raise error(message)
    return [x]


@_rule
def _transpose(x: Array, order: Sequence[int | None]) -> Array:
    kept = [axis for axis in order if axis is not None]
    dropped = [axis for axis in range(x.ndim) if axis not in kept]
    shape = [1 if axis is None else x.shape[axis] for axis in order]
    if any(x.shape[axis] != 1 for axis in dropped):
        raise ValueError("an axis that is dropped must have length 1")
    return x.transpose(kept + dropped).reshape(shape)


@_rule
def _reshape(x: Array, *shape: Array) -> Array:
    return x.reshape(_lengths(shape))


@_rule
def _iota(length: Array) -> Array:
    return np.arange(*_lengths([length]))


@_rule
def _slice_length(length: Array, *bounds: Array, pattern: Pattern) -> int:
    return len(range(int(length))[_index(pattern, bounds)[0]])


@_rule
def _update(x: Array, y: Array, *bounds: Array, pattern: Pattern, add: bool) -> Array:
    x = x.copy()
    part = x[_index(pattern, bounds)]
    part[...] = part + y if add else y
    return x


def _checked(x: Array, indices: Sequence[Array], wraps: bool) -> tuple[Array, ...]:
    for axis, index in enumerate(indices if not wraps else ()):
        if (outside := index[(index < 0) | (index >= x.shape[axis])]).size:
            raise InputError(f"expected ids from 0 to {x.shape[axis] - 1}, found {outside[0]}")
    return tuple(indices)


@_rule
def _gather(x: Array, *indices: Array, wraps: bool) -> Array:
    return x[_checked(x, indices, wraps)]


@_rule
def _scatter(x: Array, y: Array, *indices: Array, add: bool, wraps: bool) -> Array:
    x = x.copy()
    if add:
        np.add.at(x, _checked(x, indices, wraps), np.broadcast_to(y, x[indices].shape))
    else:
        x[_checked(x, indices, wraps)] = y
    return x


@_rule
def _reduction(x: Array, function: str, axes: tuple[int, ...], dtype: str) -> Array:
    widest = {"f": "float64", "c": "complex128", "u": "uint64"}.get(x.dtype.kind, "int64")
    return getattr(np, function).reduce(
        x, axes, widest if function in ("add", "multiply") else None
    )


@_rule
def _softmax(x: Array) -> Array:
    exponentials = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return exponentials / exponentials.sum(-1, keepdims=True)


@_rule
def _log_softmax(x: Array) -> Array:
    shifted = x - x.max(-1, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


@_rule
def _matmul(a: Array, b: Array) -> Array:
    if a.shape[:-2] != b.shape[:-2] or a.shape[-1] != b.shape[-2]:
        raise ValueError(f"shapes {a.shape} and {b.shape} not aligned")
    return a @ b


def _taps(
    window: Sequence[int], counts: Sequence[int], strides: Sequence[int], dilation: Sequence[int]
) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """Each place in a window, and the index of that place in every window of an image."""
    for tap in np.ndindex(*window):
        starts = np.multiply(tap, dilation)
        yield (
            (..., *tap),
            (..., *map(slice, starts, starts + np.multiply(counts, strides), strides)),
        )


def _counts(space: Sequence[int], window: Sequence[int], strides: Any, dilation: Any) -> list[int]:
    return ((np.array(space) - (np.array(window) - 1) * dilation - 1) // strides + 1).tolist()


def _grouped(
    images: Array, filters: Array, top: Array | None, strides: Any, dilation: Any, groups: int
) -> tuple[Array, Array, Array, Iterator[Any]]:
    """The three arrays of a correlation with an axis of groups, and the taps."""
    counts = _counts(images.shape[2:], filters.shape[2:], strides, dilation)
    shape = len(images), len(filters), *counts
    if images.shape[1] != filters.shape[1] * groups or len(filters) % groups or min(counts) < 0:
        raise ValueError(f"images of shape {images.shape} do not fit filters of {filters.shape}")
    top = np.zeros(shape, images.dtype) if top is None else top
    if top.shape != shape:
        raise ValueError(f"the gradient has the shape {top.shape}, and the result {shape}")
    outputs = len(filters) // groups
    return (
        images.reshape(len(images), groups, filters.shape[1], *images.shape[2:]),
        filters.reshape(groups, outputs, *filters.shape[1:]),
        top.reshape(len(top), groups, outputs, *counts),
        _taps(filters.shape[2:], counts, strides, dilation),
    )


@_rule
def _correlate(images: Array, filters: Array, **options: Any) -> Array:
    x, weights, top, taps = _grouped(images, filters, None, **options)
    for tap, places in taps:
        top += np.einsum("bgc...,goc->bgo...", x[places], weights[tap], optimize=True)
    return top.reshape(len(images), len(filters), *top.shape[3:])


@_rule
def _correlate_to_filters(images: Array, top: Array, *shape: Array, **options: Any) -> Array:
    filters = np.zeros(_lengths(shape), top.dtype)
    x, weights, top, taps = _grouped(images, filters, top, **options)
    space = "xyz"[: images.ndim - 2]
    for tap, places in taps:
        weights[tap] = np.einsum(f"bgc{space},bgo{space}->goc", x[places], top, optimize=True)
    return filters


@_rule
def _correlate_to_images(filters: Array, top: Array, *shape: Array, **options: Any) -> Array:
    images = np.zeros(_lengths(shape), top.dtype)
    x, weights, top, taps = _grouped(images, filters, top, **options)
    for tap, places in taps:
        x[places] += np.einsum("bgo...,goc->bgc...", top, weights[tap], optimize=True)
    return images


def _windows(x: Array, window: Sequence[int], strides: Sequence[int]) -> list[tuple[Any, ...]]:
    ones = [1] * len(window)
    counts = np.maximum(_counts(x.shape[-len(window) :], window, strides, ones), 0).tolist()
    return [places for _, places in _taps(window, counts, strides, ones)]


@_rule
def _pool(x: Array, function: str, **options: Any) -> Array:
    return getattr(np, function).reduce([x[places] for places in _windows(x, **options)])


@_rule
def _unpool(x: Array, top: Array, *largest: Array, **options: Any) -> Array:
    gradient = np.zeros(x.shape, top.dtype)
    for places in _windows(x, **options):
        gradient[places] += np.where(x[places] == largest[0], top, 0) if largest else top
    return gradient


@_rule
def _mrg_uniform(streams: Array, count: Array, dtype: str) -> list[Array]:
    return list(mrg_draws(streams, _lengths([count])[0], dtype))
