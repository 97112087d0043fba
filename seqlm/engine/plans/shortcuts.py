"""Large products, sums, softmaxes and copies outside loops, on the kernels' threads.

Their results come from the pool of buffers. A shortcut takes the Op, an input that it may overwrite
(or None), and the inputs. It gives None for what is small, or has a fault for the Op to report.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from aesara.graph import Apply, FunctionGraph
from aesara.tensor import basic, special, subtensor
from aesara.tensor.math import Dot, Sum
from aesara.tensor.shape import Reshape

from seqlm.kernels import buffers, plans
from seqlm.kernels.arrays import packed

Array = np.ndarray
Results = list[Any] | None

_SLOW_COST = 16  # of an element in a softmax or in `np.add.at`, in additions


def _results(array: Array | None) -> Results:
    return None if array is None else [array]


def _dot(_: Dot, spare: Array | None, x: Array, y: Array) -> Results:
    return _results(plans.product(x, y)) if x.ndim == y.ndim == 2 else None


def _sum(op: Sum, spare: Array | None, x: Array) -> Results:
    if op.dtype != x.dtype or not x.ndim:
        return None
    return _results(plans.total(x, range(x.ndim) if op.axis is None else op.axis))


def _is_large(x: Array, cost: int = 1) -> bool:
    fits = 0 < x.ndim <= plans.AXES and x.size > 0 and x.flags.aligned
    return fits and plans.is_worth_a_call(cost * x.size, x.dtype)


def _room_for(x: Array, spare: Array | None) -> Array:
    fits = spare is not None and (spare.shape, spare.dtype) == (x.shape, x.dtype)
    return spare if spare is not None and fits else buffers.empty(x.shape, x.dtype)


def _copy(x: Array) -> Array:
    return plans.apply("copy", x, out=buffers.empty(x.shape, x.dtype))


def _alloc_empty(op: basic.AllocEmpty, spare: Array | None, *sizes: Array) -> Results:
    shape = tuple(map(int, sizes))
    return [buffers.empty(shape, op.dtype)] if min(shape, default=0) > 0 else None


def _reshape(op: Reshape, spare: Array | None, x: Array, shape: Array) -> Results:
    """For three axes or more that are out of order. Most others have a view of the new shape."""
    if x.flags.c_contiguous or x.ndim < 3 or len(shape) != op.ndim or not _is_large(x):
        return None
    if x.strides[0] == x.itemsize and shape.tolist() in ([len(x), -1], [len(x), x[0].size]):
        return [_copy(np.moveaxis(x, 0, -1)).reshape(-1, len(x)).T]  # for a weight's gradient
    return [_copy(x).reshape(shape)] if x.strides[-1] == x.itemsize else None


def is_only_written_on(fgraph: FunctionGraph, node: Apply) -> bool:
    """Whether this fills an array only for slices to be written, as the gradient of one does."""
    if type(node.op) is not basic.Alloc:
        return False
    users = fgraph.clients[node.out]
    return all(type(getattr(n, "op", None)) is subtensor.IncSubtensor and i == 0 for n, i in users)


def repeated(_: basic.Alloc, spare: Array | None, value: Array, *sizes: Array) -> Results:
    """A view that takes no memory, and that only `_write` ever sees."""
    shape = tuple(map(int, sizes))
    if value.size != 1 or math.prod(shape) < plans.LEAST_WORK or min(shape, default=0) <= 0:
        return None
    view = np.broadcast_to(value.copy(), shape)
    return [view] if _is_large(view) else None


def _alloc(op: basic.Alloc, spare: Array | None, *inputs: Array) -> Results:
    views = repeated(op, spare, *inputs)
    return views and [_copy(views[0])]


def _write(
    op: subtensor.IncSubtensor, spare: Array | None, x: Array, y: Array, *at: Any
) -> Results:
    if not _is_large(x):
        return None
    index = (*subtensor.indices_from_subtensor([*map(int, at)], op.idx_list), ...)
    part, is_ours = x[index], (op.inplace or spare is x) and x.flags.writeable
    replaces = op.set_instead_of_inc or not (any(x.strides) or x.flat[0])
    fits = (part.shape, x.dtype) == (y.shape, y.dtype) and y.size > 0 and y.flags.aligned
    if not fits or np.may_share_memory(x, y):
        out = x if is_ours else _copy(x)
        out[index] = y if op.set_instead_of_inc else part + y
        return [out]
    is_whole = y.size == x.size
    if replaces and spare is y and y.shape == x.shape and y[index].strides == y.strides:
        return [y]
    out = x if is_ours else _room_for(x, None) if is_whole else _copy(x)
    plans.apply(*(("copy", y) if replaces else ("add", part, y)), out=out[index])
    return [out]


def _add_rows(
    op: subtensor.AdvancedIncSubtensor1, spare: Array | None, x: Array, rows: Array, ids: Array
) -> Results:
    fits = (rows.shape, rows.dtype) == ((len(ids), *x.shape[1:]), x.dtype) and x.flags.c_contiguous
    if op.set_instead_of_inc or not (fits and rows.size and _is_large(x, _SLOW_COST)):
        return None
    if not -len(x) <= int(ids.min()) <= int(ids.max()) < len(x):
        return None
    out = x if (op.inplace and x.flags.writeable) or spare is x else _copy(x)
    places = ids.astype("int64") % len(x)
    plans.add_rows(packed(rows).reshape(len(ids), -1), places, out.reshape(len(x), -1))
    return [out]


def _is_over_large_rows(op: Any, x: Array) -> bool:
    return op.axis in (-1, x.ndim - 1) and _is_large(x, _SLOW_COST)


def _softmax(op: special.Softmax, spare: Array | None, x: Array) -> Results:
    if not _is_over_large_rows(op, x):
        return None
    plans.softmax(packed(x), out := _room_for(x, spare))
    return [out]


def _log_softmax(op: special.LogSoftmax, spare: Array | None, x: Array) -> Results:
    if not _is_over_large_rows(op, x):
        return None
    normalizers = plans.softmax(packed(x), out := _room_for(x, None))
    maxima, logarithms = (column.reshape(*x.shape[:-1], 1) for column in normalizers)
    plans.apply("subtract", x, maxima, out=out)
    return [plans.apply("subtract", out, logarithms, out=out)]


def _softmax_gradient(op: special.SoftmaxGrad, spare: Array | None, d: Array, p: Array) -> Results:
    if (d.shape, d.dtype) != (p.shape, p.dtype) or not _is_over_large_rows(op, p):
        return None
    out = _room_for(p, spare)
    gradient, probabilities, rows = (packed(a).reshape(-1, p.shape[-1]) for a in (d, p, out))
    plans.run_once("softmax gradient", [gradient, probabilities], [rows])
    return [out]


def _logits(spare: Array | None, x: Array, bias: Array) -> Array | None:
    if (bias.shape, bias.dtype) != (x.shape[1:], x.dtype) or not _is_large(x, _SLOW_COST):
        return None
    return plans.apply("add", x, packed(bias), out=_room_for(x, spare))


def _softmax_with_bias(_: Any, spare: Array | None, x: Array, bias: Array) -> Results:
    if (logits := _logits(spare, x, bias)) is not None:
        plans.softmax(logits, logits)
    return _results(logits)


def _are_classes(targets: Array, x: Array) -> bool:
    fits = targets.shape == x.shape[:1] and targets.size > 0
    return fits and 0 <= targets.min() <= targets.max() < x.shape[1]


def _cross_entropy(_: Any, spare: Array | None, x: Array, bias: Array, targets: Array) -> Results:
    if not _are_classes(targets, x) or (logits := _logits(spare, x, bias)) is None:
        return None
    picked, best = logits[np.arange(len(x)), targets], logits.argmax(1).astype(targets.dtype)
    maxima, logarithms = plans.softmax(logits, logits)
    return [maxima - picked + logarithms, logits, best]


def _cross_entropy_gradient(
    _: Any, spare: Array | None, d: Array, p: Array, targets: Array
) -> Results:
    fits = d.dtype == p.dtype and d.size in (1, len(p)) and _are_classes(targets, p)
    if not (fits and _is_large(p, _SLOW_COST)):
        return None
    out = plans.apply("multiply", p, packed(d).reshape(-1, 1), out=_room_for(p, spare))
    out[np.arange(len(p)), targets] -= d
    return [out]


SHORTCUTS: dict[type | str, Callable[..., Results]] = {
    Dot: _dot,
    Sum: _sum,
    basic.Alloc: _alloc,
    basic.AllocEmpty: _alloc_empty,
    Reshape: _reshape,
    subtensor.IncSubtensor: _write,
    subtensor.AdvancedIncSubtensor1: _add_rows,
    special.Softmax: _softmax,
    special.LogSoftmax: _log_softmax,
    special.SoftmaxGrad: _softmax_gradient,
    "aesara.tensor.nnet.basic.SoftmaxWithBias": _softmax_with_bias,
    "aesara.tensor.nnet.basic.CrossentropySoftmaxArgmax1HotWithBias": _cross_entropy,
    "aesara.tensor.nnet.basic.CrossentropySoftmax1HotWithBiasDx": _cross_entropy_gradient,
}
