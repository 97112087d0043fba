"""Lowerings of the products in which each group of rows has its own matrix."""

from typing import Any

import jax.numpy as jnp
from aesara.graph import Apply

from seqlm.engine.ops.grouped import GroupedOuter, GroupedProduct, StackedProduct
from seqlm.engine.xla.arithmetic import dot
from seqlm.engine.xla.blocks import by_blocks
from seqlm.engine.xla.tracing import lowers
from seqlm.engine.xla.values import Value, checked_indices, conform, lengths

lowers(StackedProduct)(dot)


@lowers(GroupedProduct)
def _product(node: Apply, x: Value, weights: Value, groups: Value) -> Value:
    x, weights, groups = conform("ni gio n", x, weights, groups)
    matrices = weights.filled(0, [1])

    def step(_: None, rows: Any, chosen: Any) -> Any:
        return None, jnp.einsum("ni,nio->no", rows, jnp.take(matrices, chosen, 0, mode="clip"))

    arrays = x.filled(), checked_indices(groups, weights.axes[0], negative=False)
    _, product = by_blocks(step, None, arrays, matrices.nbytes // len(matrices))
    return Value(product, (x.axes[0], weights.axes[2]))


@lowers(GroupedOuter)
def _outer(node: Apply, count: Value, left: Value, right: Value, groups: Value) -> Value:
    left, right, groups = conform("ni no n", left, right, groups)
    axes = count.as_axis(), left.axes[1], right.axes[1]
    zeros = jnp.zeros(lengths(axes), left.array.dtype)

    def step(sums: Any, rows: Any, others: Any, chosen: Any) -> Any:
        return sums.at[chosen].add(rows[:, :, None] * others[:, None], mode="drop"), chosen

    arrays = left.array, right.array, checked_indices(groups, axes[0], negative=False)
    return Value(by_blocks(step, zeros, arrays, zeros.nbytes // len(zeros))[0], axes)
