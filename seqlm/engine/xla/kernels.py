"""Rules for the Ops that are not lowered to primitives. Most have a kernel on the CPU."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from aesara.scalar import get_scalar_type
from aesara.tensor.elemwise import Elemwise
from aesara.tensor.extra_ops import SearchsortedOp

from seqlm.engine.ops.grouped import GroupedOuter, GroupedProduct
from seqlm.engine.ops.lookup import DistinctRows
from seqlm.engine.ops.recurrent import OPERANDS, Recurrent, RecurrentGradient
from seqlm.engine.ops.softmax import CrossEntropy, SoftmaxScores
from seqlm.engine.ops.zoneout import Hold
from seqlm.engine.streams import Draw
from seqlm.engine.xla.arithmetic import limits
from seqlm.engine.xla.padding import (
    UNIT,
    Array,
    Axis,
    Padded,
    broadcast,
    broadcast_to,
    checked_indices,
    common_axis,
    conform,
    lengths,
    real_positions,
    require,
)
from seqlm.engine.xla.tracing import op_rule
from seqlm.kernels.activations import functions_for
from seqlm.kernels.cells import Inputs, Recurrence, masked
from seqlm.kernels.layer import DIFFERENTIABLE, Operands
from seqlm.kernels.portable import hold_step

BLOCK_BYTES = 128 << 20

Arrays = list[jax.Array]
Step = Callable[..., tuple[Arrays, jax.Array]]
"""From some sums and a block of each array's rows to the new sums and a result for each row."""
Tape = Callable[[Sequence[Padded | None]], list[Padded]]
"""From the gradients of a recurrent layer's results to those of its operands."""

_NO_ID = jnp.iinfo("int64").max
# The axes of `Operands`: time, batch, inputs, gates, units and peepholes.
_AXES = "tbi ig g ug g pu bu bu tb *bi *bu bu tbu tbu"
_FUNCTIONS = functions_for(jnp, jax.nn.sigmoid)


def _real(x: Padded, mask: Padded | None) -> jax.Array:
    """(time, batch, 1): false at the batch's own padding and at XLA's."""
    real = real_positions(x.axes[:2]) if mask is None else mask.filled() != 0
    return jnp.broadcast_to(real, lengths(x.axes[:2]))[:, :, None]


def _run(cell: Recurrence, given: Operands, recompute: bool) -> Arrays:
    def products(x: Array, mask: Array | None, weights: Array, bias: Array | None) -> Arrays:
        if mask is None or mask.ndim < 3:
            product = masked(x, mask) @ weights
        else:
            blocks = zip(mask, jnp.split(weights, cell.gates, axis=1), strict=True)
            product = jnp.concatenate([(x * own) @ block for own, block in blocks], axis=-1)
        return jnp.split(product if bias is None else product + bias, cell.gates, axis=-1)

    def recurrent(hidden: Array) -> Arrays:
        return products(hidden, given.hidden_mask, given.step_weights, given.step_bias)

    def step(
        state: Arrays, now: tuple[Arrays, Array, Sequence[Array | None]]
    ) -> tuple[Arrays, Array]:
        direct, real, changes = now
        inputs = Inputs(direct, recurrent, state, given.memory_mask, given.peepholes)
        new = cell.step(inputs, _FUNCTIONS).state
        changed = [real if some is None else real & (some != 0) for some in changes]
        return [*map(jnp.where, changed, new, state)], jnp.where(real, new[0], 0)

    x = jnp.where(given.mask, given.x, 0)
    direct = products(x, given.input_mask, given.input_weights, given.bias)
    first, changes = [given.hidden, given.memory][: len(cell.states)], given[-2:]
    body = jax.checkpoint(step) if recompute else step
    final, outputs = jax.lax.scan(body, first, (direct, given.mask, changes))
    return [outputs, *final]


@op_rule(Recurrent)
def _recurrent(op: Recurrent, *inputs: Padded | None) -> list[Padded | Tape]:
    """JAX differentiates the loop itself."""
    values = Operands(*conform(_AXES, *inputs))
    x, hidden = values.x, values.hidden
    filled = Operands._make(None if value is None else value.filled() for value in values)
    masks = filled._replace(mask=_real(x, values.mask))[DIFFERENTIABLE:]
    arrays, pull_back = jax.vjp(
        lambda *floats: _run(op.cell, Operands._make(floats + masks), op.recompute),
        *filled[:DIFFERENTIABLE],
    )
    axes = [(*x.axes[:2], hidden.axes[1]), *[hidden.axes] * op.states]
    results = [Padded(*pair) for pair in zip(arrays, axes, strict=True)]

    def tape(gradients: Sequence[Padded | None]) -> list[Padded]:
        filled = [
            jnp.zeros_like(result.array) if g is None else broadcast_to(g, result.axes).filled()
            for g, result in zip(gradients, results, strict=True)
        ]
        found = pull_back(filled)
        return [
            values[place].with_array(found[place])
            for place in range(DIFFERENTIABLE)
            if values[place]
        ]

    return [*results, tape]


