"""Rewrites of arithmetic and of reductions."""

from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import aesara.scalar as aes
import numpy as np
from aesara.graph import Apply, FunctionGraph
from aesara.tensor.elemwise import CAReduce, DimShuffle
from aesara.tensor.math import Prod
from aesara.tensor.rewriting import basic, elemwise, math
from aesara.tensor.type import discrete_dtypes

from seqlm.engine.patches.patching import Original, around
from seqlm.engine.patches.rewrites.guard import decline, source, switch_off

switch_off(
    basic.local_merge_switch_same_cond,  # it computes each branch in that branch's narrower dtype
    elemwise.local_careduce_fusion,  # it forgets the dtype of the sum, and is wrong for `all`
)

# The stable forms of sigmoids take 1.00001 for 1, and so drop the epsilon that a user added.
math.np = SimpleNamespace(**vars(np) | {"allclose": lambda a, b: np.all(a == b)})


@decline(math.local_func_inv)
def _cosh_forgets_the_sign(node: Apply) -> bool:
    return isinstance(node.op.scalar_op, aes.ArcCosh)


@decline(math.local_sum_prod_mul_by_scalar)
def _factor_would_get_the_wrong_power(node: Apply) -> bool:
    return isinstance(node.op, Prod)


@decline(math.local_sum_prod_div_dimshuffle)
def _divisor_has_lost_axes(node: Apply) -> Any:
    division = source(node.inputs[0], aes.TrueDivide)
    shuffle = division and source(division.inputs[1], DimShuffle)
    return shuffle and shuffle.op.drop


@decline(math.local_op_of_op)
def _inner_axes_are_out_of_order(node: Apply) -> bool:
    inner = node.inputs[0].owner
    axes = inner.op.axis if inner and isinstance(inner.op, CAReduce) else None
    return axes is not None and list(axes) != sorted(axes)


@decline(math.local_div_to_reciprocal)
def _divisor_is_narrower(node: Apply) -> bool:
    return node.inputs[1].dtype != node.out.dtype


@decline(math.local_pow_specialize, math.local_pow_specialize_device)
def _base_is_narrower(node: Apply) -> bool:
    return node.inputs[0].dtype != node.out.dtype


@around(math.local_pow_specialize, "fn")
@around(math.local_pow_specialize_device, "fn")
def _with_fresh_types(rewrite: Original, fgraph: FunctionGraph, node: Apply) -> Any:
    """These assert that a type is unchanged, although earlier rewrites may have narrowed it."""
    with suppress(AssertionError):
        return rewrite(fgraph, node.op.make_node(*node.inputs))
    return None


@around(math.AlgebraicCanonizer, "get_num_denum")
def _keep_unsigned_terms_whole(split: Original, canonizer: Any, term: Any) -> Any:
    """A sum of booleans is their `or`, and an unsigned difference wraps round."""
    return ([term], []) if term.dtype.startswith(("bool", "uint")) else split(canonizer, term)


@around(math.AlgebraicCanonizer, "simplify")
def _widen_integers(simplify: Original, canonizer: Any, num: Any, denum: Any, out_type: Any) -> Any:
    """`x - a - b` becomes `x - (a + b)`, which overflows if `a` and `b` are narrow integers."""

    def widened(terms: list[Any]) -> list[Any]:
        dtypes = [term.dtype for term in terms]
        if len(terms) < 2 or out_type.dtype in dtypes or not set(dtypes) <= set(discrete_dtypes):
            return terms
        return [term.astype(out_type.dtype) for term in terms]

    return tuple(map(widened, simplify(canonizer, num, denum, out_type)))
