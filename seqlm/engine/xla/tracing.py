"""Evaluate a graph on `Value`s, through the lowering that each Op has registered."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import aesara.scalar as aes
import aesara.tensor as at
import numpy as np
from aesara.graph import Apply, Constant, Variable
from aesara.tensor.basic import Join, MakeVector, ScalarFromTensor, TensorFromScalar
from aesara.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from aesara.tensor.subtensor import Subtensor

from seqlm.engine.xla.values import Value, require

Lowering = Callable[..., Any]
"""Called as `(node, *inputs)`. Gives a `Value`, or a list with one for each output."""

_lowerings: dict[type, Lowering] = {}

# What graphs work out shapes with. NumPy follows these along, on short arrays.
_ARITHMETIC = (
    *(Elemwise, aes.ScalarOp, DimShuffle, CAReduce),
    *(Subtensor, Join, MakeVector, ScalarFromTensor, TensorFromScalar),
)
_SHORT = 32


class LoweringError(Exception):
    """`node` cannot be traced on the values that it was given."""

    def __init__(self, node: Apply) -> None:
        super().__init__(str(node.op))
        self.node = node


def lowers(*kinds: type) -> Callable[[Lowering], Lowering]:
    """Register a function as the lowering of some classes of Op."""

    def register(lowering: Lowering) -> Lowering:
        _lowerings.update(dict.fromkeys(kinds, lowering))
        return lowering

    return register


def is_array(variable: Variable) -> bool:
    return isinstance(variable.type, at.TensorType | aes.ScalarType)


def _count_unless_reporting(node: Apply, count: Value, *squares: Value) -> Value:
    """A call that has something to report is repeated on the CPU."""
    require(sum(square.array for square in squares) < np.inf)
    return count.with_array(count.array + 1)


def lowering_of(node: Apply) -> Lowering | None:
    if getattr(node.op, "reports_non_finite", False):
        return _count_unless_reporting
    for kind in type(node.op).__mro__:
        if kind in _lowerings:
            return _lowerings[kind]
    # Whoever has given an Op of their own to `jax_funcify` has imported this.
    dispatch = sys.modules.get("aesara.link.jax.dispatch")
    if dispatch is None or not all(map(is_array, [*node.inputs, *node.outputs])):
        return None
    funcify = dispatch.jax_funcify
    if funcify.dispatch(type(node.op)) is funcify.dispatch(object):
        return None

    def lower_unpadded(node: Apply, *inputs: Value) -> list[Value]:
        if any(value.is_padded for value in inputs):
            raise NotImplementedError("its lowering knows nothing of padding")
        results = funcify(node.op, node=node)(*(value.array for value in inputs))
        return [*map(Value.whole, results if len(node.outputs) > 1 else [results])]

    return lower_unpadded


def nodes_between(inputs: Iterable[Variable], outputs: Iterable[Variable]) -> list[Apply]:
    """In order. Aesara's `io_toposort` runs past inputs that are only some of a node's outputs."""
    ready, pending, order = set(inputs), list(outputs), []
    while pending:
        node = pending[-1].owner
        if node is None or pending[-1] in ready:
            pending.pop()
        elif waiting := [v for v in node.inputs if v.owner and v not in ready]:
            pending += waiting
        else:
            ready.update(node.outputs)
            order.append(node)
    return order


def trace(inputs: Sequence[Variable], outputs: Sequence[Variable], given: Iterable[Any]) -> Any:
    """The values of `outputs`, from those of `inputs`."""
    values = dict(zip(inputs, given, strict=True))

    def value_of(variable: Variable) -> Any:
        if isinstance(variable, Constant) and variable not in values:
            data = variable.data
            return Value.whole(np.asarray(data, variable.dtype)) if is_array(variable) else data
        return values[variable]

    for node in nodes_between(inputs, outputs):
        try:
            results = _lower(node, [*map(value_of, node.inputs)])
        except Exception as error:
            raise LoweringError(node) from error
        values.update(zip(node.outputs, results, strict=True))
    return [*map(value_of, outputs)]


def _lower(node: Apply, inputs: list[Any]) -> list[Any]:
    bounds = _bounds(node, inputs)
    if bounds and all(value.is_known for value in inputs):
        return [*map(Value.whole, bounds)]
    lowering = lowering_of(node)
    if lowering is None:
        raise NotImplementedError(f"{node.op} has no lowering")
    results = lowering(node, *inputs)
    results = results if isinstance(results, list) else [results]
    for index, (variable, result) in enumerate(zip(node.outputs, results, strict=True)):
        if is_array(variable) and result.array.dtype != variable.dtype:
            result = result.with_array(result.array.astype(variable.dtype))
        if bounds and not result.is_known and not result.is_padded:
            result = replace(result, bound=bounds[index])
        results[index] = result
    return results


def _bounds(node: Apply, inputs: list[Any]) -> list[np.ndarray] | None:
    if not isinstance(node.op, _ARITHMETIC):
        return None
    if any(value.bound is None or value.bound.size > _SHORT for value in inputs):
        return None
    storage = {v: [value.bound] for v, value in zip(node.inputs, inputs, strict=True)}
    storage |= {variable: [None] for variable in node.outputs}
    done = {variable: [False] for variable in storage}
    with np.errstate(all="ignore"):
        node.op.make_thunk(node, storage, done, [], impl="py")()
    return [np.array(storage[variable][0], variable.dtype) for variable in node.outputs]
