"""Rewrites that change a result, or fail. Those of `scan` are in `loops`."""

import sys
from functools import partial
from types import SimpleNamespace
from typing import Any

import aesara.scalar as aes
import aesara.tensor as at
import numpy as np
from aesara.graph import Apply, FunctionGraph
from aesara.graph.basic import ancestors
from aesara.tensor.basic import Alloc
from aesara.tensor.elemwise import CAReduce, Elemwise
from aesara.tensor.math import Prod, Sum
from aesara.tensor.rewriting import basic, elemwise, math, subtensor, uncanonicalize
from aesara.tensor.rewriting.math import local_mul_canonizer
from aesara.tensor.rewriting.shape import ShapeFeature, local_shape_to_shape_i
from aesara.tensor.rewriting.special import local_logsoftmax_grad
from aesara.tensor.special import Softmax
from aesara.tensor.subtensor import AdvancedIncSubtensor
from aesara.tensor.type import discrete_dtypes, values_eq_approx_remove_nan

from seqlm.engine.patches.guards import decline, source, switch_off
from seqlm.engine.patches.patching import FAULTS, Original, around, when_loaded

_POWERS = math.local_pow_specialize, math.local_pow_specialize_device

switch_off(
    basic.local_merge_switch_same_cond,
    "It computes each branch in that branch's narrower dtype.",
    test="test_switches_on_one_condition_keep_their_dtype",
)
switch_off(
    elemwise.local_careduce_fusion,
    "It forgets the dtype of a sum, and is wrong for `all`.",
    test="test_a_reduction_is_not_fused",
)

switch_off(
    math.local_sum_prod_div_dimshuffle,
    "It miscounts the axes of a divisor that has lost some, and puts off a division that may be "
    "what keeps a sum finite.",
    test="test_a_sum_of_quotients",
)
FAULTS.assign(
    math,
    "The stable forms of sigmoids take 1.00001 for 1, and so drop an epsilon that was added.",
    test="test_an_epsilon_beside_a_sigmoid_stays",
    np=SimpleNamespace(**vars(np) | {"allclose": lambda a, b: np.all(a == b)}),
)


@decline(math.local_func_inv, test="test_cosh_forgets_the_sign")
def _cosh_forgets_the_sign(node: Apply) -> bool:
    """It takes `arccosh(cosh(x))` for `x`, which may be negative."""
    return isinstance(node.op.scalar_op, aes.ArcCosh)


@decline(math.local_sum_prod_mul_by_scalar, test="test_a_factor_within_a_product")
def _factor_would_get_the_wrong_power(node: Apply) -> bool:
    """It takes a factor out of a product with the wrong power."""
    return isinstance(node.op, Prod)


@decline(math.log_diff_exp, test="test_the_logarithm_of_a_difference")
def _subtracts_another_kind_of_op(node: Apply) -> bool:
    """It takes whatever is subtracted within a logarithm for an element-wise Op."""
    terms = node.inputs[0].owner.inputs if node.inputs[0].owner else ()
    return not all(x.owner and isinstance(x.owner.op, Elemwise) for x in terms)


@decline(math.local_reduce_broadcastable, test="test_a_scalar_is_summed")
def _reduces_a_scalar(node: Apply) -> bool:
    """It looks for the last axis of a scalar, which has none."""
    return not node.inputs[0].ndim


@decline(math.local_neg_to_mul, test="test_an_unsigned_number_is_negated")
def _dtype_has_no_minus_one(node: Apply) -> bool:
    """It multiplies by -1, which an unsigned dtype does not have."""
    return node.out.dtype.startswith("uint")


@decline(subtensor.local_IncSubtensor_serialize, test="test_increments_with_a_declared_length")
def _increment_forgets_a_length(node: Apply) -> bool:
    """It asserts that increments keep a sum's declared lengths, which those by index do not."""
    by_index = AdvancedIncSubtensor, subtensor.AdvancedIncSubtensor1
    terms = (x for x in node.inputs if x.owner and isinstance(x.owner.op, by_index))
    return any(x.type.shape != node.out.type.shape for x in terms)


