"""The gradient of `log(sum(exp(x)))` and of `log(exp(x) + exp(y))`.

A rewrite keeps their values from overflowing. Their gradient is `g / total * exp(x)`, which no
rewrite knows again, so the largest term is taken out here as the gradient is built.
"""

from functools import reduce
from typing import Any

import aesara.scalar as aes
import aesara.tensor as at
from aesara.gradient import disconnected_grad
from aesara.graph import Variable
from aesara.tensor.elemwise import DimShuffle, Elemwise
from aesara.tensor.math import Sum

from seqlm.engine.patches.patching import Original, around
from seqlm.engine.patches.rewrites.guard import source


@around(Elemwise, "L_op")
def _take_out_the_largest_term(
    gradient: Original, op: Elemwise, inputs: Any, outputs: Any, incoming: Any
) -> Any:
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
    steps = []  # what the gradients of the sum and of broadcasting have done to it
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
