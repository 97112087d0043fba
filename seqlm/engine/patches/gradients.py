"""Gradients that Aesara gets wrong, or cannot build. Those of `scan` are in `loops`."""

from contextvars import ContextVar
from functools import reduce
from typing import Any

import aesara.scalar as aes
import aesara.tensor as at
from aesara import config
from aesara import gradient as differentiation
from aesara.gradient import DisconnectedType, disconnected_grad
from aesara.graph import Apply, Op, Variable
from aesara.graph.basic import walk
from aesara.raise_op import CheckAndRaise
from aesara.tensor import subtensor
from aesara.tensor.basic import Alloc
from aesara.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from aesara.tensor.math import Dot, MaxAndArgmax, Sum, makeKeepDims
from aesara.tensor.shape import SpecifyShape, Unbroadcast
from aesara.tensor.special import SoftmaxGrad
from aesara.tensor.subtensor import Subtensor
from aesara.tensor.type import discrete_dtypes

from seqlm.engine.patches.guards import source
from seqlm.engine.patches.patching import FAULTS, Original, around


@FAULTS.around(aes.Switch, "L_op", test="test_an_integer_switch_has_a_gradient")
def _switch_between_integers(gradient: Original, *arguments: Any) -> list[Any]:
    """Between integers, Aesara gives Python's zeros where variables are due."""
    terms = gradient(*arguments)
    return [terms[0] if isinstance(term, float) else term for term in terms]


@FAULTS.around((Op, aes.ScalarOp), "L_op", test="test_what_is_made_of_integers_has_a_gradient")
def _gradient_of_integers(gradient: Original, *arguments: Any) -> list[Any]:
    """Several Ops give integer zeros for an integer input, and Aesara then refuses them."""
    return [
        term.astype(config.floatX) if getattr(term, "dtype", None) in discrete_dtypes else term
        for term in gradient(*arguments)
    ]


@FAULTS.around(aes.Pow, "L_op", test="test_the_slope_of_a_polynomial_at_zero")
def _zero_to_the_power_zero(gradient: Original, op: aes.Pow, inputs: Any, *rest: Any) -> list[Any]:
    """`x ** 0` is flat, but at 0 Aesara multiplies 0 by infinity."""
    for_base, for_exponent = gradient(op, inputs, *rest)
    both_zero = aes.and_(*(aes.eq(x, 0) for x in inputs))
    return [aes.switch(both_zero, 0, for_base), for_exponent]


@FAULTS.around(
    subtensor, "_sum_grad_over_bcasted_dims", test="test_a_value_written_to_one_row_has_a_gradient"
)
def _sum_to_written_value(_: Original, value: Any, gradient: Any) -> Any:
    """The gradient of `set_subtensor` asserts more than is true of the axes of length 1."""
    if added := gradient.ndim - value.ndim:
        gradient = gradient.sum(tuple(range(added)))
    ones = [axis for axis, is_one in enumerate(value.broadcastable) if is_one]
    if longer := [axis for axis in ones if not gradient.broadcastable[axis]]:
        gradient = gradient.sum(longer, keepdims=True)
    return gradient


# The largest of some numbers. In the gradient of a loop an Op's result is the stored one, while its
# operands are computed again and may differ in the last bit. So here only the operands count.


@FAULTS.around(
    (aes.ScalarMaximum, aes.ScalarMinimum),
    "L_op",
    test="test_a_winner_is_found_although_the_step_is_computed_again",
)
def _compare_the_operands(
    gradient: Original, op: aes.ScalarOp, inputs: Any, outputs: Any, incoming: Any
) -> Any:
    """In a loop, the stored result may differ in the last bit from the operands computed again."""
    if outputs[0].type not in aes.float_types:
        return gradient(op, inputs, outputs, incoming)
    (passed,), wins = incoming, aes.ge if isinstance(op, aes.ScalarMaximum) else aes.le
    first_wins = wins(*inputs)
    return [first_wins * passed, aes.invert(first_wins) * passed]


def is_largest(x: Any, axis: Any) -> Any:
    """`scan` swaps an expression for its stored value, but does not know this one again."""
    x = disconnected_grad(x)
    return at.eq(x, at.max(x, axis, keepdims=True))


@FAULTS.around(MaxAndArgmax, "grad", test="test_tied_maxima_share_the_gradient")
def _share_among_ties(gradient: Original, op: MaxAndArgmax, inputs: Any, incoming: Any) -> Any:
    """Each of several largest elements gets the whole gradient, and in a loop none may get it."""
    (x,), (passed, _) = inputs, incoming
    if isinstance(passed.type, DisconnectedType):
        return gradient(op, inputs, incoming)
    winners = is_largest(x, op.axis)
    passed = passed / winners.astype(passed.dtype).sum(op.axis)
    return [winners * makeKeepDims(x, passed, op.axis)]


@FAULTS.on_load(
    "aesara.tensor.signal.pool",
    "Pool.L_op",
    test="test_a_winner_is_found_although_the_step_is_computed_again",
)
def _pool_again_for_the_gradient(pool: Any) -> None:
    """In a loop, the stored maxima may differ in the last bit from the images computed again."""

    @around(pool.Pool, "L_op")
    def L_op(original: Original, op: Any, inputs: Any, _: Any, incoming: Any) -> Any:
        return original(op, inputs, [op(disconnected_grad(inputs[0]), *inputs[1:])], incoming)


# An axis that was broadcast without being declared so. Theano refused to broadcast it at all.

