"""Lowerings of the recurrent layer. JAX differentiates the loop itself."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from aesara.graph import Apply

from seqlm.engine.ops.recurrent import Recurrent, RecurrentGradient
from seqlm.engine.xla.tracing import lowers
from seqlm.engine.xla.values import Value, broadcast_to, conform, lengths, real_positions
from seqlm.kernels.layer import GRU_GATES, LSTM_GATES

# The axes of the fields of `Layer`: time, batch, inputs, gates and units.
_LAYER = "tbi ig g ug bu bu tb bu bu"


def _cell(gates: int, direct: Any, recurrent: Any, state: list[Any], memory_mask: Any) -> list[Any]:
    if gates == LSTM_GATES:
        *sums, candidate = jnp.split(direct + recurrent, gates, axis=1)
        write, keep, show = map(jax.nn.sigmoid, sums)
        memory = keep * state[1] + write * jnp.tanh(candidate) * memory_mask
        return [show * jnp.tanh(memory), memory]
    if gates == GRU_GATES:
        direct, recurrent = jnp.split(direct, gates, axis=1), jnp.split(recurrent, gates, axis=1)
        reset, update = (jax.nn.sigmoid(direct[i] + recurrent[i]) for i in (0, 1))
        return [state[0] + update * (jnp.tanh(direct[2] + reset * recurrent[2]) - state[0])]
    return [jnp.tanh(direct + recurrent)]


@lowers(Recurrent)
def _forward(node: Apply, *inputs: Any) -> list[Any]:
    op = node.op
    *given, mask, hidden_mask, memory_mask = conform(_LAYER, *inputs)
    given = given[: 4 + op.states]
    x, hidden = given[0], given[4]
    real = real_positions(x.axes[:2]) if mask is None else mask.filled() != 0
    real = jnp.broadcast_to(real, lengths(x.axes[:2]))[:, :, None]
    hidden_mask, memory_mask = (1 if m is None else m.filled() for m in (hidden_mask, memory_mask))

    def layer(x: Any, input_weights: Any, bias: Any, step_weights: Any, *first: Any) -> list[Any]:
        def step(state: list[Any], now: Any) -> Any:
            direct, is_real = now
            recurrent = (state[0] * hidden_mask) @ step_weights
            new = _cell(op.gates, direct, recurrent, state, memory_mask)
            kept = [jnp.where(is_real, after, old) for after, old in zip(new, state, strict=True)]
            return kept, jnp.where(is_real, new[0], 0)

        direct = jnp.where(real, x, 0) @ input_weights + bias
        body = jax.checkpoint(step) if op.recompute else step
        final, outputs = jax.lax.scan(body, list(first), (direct, real))
        return [outputs, *final]

    arrays, pull_back = jax.vjp(layer, *(value.filled() for value in given))
    axes = [(*x.axes[:2], hidden.axes[1]), *[hidden.axes] * op.states]
    results = [Value(*pair) for pair in zip(arrays, axes, strict=True)]

    def tape(gradients: list[Value | None]) -> list[Value]:
        filled = [
            jnp.zeros_like(result.array) if g is None else broadcast_to(g, result.axes).filled()
            for g, result in zip(gradients, results, strict=True)
        ]
        return [v.with_array(array) for v, array in zip(given, pull_back(filled), strict=True)]

    return [*results, tape]


@lowers(RecurrentGradient)
def _backward(node: Apply, *inputs: Any) -> list[Value]:
    tape: Callable[..., list[Value]]
    tape, *gradients = inputs[len(_LAYER.split()) :]
    return tape(gradients)