@op_rule(RecurrentGradient)
def _recurrent_gradient(op: RecurrentGradient, *inputs: Any) -> list[Padded]:
    tape, *gradients = inputs[OPERANDS:]
    return tape(gradients)


@op_rule(Hold)
def _hold(op: Hold, *inputs: Padded | None) -> Padded:
    x, changes, mask = conform("tbu tbu tb", *inputs)
    adjoint, sequences = op.adjoint, (x.filled(), changes.filled(), _real(x, mask))
    first = jnp.zeros(x.array.shape[1:], x.array.dtype)
    _, held = jax.lax.scan(partial(hold_step, jnp, adjoint), first, sequences, reverse=adjoint)
    return x.with_array(held)


def _by_blocks(
    step: Step,
    sums: Arrays,
    arrays: Sequence[Array],
    row_bytes: int,
) -> tuple[Arrays, jax.Array]:
    """Work through the rows in blocks, to bound the memory. Zeros fill the last block."""
    count = len(arrays[0])
    blocks = -(-count * row_bytes // BLOCK_BYTES)
    if blocks <= 1:
        return step(sums, *arrays)
    size = -(-count // blocks)

    def in_blocks(array: Array) -> Array:
        widths = [(0, blocks * size - count)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, widths).reshape(blocks, size, *array.shape[1:])

    sums, results = jax.lax.scan(lambda s, rows: step(s, *rows), sums, [*map(in_blocks, arrays)])
    return sums, results.reshape(blocks * size, *results.shape[2:])[:count]


class _Softmax:
    """A softmax layer's inputs as rows. Those that are padding or masked out hold zeros."""

    def __init__(self, *inputs: Padded | None) -> None:
        self.x, self.weights, self.bias, targets, mask = conform("*i io o * *", *inputs)
        self.axes = self.x.axes[:-1]
        row_weights = real_positions(self.axes) if mask is None else mask.filled()
        self.row_weights = jnp.broadcast_to(row_weights, lengths(self.axes)).ravel()
        self.real = self.row_weights != 0
        self.rows = jnp.where(self.real[:, None], self.x.filled().reshape(len(self.real), -1), 0)
        self.targets = jnp.where(self.real, 0 if targets is None else targets.array.ravel(), 0)
        require((self.targets >= 0) & (self.targets < self.bias.axes[0].size))

    def logits(self, rows: Array) -> jax.Array:
        return rows @ self.weights.filled() + self.bias.filled(-jnp.inf)

    def by_blocks(self, step: Step, sums: Arrays) -> tuple[Arrays, jax.Array]:
        """The step is given the rows, their targets and their weights."""
        arrays = self.rows, self.targets, self.row_weights
        return _by_blocks(step, sums, arrays, self.bias.array.nbytes)


def _picked(logprobs: Array, targets: Array) -> jax.Array:
    return jnp.take_along_axis(logprobs, targets[:, None], 1, mode="clip")[:, 0]


@op_rule(SoftmaxScores)
def _scores(op: SoftmaxScores, *inputs: Padded | None) -> Padded:
    problem = _Softmax(*inputs)

    def step(_: Arrays, rows: Array, targets: Array, __: Array) -> tuple[Arrays, jax.Array]:
        logits = problem.logits(rows)
        if inputs[3] is None:
            return [], jax.nn.logsumexp(logits, 1)
        return [], _picked(jax.nn.log_softmax(logits), targets)

    scores = jnp.where(problem.real, problem.by_blocks(step, [])[1], 0)
    return Padded(scores.reshape(lengths(problem.axes)), problem.axes)


@op_rule(CrossEntropy)
def _cross_entropy(op: CrossEntropy, *inputs: Padded | None) -> list[Padded]:
    problem = _Softmax(*inputs)
    x, weights, bias = problem.x, problem.weights, problem.bias

    def step(
        sums: Arrays, rows: Array, targets: Array, row_weights: Array
    ) -> tuple[Arrays, jax.Array]:
        logprobs = jax.nn.log_softmax(problem.logits(rows))
        picked = _picked(logprobs, targets)
        loss = -jnp.where(row_weights != 0, picked * row_weights, 0).sum()
        is_target = targets[:, None] == jnp.arange(logprobs.shape[1])
        # With the targets picked first, XLA can write the gradient over the logits.
        errors = jnp.where(is_target, jnp.expm1(picked)[:, None], jnp.exp(logprobs))
        d_logits = errors * row_weights[:, None]
        found = loss, rows.T @ d_logits, d_logits.sum(0)
        return [*map(jnp.add, sums, found)], d_logits @ weights.filled().T

    zeros = [jnp.zeros((), x.array.dtype), *(jnp.zeros_like(v.array) for v in (weights, bias))]
    (loss, d_weights, d_bias), d_rows = problem.by_blocks(step, zeros)
    d_x = x.with_array(d_rows.reshape(x.array.shape))
    return [Padded(loss, ()), d_x, weights.with_array(d_weights), bias.with_array(d_bias)]


@op_rule(GroupedProduct)
def _grouped_product(op: GroupedProduct, x: Padded, weights: Padded, groups: Padded) -> Padded:
    x, weights, groups = conform("ni gio n", x, weights, groups)
    matrices = weights.filled(0, [1])

    def step(_: Arrays, rows: Array, chosen: Array) -> tuple[Arrays, jax.Array]:
        return [], jnp.einsum("ni,nio->no", rows, jnp.take(matrices, chosen, 0, mode="clip"))

    arrays = x.filled(), checked_indices(groups, weights.axes[0], wraps=False)
    _, product = _by_blocks(step, [], arrays, matrices.nbytes // len(matrices))
    return Padded(product, (x.axes[0], weights.axes[2]))


@op_rule(GroupedOuter)
def _grouped_outer(
    op: GroupedOuter, count: Padded, left: Padded, right: Padded, groups: Padded
) -> Padded:
    left, right, groups = conform("ni no n", left, right, groups)
    axes = count.as_axis(), left.axes[1], right.axes[1]
    zeros = jnp.zeros(lengths(axes), left.array.dtype)

    def step(
        sums: Arrays, rows: Array, others: Array, chosen: jax.Array
    ) -> tuple[Arrays, jax.Array]:
        return [sums[0].at[chosen].add(rows[:, :, None] * others[:, None], mode="drop")], chosen

    arrays = left.array, right.array, checked_indices(groups, axes[0], wraps=False)
    (sums,), _ = _by_blocks(step, [zeros], arrays, zeros.nbytes // len(zeros))
    return Padded(sums, axes)


@op_rule(DistinctRows)
def _distinct_rows(op: DistinctRows, *inputs: Padded) -> list[Padded]:
    pairs = [conform("* *o", *pair) for pair in zip(inputs[::2], inputs[1::2], strict=True)]
    ids = jnp.concatenate([some.filled(_NO_ID).ravel() for some, _ in pairs])
    width = common_axis(values.axes[-1] for _, values in pairs)
    rows = [v.resized([*v.axes[:-1], width]).array.reshape(-1, width.length) for _, v in pairs]
    distinct, places = jnp.unique(ids, return_inverse=True, size=len(ids), fill_value=_NO_ID)
    axis = Axis(len(ids), jnp.sum(distinct != _NO_ID))
    sums = jax.ops.segment_sum(jnp.concatenate(rows), places, len(ids))
    return [Padded(distinct, (axis,)), Padded(sums, (axis, width))]


@op_rule(Draw)
def _draw(op: Draw, key: Padded, batch: Padded, positions: Padded) -> Padded:
    rows = batch.as_axis()
    _, axes = broadcast(Padded(np.zeros((rows.length, 1)), (rows, UNIT)), positions)
    count = 1 if rows.length == 1 else axes[-2].length
    drawn = op.compute(jnp.asarray(key.array), count, broadcast_to(positions, axes).array, jnp)
    return Padded(drawn, axes)


@op_rule(SearchsortedOp)
def _search(op: SearchsortedOp, ordered: Padded, wanted: Padded, *order: Padded) -> Padded:
    if order:
        raise NotImplementedError("its array must be sorted already")
    dtype = np.result_type(ordered.array.dtype, wanted.array.dtype)
    array = ordered.filled(limits(ordered)[1]).astype(dtype)
    places = jnp.searchsorted(array, wanted.array.astype(dtype), op.side)
    return wanted.with_array(jnp.minimum(places, ordered.axes[0].size))


@op_rule(Elemwise)
def _rare_function(op: Elemwise, *operands: Padded) -> Padded:
    """One that is no primitive, such as `erfinv`. JAX has most under NumPy's or SciPy's name."""
    home, _, name = (getattr(op.scalar_op, "nfunc_spec", None) or [""])[0].rpartition(".")
    if not (function := getattr(jax.scipy.special if home else jnp, name, None)):
        raise NotImplementedError("JAX has no such function")
    dtype = op.scalar_op.output_types([get_scalar_type(x.array.dtype.name) for x in operands])[
        0
    ].dtype
    arrays, axes = broadcast(*operands)
    return Padded(function(*(jnp.asarray(x, np.result_type(x.dtype, dtype)) for x in arrays)), axes)
