"""Rewrites that find a softmax, or make its gradient stable."""

import sys
from typing import Any

import aesara.tensor as at
from aesara.graph import Apply, FunctionGraph
from aesara.tensor.math import Sum
from aesara.tensor.rewriting.math import local_mul_canonizer
from aesara.tensor.rewriting.special import local_logsoftmax_grad, softmax_simplifier
from aesara.tensor.special import Softmax
from aesara.tensor.subtensor import AdvancedIncSubtensor
from aesara.tensor.type import values_eq_approx_remove_nan

from seqlm.engine.patches.patching import Original, around
from seqlm.engine.patches.rewrites.guard import source


@around(local_logsoftmax_grad, "fn")
def _log_softmax_gradient(_: Original, fgraph: FunctionGraph, node: Apply) -> list[Any] | None:
    """Cancel the division by the probabilities, which may be zero.

    Aesara sums the weights without first broadcasting them, and sees only the simplest division.
    """
    incoming, probs = node.inputs
    factors, divisors = local_mul_canonizer.get_num_denum(incoming)
    if probs not in divisors or not source(probs, Softmax) or _is_left_to_nnet(node, factors):
        return None
    divisors.remove(probs)
    weights = local_mul_canonizer.merge_num_denum(factors or [at.constant(1)], divisors)
    weights = at.fill(probs, weights.astype(incoming.dtype))
    gradient = weights - weights.sum(node.op.axis, keepdims=True) * probs
    gradient = gradient.astype(node.out.dtype)
    gradient.tag.values_eq_approx = values_eq_approx_remove_nan
    return [gradient]


def _is_left_to_nnet(node: Apply, factors: list[Any]) -> bool:
    """Once it is imported, `nnet` has an Op of its own for a cross-entropy with integer targets."""
    plain = node.out.ndim == 2 and node.op.axis == -1 and len(factors) == 1
    picks = plain and source(factors[0], AdvancedIncSubtensor) is not None
    return picks and "aesara.tensor.nnet" in sys.modules


def _find_softmax(factors: list[Any], divisors: list[Any]) -> tuple[list[Any], list[Any]]:
    """A sum that has lost an axis lines up with its terms only if that was the first."""

    def is_shifted(divisor: Any) -> bool:
        total = divisor.owner
        return bool(total and isinstance(total.op, Sum) and total.op.axis not in (None, (0,)))

    if any(map(is_shifted, divisors)):
        return factors, divisors
    return softmax_simplifier(factors, divisors)


local_mul_canonizer.external_simplifiers = [
    (name, _find_softmax if simplifier is softmax_simplifier else simplifier)
    for name, simplifier in local_mul_canonizer.external_simplifiers
]
