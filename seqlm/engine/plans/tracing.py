"""Trace a graph for inputs of known shapes. Shapes and constants are worked out on the way."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import aesara.scalar as aes
import numpy as np
from aesara.compile.ops import DeepCopyOp, ViewOp
from aesara.graph import Apply, Constant, FunctionGraph, Variable
from aesara.raise_op import CheckAndRaise
from aesara.tensor import basic, subtensor
from aesara.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from aesara.tensor.extra_ops import BroadcastTo
from aesara.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape, Unbroadcast

from seqlm.engine.direct import numpy_function, shuffling
from seqlm.engine.plans.ahead import rows_ahead
from seqlm.engine.plans.arithmetic import ARITHMETIC
from seqlm.engine.plans.spelling import spell
from seqlm.engine.plans.tables import entry_for
from seqlm.engine.plans.values import (
    Index,
    Traced,
    Unsupported,
    Value,
    as_value,
    broadcast,
    part_of,
    patched,
    reshaped,
    stored,
)

# With known inputs, these are computed once for all steps. Another Op may print, or count calls.
_ON_SHAPES = (
    *(aes.ScalarOp, Elemwise, CAReduce, DimShuffle, CheckAndRaise, Reshape, subtensor.Subtensor),
    *(basic.MakeVector, basic.ARange, basic.Join, basic.ScalarFromTensor, basic.TensorFromScalar),
)


def trace(fgraph: FunctionGraph, inputs: Sequence[Traced], real: str) -> list[Value]:
    """The graph's outputs. Shapes that do not fit raise `Unsupported`, or one of NumPy's errors."""
    found = dict(zip(fgraph.inputs, inputs, strict=True))

    def traced(variable: Variable) -> Traced:
        return variable.data if isinstance(variable, Constant) else found[variable]

    for node in fgraph.toposort():
        results = _apply(node, [*map(traced, node.inputs)], real)
        found.update(zip(node.outputs, results, strict=True))
    return [as_value(traced(output)) for output in fgraph.outputs]


def _apply(node: Apply, inputs: list[Traced], real: str) -> Sequence[Traced]:
    op = node.op
    if isinstance(op, _ON_SHAPES) and not any(isinstance(x, Value) for x in inputs):
        return _evaluate(node, inputs)
    if isinstance(op, Elemwise):
        return spell(op.scalar_op, node, [*map(as_value, inputs)], real)
    if rule := entry_for(op, _SHAPING):
        result = rule(op, *inputs)
        return result if isinstance(result, list) else [result]
    if (rule := entry_for(op, ARITHMETIC)) and node.out.dtype == real:
        return [rule(op, *inputs)]
    raise Unsupported


def _evaluate(node: Apply, inputs: list[Traced]) -> list[Traced]:
    if function := numpy_function(node):
        return [function(*inputs)]
    cells: dict[Variable, list[Any]] = {x: [None] for x in node.outputs}
    cells |= {x: [value] for x, value in zip(node.inputs, inputs, strict=True)}
    node.op.make_py_thunk(node, cells, {x: [False] for x in cells}, [])()
    return [cells[x][0] for x in node.outputs]


def _integers(*traced: Traced) -> tuple[int, ...]:
    """Those of known scalars and vectors."""
    known = [x for x in traced if not isinstance(x, Value)]
    if len(known) < len(traced):
        raise Unsupported
    return tuple(int(number) for x in known for number in np.ravel(x))


def _index(op: Any, bounds: Sequence[Traced]) -> Index:
    return (*subtensor.indices_from_subtensor(_integers(*bounds), op.idx_list), ...)


def _of_this_shape(_: SpecifyShape, x: Traced, *sizes: Traced | None) -> Traced:
    pairs = zip(as_value(x).shape, sizes, strict=True)
    if any(size is not None and _integers(size) != (own,) for own, size in pairs):
        raise Unsupported
    return x


def _checked(_: CheckAndRaise, x: Traced, *conditions: Traced) -> Traced:
    if any(isinstance(condition, Value) or not condition for condition in conditions):
        raise Unsupported
    return x


def _rows(_: Any, table: Traced, ids: Traced) -> Value:
    if (rows := rows_ahead(stored(table), ids)) is None:
        raise Unsupported
    return rows


def _part(op: subtensor.Subtensor, x: Traced, *bounds: Traced) -> Value:
    is_one_row = len(op.idx_list) == 1 and not isinstance(op.idx_list[0], slice)
    if is_one_row and any(isinstance(bound, Value) for bound in bounds):
        return _rows(op, x, *bounds)
    return part_of(x, _index(op, bounds))


def _written(op: subtensor.IncSubtensor, x: Traced, part: Traced, *bounds: Traced) -> Value:
    return patched(x, _index(op, bounds), part, adding=not op.set_instead_of_inc)


def _bands(axis: int, sizes: Sequence[int]) -> list[Index]:
    return [(*[slice(None)] * axis, slice(*ends)) for ends in pairwise([0, *accumulate(sizes)])]


def _joined(_: basic.Join, along: Traced, *parts: Traced) -> Value:
    (axis,), shapes = _integers(along), [as_value(part).shape for part in parts]
    whole: Value = broadcast(0.0, np.concatenate([np.empty(s, bool) for s in shapes], axis).shape)
    bands = _bands(axis % len(whole.shape), [shape[axis] for shape in shapes])
    for index, part in zip(bands, parts, strict=True):
        whole = patched(whole, index, part)
    return whole


def _split(op: basic.Split, x: Traced, along: Traced, splits: Traced) -> list[Value]:
    (axis,), sizes, shape = _integers(along), _integers(splits), as_value(x).shape
    if len(sizes) != op.len_splits or sum(sizes) != shape[axis] or min(sizes) < 0:
        raise Unsupported
    return [part_of(x, index) for index in _bands(axis % len(shape), sizes)]


_SHAPING: dict[type | str, Callable[..., Any]] = {
    **dict.fromkeys([DeepCopyOp, ViewOp, Unbroadcast, basic.ScalarFromTensor], lambda _, x: x),
    **dict.fromkeys([basic.Alloc, BroadcastTo], lambda _, x, *n: broadcast(x, _integers(*n))),
    basic.AllocEmpty: lambda _, *shape: broadcast(0.0, _integers(*shape)),
    Shape: lambda _, x: np.array(as_value(x).shape, "int64"),
    Shape_i: lambda op, x: np.array(as_value(x).shape[op.i], "int64"),
    SpecifyShape: _of_this_shape,
    CheckAndRaise: _checked,
    DimShuffle: lambda op, x: stored(x).seen_as(shuffling(op)),
    Reshape: lambda _, x, shape: reshaped(x, _integers(shape)),
    subtensor.Subtensor: _part,
    subtensor.AdvancedSubtensor1: _rows,
    subtensor.IncSubtensor: _written,
    basic.Join: _joined,
    basic.Split: _split,
}
