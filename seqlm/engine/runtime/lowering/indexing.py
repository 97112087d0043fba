"""Rules for reading and writing parts of an array."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from aesara.graph import Apply, Variable
from aesara.tensor import basic, extra_ops, subtensor
from aesara.tensor.type_other import MakeSlice

from seqlm.engine.runtime.arithmetic import apply, broadcast, cast, check, product
from seqlm.engine.runtime.arrays import (
    ALL,
    Index,
    gather,
    iota,
    moved,
    nonzero,
    part,
    reshape,
    scatter,
    transpose,
    with_axes,
    with_part,
)
from seqlm.engine.runtime.lowering.graph import lowers
from seqlm.engine.runtime.program import OBJECT, Value, scalar


def _value(bound: Any) -> Value | None:
    if isinstance(bound, Value):
        return None if bound.dtype == OBJECT else cast(bound, dtype="int64")
    return None if bound is None else scalar(getattr(bound, "data", bound))


def _basic(index: Sequence[Any]) -> list[Any]:
    return [
        slice(*map(_value, (p.start, p.stop, p.step))) if isinstance(p, slice) else _value(p)
        for p in index
    ]


def _index_of(node: Apply, bounds: Sequence[Value]) -> Index:
    return _basic(subtensor.indices_from_subtensor(bounds, node.op.idx_list))


def _written(x: Value, y: Value, add: bool, write: Callable[[Value, Value], Value]) -> Value:
    """An increment of a wider kind is added before it is cut down to the target's dtype."""
    wide = np.result_type(x.dtype, y.dtype)
    dtype = wide.name if add and wide.kind != np.dtype(x.dtype).kind else x.dtype
    return write(cast(x, dtype=dtype), cast(y, dtype=dtype))


@lowers(subtensor.Subtensor)
def _slice(node: Apply, x: Value, *bounds: Value) -> Value:
    return part(x, _index_of(node, bounds))


@lowers(subtensor.IncSubtensor)
def _write_slice(node: Apply, x: Value, y: Value, *bounds: Value) -> Value:
    index, add = _index_of(node, bounds), not node.op.set_instead_of_inc
    return _written(x, y, add, lambda x, y: with_part(x, index, y, add))


@lowers(subtensor.AdvancedSubtensor1)
def _take_rows(node: Apply, x: Value, rows: Value) -> Value:
    return gather(x, cast(rows, dtype="int64"))


@lowers(subtensor.AdvancedIncSubtensor1)
def _write_rows(node: Apply, x: Value, y: Value, rows: Value) -> Value:
    add = not node.op.set_instead_of_inc
    return _written(x, y, add, lambda x, y: scatter(x, y, cast(rows, dtype="int64"), add=add))


def _positions(mask: Value) -> list[Value]:
    """For each axis, where the array is not zero."""
    flat = nonzero(reshape(cast(mask, dtype="bool"), product(mask.shape)))
    positions = []
    for length in reversed(mask.shape[1:]):
        length = apply("maximum", length, 1)
        positions.append(apply("remainder", flat, length))
        flat = apply("floor_divide", flat, length)
    return [flat, *reversed(positions)]


@lowers(basic.Nonzero)
def _nonzero(node: Apply, x: Value) -> list[Value]:
    return _positions(x)


