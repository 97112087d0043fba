"""Gradients that must find the largest of some numbers.

Aesara compares them with the Op's result. In the gradient of a loop that result is the stored one,
while the numbers are computed again and may differ in the last bit. Here only the numbers count.
"""

from typing import Any

import aesara.scalar as aes
import aesara.tensor as at
from aesara.gradient import DisconnectedType, disconnected_grad
from aesara.tensor.math import MaxAndArgmax, makeKeepDims

from seqlm.engine.patches.patching import Original, around


@around(aes.ScalarMaximum, "L_op")
@around(aes.ScalarMinimum, "L_op")
def _compare_the_operands(
    gradient: Original, op: aes.ScalarOp, inputs: Any, outputs: Any, incoming: Any
) -> Any:
    if outputs[0].type not in aes.float_types:
        return gradient(op, inputs, outputs, incoming)
    (passed,), wins = incoming, aes.ge if isinstance(op, aes.ScalarMaximum) else aes.le
    first_wins = wins(*inputs)
    return [first_wins * passed, aes.invert(first_wins) * passed]


def is_largest(x: Any, axis: Any) -> Any:
    """`scan` swaps an expression for its stored value, but does not know this one again."""
    x = disconnected_grad(x)
    return at.eq(x, at.max(x, axis, keepdims=True))


@around(MaxAndArgmax, "grad")
def _share_among_ties(gradient: Original, op: MaxAndArgmax, inputs: Any, incoming: Any) -> Any:
    """Aesara gives each of the largest elements the whole gradient, so that it is multiplied."""
    (x,), (passed, _) = inputs, incoming
    if isinstance(passed.type, DisconnectedType):
        return gradient(op, inputs, incoming)
    winners = is_largest(x, op.axis)
    if op.shares_among_ties:
        passed = passed / winners.astype(passed.dtype).sum(op.axis)
    return [winners * makeKeepDims(x, passed, op.axis)]


MaxAndArgmax.shares_among_ties = True
