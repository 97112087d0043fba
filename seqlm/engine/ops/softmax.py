"""A softmax layer and its cross-entropy, without ever holding all the logits."""

from typing import Any

import aesara.tensor as at
import numpy as np
from aesara.compile import optdb
from aesara.graph.rewriting.basic import in2out, node_rewriter

from seqlm.engine.ops import skipping
from seqlm.engine.ops.affine import SummedOuter, affine
from seqlm.engine.ops.base import FusedOp, fitted, is_absent, no_gradient, tensor_type
from seqlm.engine.variables import Tensor
from seqlm.kernels import buffers, kernels_for
from seqlm.kernels.arrays import as_rows, expect_ids, expect_shape, packed, packed_either_way
from seqlm.kernels.problems import SoftmaxProblem

LOGIT_BYTES = 128 << 20


def _problem(x: Any, weights: Any, bias: Any, targets: Any, mask: Any) -> tuple[Any, Any]:
    """The checked problem, without the rows whose mask is zero, and the index of the others."""
    weights = packed_either_way(weights)
    expect_shape("the softmax inputs", x, (*x.shape[:-1], len(weights)))
    expect_shape("the softmax bias", bias, weights.shape[1:])
    expect_shape("the targets", targets, x.shape[:-1])
    expect_shape("the targets' weights", mask, x.shape[:-1])
    real = slice(None) if mask is None or mask.all() else np.flatnonzero(mask)
    rows = as_rows(x)[real]
    if targets is not None:
        targets = packed(targets).ravel()[real]
        expect_ids("the targets", targets, len(bias))
    return SoftmaxProblem(rows, weights, packed(bias), targets, np.empty(len(rows), x.dtype)), real


def _solve(problem: SoftmaxProblem) -> None:
    if len(problem.x) and len(problem.bias):
        kernels_for(problem.x.dtype).softmax(problem, LOGIT_BYTES)
    elif problem.d_x is not None:
        problem.d_weights[:] = problem.d_bias[:] = 0
    else:
        problem.scores[:] = -np.inf


def _spread(values: np.ndarray, real: Any, x: np.ndarray) -> np.ndarray:
    """Put the rows that were left out back in, as zeros."""
    if not isinstance(real, slice):
        whole = buffers.zeros((len(as_rows(x)), *values.shape[1:]), values.dtype)
        whole[real] = values
        values = whole
    return values.reshape(x.shape[:-1] + values.shape[1:])


class SoftmaxScores(FusedOp):
    """Each target's log-probability or, without targets, each row's log-normaliser.

    The inputs are `x, weights, bias, targets, mask`. Where the mask is zero, so is the result.
    """

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type(inputs[0].dtype, inputs[0].ndim - 1)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        problem, real = _problem(*inputs)
        _solve(problem)
        return [_spread(problem.scores, real, inputs[0])]

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        return [shapes[0][:-1]]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[True]] * 3 + [[False]] * 2

    def grad(self, inputs: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
        x, weights, bias, targets, mask = inputs
        gradient = gradients[0] if is_absent(mask) else gradients[0] * at.neq(mask, 0)
        if is_absent(targets):
            logits = affine(x, weights, bias)
            d_logits = at.special.softmax(logits, axis=-1) * gradient[..., None]
            found = logits.owner.op.grad(logits.owner.inputs, [d_logits])
        else:
            found = CrossEntropy()(x, weights, bias, targets, -gradient)[1:]
        return [*map(fitted, found, inputs), no_gradient(), no_gradient()]


class CrossEntropy(FusedOp):
    """The weighted sum of the negative log-probabilities, and its three gradients.

    The inputs are `x, weights, bias, targets, row_weights`. Taking the gradients in the same pass
    saves computing the logits again.
    """

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type(inputs[0].dtype, ndim) for ndim in (0, inputs[0].ndim, 2, 1)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        x, row_weights = inputs[0], inputs[4]
        problem, real = _problem(*inputs)
        weights = problem.weights
        tied = not weights.flags.c_contiguous
        d_weights = buffers.empty(weights.T.shape if tied else weights.shape, x.dtype)
        problem = problem._replace(
            row_weights=packed(row_weights).ravel()[real],
            d_x=buffers.empty(problem.x.shape, x.dtype),
            d_weights=d_weights.T if tied else d_weights,
            d_bias=np.empty_like(problem.bias),
        )
        _solve(problem)
        loss = np.asarray(-(problem.scores * problem.row_weights).sum(dtype="float64"), x.dtype)
        return [loss, _spread(problem.d_x, real, x), problem.d_weights, problem.d_bias]

    def plain(self, *inputs: Tensor) -> list[Tensor]:
        x, weights, bias, targets, row_weights = inputs
        probabilities = at.special.softmax(affine(x, weights, bias), axis=-1)
        is_target = at.eq(at.arange(bias.shape[0]), at.shape_padright(targets))
        d_logits = (probabilities - is_target) * at.shape_padright(row_weights)
        d_bias = d_logits.sum(tuple(range(x.ndim - 1)))
        return [self(*inputs)[0], affine(d_logits, weights.T), SummedOuter()(x, d_logits), d_bias]

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        return [(), *shapes[:3]]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[True] * 4] * 3 + [[False] * 4, [True] * 4]

    def L_op(self, inputs: list[Tensor], outputs: list[Tensor], gradients: list[Tensor]) -> Any:
        factor, *higher = gradients
        if all(map(is_absent, higher)):
            found = [output * factor.astype(output.dtype) for output in outputs[1:]]
            d_row_weights = fitted(-factor * SoftmaxScores()(*inputs[:4], None), inputs[4])
            return [*map(fitted, found, inputs), no_gradient(), d_row_weights]
        return self.grad(inputs, gradients)


@node_rewriter([CrossEntropy])
def _skip_unused_gradients(fgraph: Any, node: Any) -> dict[Tensor, Tensor] | None:
    if any(fgraph.clients[gradient] for gradient in node.outputs[1:]):
        return None
    return {node.outputs[0]: -(SoftmaxScores()(*node.inputs) * node.inputs[4]).sum()}


optdb.register(
    "seqlm_skip_unused_gradients", in2out(_skip_unused_gradients), "fast_run", position=0.7
)


def target_logprobs(
    x: Tensor, weights: Tensor, bias: Tensor, targets: Tensor, mask: Tensor | None = None
) -> Tensor:
    """`log softmax(x @ weights + bias)` at each target, and zero where `mask` is."""
    return SoftmaxScores()(
        x.astype(weights.dtype), weights, bias.astype(weights.dtype), targets, mask
    )


def log_normalizer(x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    """`logsumexp(x @ weights + bias)` over the last axis."""
    return target_logprobs(x, weights, bias, None)


def cross_entropy(
    x: Tensor, weights: Tensor, bias: Tensor, targets: Tensor, row_weights: Tensor
) -> Tensor:
    """`-sum(row_weights * target_logprobs(...))`. Rows of weight zero cost no time."""
    x, weights = skipping.factors(x, weights)
    x, bias, row_weights = (tensor.astype(weights.dtype) for tensor in (x, bias, row_weights))
    return CrossEntropy()(x, weights, bias, targets, row_weights)[0]