@decline(math.local_op_of_op, test="test_a_sum_of_a_sum_over_unsorted_axes")
def _inner_axes_are_out_of_order(node: Apply) -> bool:
    """It joins two reductions wrongly if the axes of the inner one are out of order."""
    inner = node.inputs[0].owner
    axes = inner.op.axis if inner and isinstance(inner.op, CAReduce) else None
    return axes is not None and list(axes) != sorted(axes)


@decline(math.local_div_to_reciprocal, test="test_a_narrow_divisor")
def _divisor_is_narrower(node: Apply) -> bool:
    """It computes a reciprocal in the divisor's narrower dtype."""
    return node.inputs[1].dtype != node.out.dtype


@decline(*_POWERS, test="test_a_narrow_base")
def _base_is_narrower(node: Apply) -> bool:
    """They compute a power in the base's narrower dtype."""
    return node.inputs[0].dtype != node.out.dtype


@decline(math.local_pow_specialize_device, test="test_a_power_that_is_no_product")
def _exponent_is_no_count(node: Apply) -> bool:
    """It fails to count the factors for an exponent that is 0, infinite or not a number."""
    exponent = math.get_constant(node.inputs[1])
    return exponent is not None and not np.all(np.isfinite(exponent) & (np.abs(exponent) > 0))


@FAULTS.around(_POWERS, "fn", test="test_a_power_whose_exponent_gives_the_length")
def _with_fresh_types(rewrite: Original, fgraph: FunctionGraph, node: Apply) -> Any:
    """They assert that a power has the type of its base, although either may know more lengths."""
    fresh = node.op.make_node(*node.inputs)
    return rewrite(fgraph, fresh) if fresh.out.type.shape == node.inputs[0].type.shape else None


@FAULTS.around(math.AlgebraicCanonizer, "get_num_denum", test="test_unsigned_terms_stay_whole")
def _keep_unsigned_terms_whole(split: Original, canonizer: Any, term: Any) -> Any:
    """Sums are taken apart, although one of booleans is an `or`, and an unsigned one wraps."""
    return ([term], []) if term.dtype.startswith(("bool", "uint")) else split(canonizer, term)


@FAULTS.around(
    math.AlgebraicCanonizer, "simplify", test="test_narrow_integers_are_subtracted_in_turn"
)
def _widen_integers(simplify: Original, canonizer: Any, num: Any, denum: Any, out_type: Any) -> Any:
    """`x - a - b` becomes `x - (a + b)`, which overflows if `a` and `b` are narrow integers."""

    def widened(terms: list[Any]) -> list[Any]:
        dtypes = [term.dtype for term in terms]
        if out_type.dtype in dtypes or not set(dtypes) <= set(discrete_dtypes):
            return terms
        return [term.astype(out_type.dtype) for term in terms]

    return tuple(map(widened, simplify(canonizer, num, denum, out_type)))


switch_off(
    subtensor.local_adv_sub1_adv_inc_sub1,
    "It is wrong if an index is repeated.",
    test="test_a_repeated_index_is_written_and_read",
)
switch_off(
    subtensor.local_set_to_inc_subtensor,
    "It is wrong if an index is repeated, and drops the third term of a sum.",
    test="test_rows_are_set_to_a_sum",
)
switch_off(
    subtensor.local_join_subtensors,
    "It is wrong for slices that are empty, or that follow an integer.",
    test="test_an_empty_slice_is_joined",
)
switch_off(
    subtensor.local_uint_constant_indices,
    "It narrows indices so that the lengths of slices overflow.",
    test="test_constant_indices_stay_signed",
)
switch_off(
    uncanonicalize.local_dimshuffle_subtensor,
    "It miscounts the axes.",
    test="test_an_axis_of_a_slice_is_dropped",
)


