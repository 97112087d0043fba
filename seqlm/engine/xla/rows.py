"""Lowerings of the products, the lookups and the optimizer's updates."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from aesara.graph import Apply

from seqlm.engine.ops.affine import Affine, SummedOuter
from seqlm.engine.ops.lookup import AddRows, DistinctRows, Lookup, Scatter
from seqlm.engine.ops.penalty import SquaredNorm
from seqlm.engine.ops.update import SumOfSquares, Update
from seqlm.engine.xla.tracing import lowers
from seqlm.engine.xla.values import Axis, Value, checked_indices, common_axis, conform
from seqlm.kernels.portable import evaluate

_NO_ID = jnp.iinfo("int64").max


@lowers(Affine)
def _affine(node: Apply, x: Value, weights: Value, bias: Value | None) -> Value:
    x, weights, bias = conform("*i io o", x, weights, bias)
    product = x.filled(0, [-1]) @ weights.filled(0, [0])
    return Value(product if bias is None else product + bias.array, (*x.axes[:-1], weights.axes[1]))


@lowers(SummedOuter)
def _summed_outer(node: Apply, left: Value, right: Value) -> Value:
    left, right = conform("*i *o", left, right)
    leading = list(range(len(left.axes) - 1))
    product = jnp.tensordot(left.filled(), right.filled(), (leading, leading))
    return Value(product, (left.axes[-1], right.axes[-1]))


@lowers(Lookup)
def _lookup(node: Apply, table: Value, ids: Value) -> Value:
    rows = checked_indices(ids, table.axes[0], negative=False)
    return Value(jnp.take(table.array, rows, axis=0, mode="clip"), (*ids.axes, table.axes[1]))


def _add_rows(axis: Axis, places: Any, values: Value) -> Value:
    table = jnp.zeros((axis.length, values.axes[-1].length), values.array.dtype)
    return Value(table.at[places].add(values.array, mode="drop"), (axis, values.axes[-1]))


@lowers(Scatter)
def _scatter(node: Apply, count: Value, ids: Value, values: Value) -> Value:
    ids, values = conform("* *o", ids, values)
    axis = count.as_axis()
    return _add_rows(axis, checked_indices(ids, axis, negative=False), values)


@lowers(AddRows)
def _add_to_table(node: Apply, table: Value, ids: Value, values: Value) -> Value:
    table, ids, values = conform("no * *o", table, ids, values)
    rows = checked_indices(ids, table.axes[0], negative=False)
    return table.with_array(jnp.asarray(table.array).at[rows].add(values.array, mode="drop"))


@lowers(DistinctRows)
def _distinct_rows(node: Apply, *inputs: Value) -> list[Value]:
    pairs = [conform("* *o", *pair) for pair in zip(inputs[::2], inputs[1::2], strict=True)]
    ids = jnp.concatenate([some.filled(_NO_ID).ravel() for some, _ in pairs])
    width = common_axis(values.axes[-1] for _, values in pairs)
    rows = [v.resized([*v.axes[:-1], width]).array.reshape(-1, width.length) for _, v in pairs]
    distinct, places = jnp.unique(ids, return_inverse=True, size=len(ids), fill_value=_NO_ID)
    axis = Axis(len(ids), jnp.sum(distinct != _NO_ID, dtype="int64"))
    values = Value(jnp.concatenate(rows), (Axis.fixed(len(ids)), width))
    return [Value(distinct, (axis,)), _add_rows(axis, places, values)]


def _run(
    node: Apply, values: Sequence[Value], rows: Value | None, scalars: Sequence[Value]
) -> tuple[Any, list[Any], list[Value]]:
    """The index of the rows, what the arrays after the gradient hold there, and the results."""
    gradient, *others = values
    if rows is None or not others:
        gradient, *others = conform(" ".join("*" * len(values)), *values)
        index, old = None, [other.array for other in others]
    else:
        rows, gradient, *others = conform("r ro" + " no" * len(others), rows, *values)
        index = checked_indices(rows, others[0].axes[0], negative=False)
        old = [jnp.take(other.array, index, axis=0, mode="clip") for other in others]
    dtype, program = gradient.array.dtype, node.op.program
    numbers = [jnp.asarray(scalar.array, dtype) for scalar in scalars]
    registers = evaluate(program.code, [gradient.array, *old, *numbers], jnp)
    results = (jnp.broadcast_to(registers[r], gradient.array.shape) for r in program.results)
    return index, old, [*map(gradient.with_array, results)]


@lowers(SumOfSquares)
def _sum_of_squares(node: Apply, *inputs: Any) -> Value:
    count = node.op.program.arrays
    *_, (result,) = _run(node, inputs[:count], inputs[count], inputs[count + 1 :])
    return Value(jnp.square(result.filled().astype("float64")).sum(), ())


@lowers(SquaredNorm)
def _squared_norm(node: Apply, x: Value) -> Value:
    return Value(jnp.square(x.filled()).sum(), ())


@lowers(Update)
def _update(node: Apply, *inputs: Any) -> list[Value]:
    count = node.op.program.arrays
    rows, enabled, *scalars = inputs[count:]
    index, old, new = _run(node, inputs[:count], rows, scalars)
    results = []
    for whole, before, after in zip(inputs[1:count], old, new, strict=True):
        chosen = after.with_array(jnp.where(enabled.array, after.array, before))
        if index is not None:
            changed = jnp.asarray(whole.array).at[index].set(chosen.array, mode="drop")
            chosen = whole.with_array(changed)
        results.append(chosen)
    return results
