"""Lowerings of the softmax layer, which hold the logits of only a block of rows at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from aesara.graph import Apply

from seqlm.engine.ops.softmax import CrossEntropy, SoftmaxScores
from seqlm.engine.xla.blocks import by_blocks
from seqlm.engine.xla.tracing import lowers
from seqlm.engine.xla.values import Value, conform, lengths, real_positions, require


class _Problem:
    """The inputs as rows. Those that are padding or masked out hold zeros."""

    def __init__(self, *inputs: Any) -> None:
        self.x, self.weights, self.bias, targets, mask = conform("*i io o * *", *inputs)
        self.axes = self.x.axes[:-1]
        self.row_weights = real_positions(self.axes) if mask is None else mask.filled()
        self.row_weights = jnp.broadcast_to(self.row_weights, lengths(self.axes)).ravel()
        self.real = self.row_weights != 0
        self.rows = jnp.where(self.real[:, None], self.x.filled().reshape(len(self.real), -1), 0)
        self.targets = jnp.where(self.real, 0 if targets is None else targets.array.ravel(), 0)
        require((self.targets >= 0) & (self.targets < self.bias.axes[0].size))

    def logits(self, rows: Any) -> Any:
        return rows @ self.weights.filled() + self.bias.filled(-jnp.inf)

    def by_blocks(self, step: Callable[..., Any], sums: Any) -> tuple[Any, Any]:
        """Scan `step(sums, rows, targets, row_weights) -> (sums, a result for each row)`."""
        arrays = self.rows, self.targets, self.row_weights
        return by_blocks(step, sums, arrays, self.bias.array.nbytes)


def _picked(logprobs: Any, targets: Any) -> Any:
    return jnp.take_along_axis(logprobs, targets[:, None], 1, mode="clip")[:, 0]


@lowers(SoftmaxScores)
def _scores(node: Apply, *inputs: Any) -> Value:
    problem = _Problem(*inputs)

    def step(_: None, rows: Any, targets: Any, __: Any) -> Any:
        logits = problem.logits(rows)
        if inputs[3] is None:
            return None, jax.nn.logsumexp(logits, 1)
        return None, _picked(jax.nn.log_softmax(logits), targets)

    scores = jnp.where(problem.real, problem.by_blocks(step, None)[1], 0)
    return Value(scores.reshape(lengths(problem.axes)), problem.axes)


@lowers(CrossEntropy)
def _cross_entropy(node: Apply, *inputs: Any) -> list[Value]:
    problem = _Problem(*inputs)
    x, weights, bias = problem.x, problem.weights, problem.bias

    def step(sums: Any, rows: Any, targets: Any, row_weights: Any) -> Any:
        logprobs = jax.nn.log_softmax(problem.logits(rows))
        loss = -jnp.where(row_weights != 0, _picked(logprobs, targets) * row_weights, 0).sum()
        is_target = targets[:, None] == jnp.arange(logprobs.shape[1])
        d_logits = (jnp.exp(logprobs) - is_target) * row_weights[:, None]
        found = loss, rows.T @ d_logits, d_logits.sum(0)
        return [*map(jnp.add, sums, found)], d_logits @ weights.filled().T

    zeros = [jnp.zeros((), x.array.dtype), *(jnp.zeros_like(v.array) for v in (weights, bias))]
    (loss, d_weights, d_bias), d_rows = problem.by_blocks(step, zeros)
    d_x = x.with_array(d_rows.reshape(x.array.shape))
    return [Value(loss, ()), d_x, weights.with_array(d_weights), bias.with_array(d_bias)]