class _Selection:
    """NumPy's advanced indexing, as a slice, a transposition and a gather."""

    def __init__(self, x: Value, variables: Sequence[Variable], values: Sequence[Value]) -> None:
        self.slices: list[Any] = []  # of the axes that `x` has
        self.axes: list[int | None] = []  # of `x` with its new axes
        indices: dict[int, Value] = {}
        for variable, value in zip(variables, values, strict=True):
            if value.dtype != OBJECT:
                for index in self._arrays(x, value):
                    indices[len(self.axes)] = index
                    self._add(ALL)
            elif variable.owner:
                self._add(*_basic([slice(*value.node.inputs)]))
            elif variable.data is None:
                self.axes.append(None)
            else:
                self._add(*_basic([variable.data]))
        while len(self.slices) < x.ndim:
            self._add(ALL)
        self.indexed = list(indices)
        self.ndim = max((index.ndim for index in indices.values()), default=0)
        self.indices = [with_axes(i, self.ndim - i.ndim) for i in indices.values()]
        others = [axis for place, axis in enumerate(self.axes) if place not in indices]
        self.order = (*(self.axes[place] for place in indices), *others)
        is_run = indices and self.indexed[-1] - self.indexed[0] == len(indices) - 1
        self.before = self.indexed[0] if is_run else 0  # axes of the result before the indices'

    def _add(self, part: Any) -> None:
        self.axes.append(len(self.slices))
        self.slices.append(part)

    def _arrays(self, x: Value, index: Value) -> list[Value]:
        if index.dtype != "bool":
            return [cast(index, dtype="int64")]
        pairs = zip(index.shape, x.shape[len(self.slices) :], strict=False)
        message = "the boolean index does not match the array's shape"
        fits = (apply("equal", *pair) for pair in pairs)
        return _positions(check(index, *fits, error=IndexError, message=message))

    def result_order(self, ndim: int) -> tuple[int, ...]:
        """For each axis of the result, which one of the gathered array it is."""
        rest = range(self.ndim, ndim)
        return (*rest[: self.before], *range(self.ndim), *rest[self.before :])


def _is_plain(variables: Sequence[Variable]) -> bool:
    """Whether the index has arrays, and otherwise only slices that are made on the spot."""

    def is_readable(x: Variable) -> bool:
        if hasattr(x.type, "dtype"):
            return bool(x.ndim or x.dtype != "bool")
        return isinstance(x.owner.op, MakeSlice) if x.owner else hasattr(x, "data")

    return all(map(is_readable, variables)) and any(hasattr(x.type, "dtype") for x in variables)


@lowers(subtensor.AdvancedSubtensor)
def _take(node: Apply, x: Value, *index: Value) -> Value | None:
    if not _is_plain(node.inputs[1:]):
        return None
    selection = _Selection(x, node.inputs[1:], index)
    found = gather(transpose(part(x, selection.slices), order=selection.order), *selection.indices)
    return transpose(found, order=selection.result_order(found.ndim))


@lowers(subtensor.AdvancedIncSubtensor)
def _write(node: Apply, x: Value, y: Value, *index: Value) -> Value | None:
    if not _is_plain(node.inputs[2:]):
        return None
    selection, add = _Selection(x, node.inputs[2:], index), not node.op.set_instead_of_inc
    ndim = selection.ndim + len(selection.order) - len(selection.indices)
    if y.ndim > ndim:
        return None
    order = selection.result_order(ndim)
    y = transpose(with_axes(y, ndim - y.ndim), order=tuple(map(order.index, range(ndim))))

    def write(x: Value, y: Value) -> Value:
        target = transpose(part(x, selection.slices), order=selection.order)
        if add and node.op.ignore_duplicates:
            y = apply("add", gather(target, *selection.indices), y)
        new = scatter(target, y, *selection.indices, add=add and not node.op.ignore_duplicates)
        new = transpose(new, order=tuple(map(selection.order.index, range(x.ndim))))
        is_whole = all(some == ALL for some in selection.slices)
        return new if is_whole else with_part(x, selection.slices, new)

    return _written(x, y, add, write)


@lowers(basic.ExtractDiag)
def _diagonal(node: Apply, x: Value) -> Value:
    first, second, offset = node.op.axis1 % x.ndim, node.op.axis2 % x.ndim, node.op.offset
    others = [axis for axis in range(x.ndim) if axis not in (first, second)]
    starts = [slice(scalar(max(sign * offset, 0)), None) for sign in (-1, 1)]
    corner = part(transpose(x, order=(first, second, *others)), starts)
    steps = iota(apply("minimum", *corner.shape[:2]))
    return moved(gather(corner, steps, steps), 0, -1)


@lowers(extra_ops.Repeat)
def _repeat(node: Apply, x: Value, count: Value) -> Value | None:
    if count.ndim:
        return None
    if (axis := node.op.axis) is None:
        x, axis = reshape(x, product(x.shape)), 0
    axis, count = axis % x.ndim, cast(count, dtype="int64")
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    spread = transpose(x, order=(*range(axis + 1), None, *range(axis + 1, x.ndim)))
    spread = broadcast(spread, *before, x.shape[axis], count, *after)
    return reshape(spread, *before, apply("multiply", x.shape[axis], count), *after)