_MESSAGE = (
    "an axis of length 1 was broadcast without being declared so, and the gradient for {} has the "
    "wrong shape. Declare the axis, as in shared(value, shape=(1, None)), tensor.row() or "
    "specify_broadcastable(x, axis)"
)
# Other Ops fail by themselves on a gradient that is too large.
_PASS_IT_ON = Alloc, CAReduce, DimShuffle, Dot, Elemwise, SoftmaxGrad
_PASS_IT_ON += SpecifyShape, Subtensor, Unbroadcast  # type: ignore[assignment]

_within_gradient = ContextVar("within_gradient", default=False)


@FAULTS.around(Elemwise, "L_op", test="test_an_undeclared_broadcast_stops_the_gradient")
def _mark_doubtful_terms(L_op: Original, op: Elemwise, inputs: Any, *rest: Any) -> Any:
    """The gradient is not summed over an axis that was broadcast without being declared so."""
    terms = L_op(op, inputs, *rest)
    for x, term in zip(inputs, terms, strict=True):
        unknown = [axis for axis, length in enumerate(x.type.shape) if length is None]
        if any(y.type.shape[axis] != 1 for y in inputs if y is not x for axis in unknown):
            term.tag.may_be_too_large = True
    return terms


@FAULTS.around(
    differentiation, "_populate_grad_dict", test="test_an_undeclared_broadcast_stops_the_gradient"
)
def _check_shapes(populate: Original, clients: Any, known: Any, wrt: Any, *rest: Any) -> Any:
    """A gradient that is too large would give a parameter another shape. It is an error here.

    The graphs within Ops stay as they are, since `scan` rewrites them by their form.
    """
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


@FAULTS.around(CheckAndRaise, "R_op", test="test_a_checked_value_passes_directions_on")
def _pass_directions_on(_: Original, op: CheckAndRaise, inputs: Any, directions: Any) -> list[Any]:
    """A check has no `Rop`, so a checked gradient would have no product with the Hessian."""
    return [None if directions[0] is None else op(directions[0], *inputs[1:])]


def _is_doubtful(found: Any) -> bool:
    def sources(variable: Any) -> list[Any]:
        node = variable.owner
        return node.inputs if node and isinstance(node.op, _PASS_IT_ON) else []

    return any(getattr(v.tag, "may_be_too_large", False) for v in walk([found], sources))


# The logarithm of a sum of exponentials.


@FAULTS.around(Elemwise, "L_op", test="test_the_logarithm_of_a_sum_of_exponentials")
def _take_out_the_largest_term(
    gradient: Original, op: Elemwise, inputs: Any, outputs: Any, incoming: Any
) -> Any:
    """The gradients of `log(sum(exp(x)))` and `log(exp(x) + exp(y))` overflow.

    A rewrite keeps their values from that. Their gradient is `g / total * exp(x)`, which no rewrite
    knows again, so the largest term is taken out here as the gradient is built.
    """
    found = gradient(op, inputs, outputs, incoming)
    if outputs[0].dtype not in at.type.float_dtypes:
        return found
    if op == at.log and source(found[0], aes.TrueDivide):
        found[0].tag.is_of_logarithm = True
    if op != at.exp:
        return found
    terms = _terms(incoming[0])
    stable = [_through_a_logarithm(term, outputs[0]) for term in terms]
    if all(term is None for term in stable):
        return found
    pairs = zip(terms, stable, strict=True)
    parts = [gradient(op, inputs, outputs, [old])[0] if new is None else new for old, new in pairs]
    return [reduce(at.add, parts).astype(found[0].dtype)]


def _terms(total: Variable) -> list[Variable]:
    node = source(total, aes.Add)
    return [term for part in node.inputs for term in _terms(part)] if node else [total]


def _through_a_logarithm(passed: Variable, exponential: Variable) -> Variable | None:
    """`passed * exponential`, if `passed` comes from the logarithm of a sum with that term."""
    steps: list[Apply] = []  # what the gradients of the sum and of broadcasting have done to it
    while not hasattr(passed.tag, "is_of_logarithm"):
        node = source(passed, DimShuffle | Sum | aes.Second | aes.Identity)
        if node is None:
            return None
        steps.insert(0, node)
        passed = node.inputs[-1]

    def passed_on(term: Variable) -> Variable:
        return reduce(lambda value, node: node.op(*node.inputs[:-1], value), steps, term)

    (of_logarithm, total), x = passed.owner.inputs, exponential.owner.inputs[0]
    reduction = source(_unshuffled(total), Sum)
    if reduction and reduction.inputs[0] is exponential:
        axes = reduction.op.axis
        shifted = at.exp(x - _finite(at.max(disconnected_grad(x), axes, keepdims=True)))
        return passed_on(of_logarithm) * _share(shifted, shifted.sum(axes, keepdims=True))
    terms = _terms(total)
    if len(terms) < 2 or not all(source(_unshuffled(term), aes.Exp) for term in terms):
        return None
    own = [index for index, term in enumerate(terms) if _unshuffled(term) is exponential]
    if len(own) != 1:
        return None
    exponents = [*map(_exponent, terms)]
    largest = _finite(reduce(at.maximum, map(disconnected_grad, exponents)))
    shifted = [at.exp(exponent - largest) for exponent in exponents]
    return passed_on(of_logarithm * _share(shifted[own[0]], at.add(*shifted)))


def _unshuffled(variable: Variable) -> Variable:
    node = source(variable, DimShuffle)
    return _unshuffled(node.inputs[0]) if node else variable


def _exponent(term: Variable) -> Variable:
    node = term.owner
    return node.op(_exponent(node.inputs[0])) if source(term, DimShuffle) else node.inputs[0]


def _finite(largest: Variable) -> Variable:
    return at.switch(at.isinf(largest), 0, largest)


def _share(term: Variable, total: Variable) -> Variable:
    """The total is at least 1, or else all the exponents are minus infinity."""
    return term / at.switch(at.eq(total, 0), 1, total)
