"""Lowerings of the products, the lookups and the optimizer's updates."""

from typing import Any

import jax.numpy as jnp
from aesara.graph import Apply

from seqlm.engine.ops.affine import Affine, SummedOuter
from seqlm.engine.ops.lookup import DistinctRows, Lookup, Scatter
from seqlm.engine.xla.tracing import lowers
from seqlm.engine.xla.values import Axis, Value, checked_indices, common_axis, conform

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
