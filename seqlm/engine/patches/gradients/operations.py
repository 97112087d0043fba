"""The gradients of single Ops."""

from typing import Any

import aesara.scalar as aes
from aesara import config
from aesara.tensor import subtensor
from aesara.tensor.type import discrete_dtypes

from seqlm.engine.patches.patching import Original, around


@around(aes.Switch, "L_op")
def _switch_between_integers(gradient: Original, *arguments: Any) -> list[Any]:
    """Aesara gives Python's zeros where variables are due."""
    terms = gradient(*arguments)
    return [terms[0] if isinstance(term, float) else term for term in terms]


@around(aes.TrueDivide, "grad")
def _quotient_of_integers(gradient: Original, *arguments: Any) -> list[Any]:
    """Aesara gives integer zeros, and then refuses them."""
    terms = gradient(*arguments)
    return [t.astype(config.floatX) if t.dtype in discrete_dtypes else t for t in terms]


@around(aes.Pow, "L_op")
def _zero_to_the_power_zero(gradient: Original, op: aes.Pow, inputs: Any, *rest: Any) -> list[Any]:
    """`x ** 0` is flat, but at 0 Aesara multiplies 0 by infinity."""
    for_base, for_exponent = gradient(op, inputs, *rest)
    both_zero = aes.and_(*(aes.eq(x, 0) for x in inputs))
    return [aes.switch(both_zero, 0, for_base), for_exponent]


@around(subtensor, "_sum_grad_over_bcasted_dims")
def _sum_to_written_value(_: Original, value: Any, gradient: Any) -> Any:
    """Aesara's version asserts more than is true of the axes of length 1."""
    if added := gradient.ndim - value.ndim:
        gradient = gradient.sum(tuple(range(added)))
    ones = [axis for axis, is_one in enumerate(value.broadcastable) if is_one]
    if longer := [axis for axis in ones if not gradient.broadcastable[axis]]:
        gradient = gradient.sum(longer, keepdims=True)
    return gradient