@decline(subtensor.local_subtensor_lift, test="test_an_index_into_a_broadcast_sum")
def _operands_may_differ_in_length(node: Apply) -> bool:
    """It indexes each operand by itself, although one of length 1 may have been broadcast."""
    operation = node.inputs[0].owner
    if not (operation and isinstance(operation.op, Elemwise)) or len(operation.inputs) == 1:
        return False
    return len({x for x in operation.inputs if not all(x.broadcastable)}) != 1


@decline(subtensor.local_subtensor_of_alloc, test="test_an_index_on_a_repeated_axis")
def _index_falls_on_a_repeated_axis(node: Apply) -> bool:
    """After an index on a repeated axis the value keeps that axis, and those before it move."""
    alloc = source(node.inputs[0], Alloc)
    if alloc is None or all(repeated := alloc.inputs[0].broadcastable):
        return False
    indices = node.op.idx_list[alloc.out.ndim - len(repeated) :]
    return any(r and not isinstance(i, slice) for r, i in zip(repeated, indices, strict=False))


@FAULTS.around(ShapeFeature, "get_shape", test="test_a_constant_switch_after_a_scalar")
def _pass_over_scalars(measure: Original, feature: Any, fgraph: Any, x: Any, axis: int) -> Any:
    """To update a node's shapes, it asks for the first axis of each input, scalars too."""
    return measure(feature, fgraph, x, axis) if x.type.ndim else None


@FAULTS.around(local_shape_to_shape_i, "fn", test="test_a_shape_is_not_worked_out_from_itself")
def _avoid_a_cycle(rewrite: Original, fgraph: FunctionGraph, node: Apply) -> Any:
    """Once `x` has replaced `x.reshape(sizes)`, it has those sizes, which may need `x.shape`."""
    found = rewrite(fgraph, node)
    return None if found and node.out in ancestors(found, blockers=node.inputs) else found


@FAULTS.around(local_logsoftmax_grad, "fn", test="test_a_weighted_log_of_a_softmax")
def _log_softmax_gradient(_: Original, fgraph: FunctionGraph, node: Apply) -> list[Any] | None:
    """It sums the weights without broadcasting them, and sees only the simplest division.

    The division by the probabilities must cancel, since they may be zero.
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


_OF_CONVOLUTIONS = (
    "local_abstractconv_check",
    "local_conv2d_gradinputs_cpu",
    "local_conv2d_gradweight_cpu",
)


@FAULTS.on_load(
    "aesara.tensor.nnet.rewriting", *_OF_CONVOLUTIONS, test="test_a_convolution_without_c"
)
def _leave_convolutions_to_python(rewriting: Any) -> None:
    """The first refuses a convolution without C code, and the others fail. All are switched off."""
    for name in _OF_CONVOLUTIONS:
        around(getattr(rewriting, name), "fn")(lambda *_: None)


@FAULTS.declare("softmax_simplifier", test="test_a_quotient_that_is_no_softmax")
def _find_softmax(
    simplify: Original, factors: list[Any], divisors: list[Any]
) -> tuple[list[Any], list[Any]]:
    """It finds a softmax where a sum has lost an axis, and no longer lines up with its terms."""

    def is_shifted(divisor: Any) -> bool:
        total = divisor.owner
        return bool(total and isinstance(total.op, Sum) and total.op.axis not in (None, (0,)))

    if any(map(is_shifted, divisors)):
        return factors, divisors
    return simplify(factors, divisors)


def _guard_softmax_simplifier(module: Any) -> None:
    local_mul_canonizer.external_simplifiers = [
        (name, partial(_find_softmax, found) if found is module.softmax_simplifier else found)
        for name, found in local_mul_canonizer.external_simplifiers
    ]


when_loaded("aesara.tensor.rewriting.special", _guard_softmax_simplifier)
when_loaded("aesara.tensor.nnet.basic", _guard_softmax_simplifier)  # which adds a copy of it
