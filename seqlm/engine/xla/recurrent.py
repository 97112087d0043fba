"""Lowerings of the recurrent layer and of zoneout. JAX differentiates the loop itself."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from aesara.graph import Apply

from seqlm.engine.ops.recurrent import OPERANDS, Recurrent, RecurrentGradient, with_gradients
from seqlm.engine.ops.zoneout import Hold
from seqlm.engine.xla.tracing import lowers
from seqlm.engine.xla.values import Value, broadcast_to, conform, lengths, real_positions
from seqlm.kernels.activations import functions_for
from seqlm.kernels.cells import Inputs, Recurrence, masked
from seqlm.kernels.layer import DIFFERENTIABLE, Operands
from seqlm.kernels.portable import hold_step

# The axes of `Operands`: time, batch, inputs, gates, units and peepholes.
_AXES = "tbi ig g ug g pu bu bu tb *bi *bu bu tbu tbu"
_FUNCTIONS = functions_for(jnp, jax.nn.sigmoid)


def _real(x: Value, mask: Value | None) -> Any:
    """(time, batch, 1): false at the batch's own padding and at XLA's."""
    real = real_positions(x.axes[:2]) if mask is None else mask.filled() != 0
    return jnp.broadcast_to(real, lengths(x.axes[:2]))[:, :, None]


def _run(cell: Recurrence, given: Operands, recompute: bool) -> list[Any]:
    def products(x: Any, mask: Any, weights: Any, bias: Any) -> list[Any]:
        if mask is None or mask.ndim < 3:
            product = masked(x, mask) @ weights
        else:
            blocks = zip(mask, jnp.split(weights, cell.gates, axis=1), strict=True)
            product = jnp.concatenate([(x * own) @ block for own, block in blocks], axis=-1)
        return jnp.split(product if bias is None else product + bias, cell.gates, axis=-1)

    def recurrent(hidden: Any) -> list[Any]:
        return products(hidden, given.hidden_mask, given.step_weights, given.step_bias)

    def step(state: list[Any], now: Any) -> Any:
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


@lowers(Recurrent)
def _forward(node: Apply, *inputs: Any) -> list[Any]:
    op, values = node.op, Operands(*conform(_AXES, *inputs))
    x, hidden = values.x, values.hidden
    filled = Operands._make(None if value is None else value.filled() for value in values)
    masks = filled._replace(mask=_real(x, values.mask))[DIFFERENTIABLE:]
    arrays, pull_back = jax.vjp(
        lambda *floats: _run(op.cell, Operands._make(floats + masks), op.recompute),
        *filled[:DIFFERENTIABLE],
    )
    axes = [(*x.axes[:2], hidden.axes[1]), *[hidden.axes] * op.states]
    results = [Value(*pair) for pair in zip(arrays, axes, strict=True)]

    def tape(gradients: list[Value | None]) -> list[Value]:
        filled = [
            jnp.zeros_like(result.array) if g is None else broadcast_to(g, result.axes).filled()
            for g, result in zip(gradients, results, strict=True)
        ]
        found = pull_back(filled)
        return [values[place].with_array(found[place]) for place in with_gradients(node.inputs)]

    return [*results, tape]


@lowers(RecurrentGradient)
def _backward(node: Apply, *inputs: Any) -> list[Value]:
    tape: Callable[..., list[Value]]
    tape, *gradients = inputs[OPERANDS:]
    return tape(gradients)


@lowers(Hold)
def _hold(node: Apply, *inputs: Any) -> Value:
    x, changes, mask = conform("tbu tbu tb", *inputs)
    adjoint, sequences = node.op.adjoint, (x.filled(), changes.filled(), _real(x, mask))
    first = jnp.zeros(x.array.shape[1:], x.array.dtype)
    _, held = jax.lax.scan(partial(hold_step, jnp, adjoint), first, sequences, reverse=adjoint)
    return x.with_array(held)
