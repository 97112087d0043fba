"""Refuse a gradient through an axis that was broadcast without being declared so.

Theano refused to broadcast such an axis at all. Aesara does it, but does not sum the gradient over
it, and so an update would silently give a parameter another shape.
"""

from contextvars import ContextVar
from typing import Any

import aesara.tensor as at
from aesara import gradient
from aesara.graph.basic import walk
from aesara.raise_op import CheckAndRaise
from aesara.tensor.basic import Alloc
from aesara.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from aesara.tensor.math import Dot
from aesara.tensor.shape import SpecifyShape, Unbroadcast
from aesara.tensor.special import SoftmaxGrad
from aesara.tensor.subtensor import Subtensor

from seqlm.engine.patches.patching import Original, around

_MESSAGE = (
    "an axis of length 1 was broadcast without being declared so, and the gradient for {} has the "
    "wrong shape. Declare the axis, as in shared(value, shape=(1, None)), tensor.row() or "
    "specify_broadcastable(x, axis)"
)
# Other Ops fail by themselves on a gradient that is too large.
_PASS_IT_ON = Alloc, CAReduce, DimShuffle, Dot, Elemwise, SoftmaxGrad
_PASS_IT_ON += SpecifyShape, Subtensor, Unbroadcast  # type: ignore[assignment]

_within_gradient = ContextVar("within_gradient", default=False)


@around(Elemwise, "L_op")
def _mark_doubtful_terms(L_op: Original, op: Elemwise, inputs: Any, *rest: Any) -> Any:
    terms = L_op(op, inputs, *rest)
    for x, term in zip(inputs, terms, strict=True):
        unknown = [axis for axis, length in enumerate(x.type.shape) if length is None]
        if any(y.type.shape[axis] != 1 for y in inputs if y is not x for axis in unknown):
            term.tag.may_be_too_large = True
    return terms


@around(gradient, "_populate_grad_dict")
def _check_shapes(populate: Original, clients: Any, known: Any, wrt: Any, *rest: Any) -> Any:
    """The graphs within Ops stay as they are, since `scan` rewrites them by their form."""
    if _within_gradient.get():
        return populate(clients, known, wrt, *rest)
    token = _within_gradient.set(True)
    try:
        return list(map(_checked, populate(clients, known, wrt, *rest), wrt))
    finally:
        _within_gradient.reset(token)


def _checked(found: Any, x: Any) -> Any:
    if not isinstance(found.type, at.TensorType) or not _is_doubtful(found):
        return found
    unknown = [axis for axis, length in enumerate(x.type.shape) if length != 1]
    if not unknown:
        return found
    check = CheckAndRaise(ValueError, _MESSAGE.format(x.name or "a variable"))
    checked = check(found, *(at.eq(found.shape[axis], x.shape[axis]) for axis in unknown))
    checked.name = found.name
    return checked


@around(CheckAndRaise, "R_op")
def _pass_directions_on(_: Original, op: CheckAndRaise, inputs: Any, directions: Any) -> list[Any]:
    """Or a checked gradient would have no product with the Hessian."""
    return [None if directions[0] is None else op(directions[0], *inputs[1:])]


def _is_doubtful(found: Any) -> bool:
    def sources(variable: Any) -> list[Any]:
        node = variable.owner
        return node.inputs if node and isinstance(node.op, _PASS_IT_ON) else []

    return any(getattr(v.tag, "may_be_too_large", False) for v in walk([found], sources))
