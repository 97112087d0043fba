"""Rules for convolution and pooling. Padding and flipping become primitives of their own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from aesara.graph import Apply

from seqlm.engine.runtime import arrays
from seqlm.engine.runtime.arithmetic import apply, broadcast, cast, items
from seqlm.engine.runtime.arrays import ALL, part, scalars_of, with_axes, with_part
from seqlm.engine.runtime.lowering.graph import lowers
from seqlm.engine.runtime.program import MINUS_ONE, ZERO, Shape, Value, scalar

_CONV, _POOL = "aesara.tensor.nnet.abstract_conv.", "aesara.tensor.signal.pool."

Margins = Sequence[tuple[Value, Value]]
"""For each of the last axes, the padding before it and after it."""


def _padded_shape(shape: Shape, margins: Margins) -> Shape:
    pairs = zip(shape[-len(margins) :], margins, strict=True)
    return (*shape[: -len(margins)], *(apply("add", n, apply("add", *m)) for n, m in pairs))


def _inside(shape: Shape, margins: Margins) -> list[slice]:
    pairs = zip(shape[-len(margins) :], margins, strict=True)
    inner = [ALL if m == (ZERO, ZERO) else slice(m[0], apply("add", m[0], n)) for n, m in pairs]
    return [ALL] * (len(shape) - len(margins)) + inner


def _padded(x: Value, margins: Margins, fill: float = 0) -> Value:
    if (shape := _padded_shape(x.shape, margins)) == x.shape:
        return x
    return with_part(broadcast(scalar(fill, x.dtype), *shape), _inside(x.shape, margins), x)


def _border(op: Any, window: Sequence[Value]) -> Margins:
    if op.border_mode in ("full", "half"):
        pairs = zip(window, op.filter_dilation, strict=True)
        reaches = [apply("multiply", apply("subtract", n, 1), step) for n, step in pairs]
        if op.border_mode == "half":
            reaches = [apply("floor_divide", apply("add", reach, 1), 2) for reach in reaches]
        return [(reach, reach) for reach in reaches]
    widths = [0] * op.convdim if op.border_mode == "valid" else op.border_mode
    return [(scalar(a), scalar(b)) for a, b in (np.broadcast_to(width, 2) for width in widths)]


def _flipped(op: Any, filters: Value) -> Value:
    backwards = [slice(None, None, MINUS_ONE)] * op.convdim
    return part(filters, [ALL, ALL, *backwards]) if op.filter_flip else filters


@lowers(*(_CONV + f"AbstractConv{end}" for end in ("", "_gradWeights", "_gradInputs")))
def _convolve(node: Apply, first: Value, second: Value, *space: Value) -> Value | None:
    op, dtype = node.op, node.out.dtype
    if op.unshared or dtype not in ("float32", "float64"):
        return None
    first, second = cast(first, dtype=dtype), cast(second, dtype=dtype)
    strides, dilation = (tuple(map(int, steps)) for steps in (op.subsample, op.filter_dilation))
    options: dict[str, Any] = {"strides": strides, "dilation": dilation, "groups": op.num_groups}
    if not space:
        images = _padded(first, _border(op, second.shape[2:]))
        return arrays.correlate(images, _flipped(op, second), **options)
    lengths = scalars_of(space[0], op.convdim)
    if "gradWeights" in type(op).__name__:
        shape = second.shape[1], apply("floor_divide", first.shape[1], op.num_groups), *lengths
        images = _padded(first, _border(op, lengths))
        return _flipped(op, arrays.correlate_to_filters(images, second, *shape, **options))
    shape = second.shape[0], apply("multiply", first.shape[1], op.num_groups), *lengths
    margins, filters = _border(op, first.shape[2:]), _flipped(op, first)
    whole = arrays.correlate_to_images(filters, second, *_padded_shape(shape, margins), **options)
    return part(whole, _inside(shape, margins))


class _Pooling:
    def __init__(self, op: Any, x: Value, settings: Sequence[tuple[int, ...]]) -> None:
        window, strides, pads = settings
        self.op, self.x = op, x
        self.options: dict[str, Any] = {"window": window, "strides": strides}
        self.pads = [(scalar(pad), scalar(pad)) for pad in pads]
        # Without `ignore_border` there is no padding, and the last window may reach over the edge.
        over = map(self._overhang, x.shape[-op.ndim :], window, strides)
        self.over = [(ZERO, ZERO if op.ignore_border else length) for length in over]
        self.margins = self.pads if op.ignore_border else self.over
        self.padded = _padded(x, self.margins, -np.inf if op.mode == "max" else 0)

    @classmethod
    def of(cls, node: Apply, x: Value, settings: Sequence[Value]) -> "_Pooling | None":
        numbers = [tuple(item.number for item in items(vector) or ()) for vector in settings]
        is_known = all(len(some) == node.op.ndim and None not in some for some in numbers)
        if not is_known or x.dtype not in ("float32", "float64") or node.op.ndim > 3:
            return None
        return None if any(numbers[2]) and not node.op.ignore_border else cls(node.op, x, numbers)

    @staticmethod
    def _overhang(length: Value, window: int, stride: int) -> Value:
        room = apply("subtract", length, 1 + (window - stride) * (stride < window))
        last = apply("multiply", apply("maximum", apply("floor_divide", room, stride), 0), stride)
        return apply("maximum", apply("subtract", apply("add", last, window), length), 0)

    def mean(self, total: Value) -> Value:
        if self.op.mode == "sum":
            return total
        space = self.x.shape[-self.op.ndim :]
        counts_pads = self.op.mode == "average_inc_pad" and self.op.ignore_border
        ones = broadcast(
            scalar(1, total.dtype), *(_padded_shape(space, self.pads) if counts_pads else space)
        )
        ones = ones if counts_pads else _padded(ones, self.margins)
        counts = arrays.pool(ones, function="add", **self.options)
        return apply("divide", total, with_axes(counts, total.ndim - counts.ndim))

    def gradient(self, *given: Value) -> Value:
        whole = arrays.unpool(self.padded, *given, **self.options)
        return part(whole, _inside(self.x.shape, self.margins))


@lowers(_POOL + "Pool")
def _pool(node: Apply, x: Value, *settings: Value) -> Value | None:
    if not (pooling := _Pooling.of(node, x, settings)):
        return None
    if node.op.mode == "max":
        return arrays.pool(pooling.padded, function="maximum", **pooling.options)
    return pooling.mean(arrays.pool(pooling.padded, function="add", **pooling.options))


@lowers(_POOL + "MaxPoolGrad")
def _unpool_maxima(
    node: Apply, x: Value, most: Value, top: Value, *settings: Value
) -> Value | None:
    pooling = _Pooling.of(node, x, settings)
    return pooling.gradient(*(cast(y, dtype=x.dtype) for y in (top, most))) if pooling else None


@lowers(_POOL + "AveragePoolGrad")
def _unpool_sums(node: Apply, x: Value, top: Value, *settings: Value) -> Value | None:
    pooling = _Pooling.of(node, x, settings)
    return pooling.gradient(pooling.mean(cast(top, dtype=x.dtype))) if pooling else None
