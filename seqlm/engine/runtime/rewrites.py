"""Which of Aesara's rewrites run: those that give stability, or that Theano's results depend on.

Lowering and the passes do the work of the others, in a small part of the time.
"""

from collections.abc import Iterator
from typing import Any

from aesara.compile import optdb
from aesara.graph.rewriting.basic import GraphRewriter
from aesara.graph.rewriting.db import RewriteDatabase, RewriteDatabaseQuery

_DROPPED = """
    ShapeOpt scan_eqopt1 scan_eqopt2 scan_save_mem BlasOpt elemwise_fusion add_destroy_handler
    conv_opts AbstractConvCheck merge1.1 merge2 merge3 local_usmm
""".split()

# Of the rewrites that these modules define, only the ones below run.
_SIFTED = ("aesara.tensor.rewriting", "aesara.tensor.nnet.basic")
_KEPT = """
    topo_constant_folding log_diff_exp add_canonizer mul_canonizer greedy_distributor neg_to_mul
    pow_canonicalize reciprocal_canon mul_zero zero_div mul_switch_sink div_switch_sink abs_lift
    abs_merge fill_sink useless_fill dimshuffle_lift view_op upcast_elemwise_constant_inputs exp_log
    exp_log_nan_switch func_inv expm1 log1p log_add_exp log_sum_exp log_erfc grad_log_erfc_neg
    exp_over_1_plus_exp reciprocal_1_plus_exp sigm_times_exp remove_all_assert
""".split()


def rewriter_for(query: RewriteDatabaseQuery) -> GraphRewriter:
    """What a mode asks for, less what is of no use here. Users' own rewrites all run."""
    return optdb.query(query.excluding("inplace", *_sifted_out(optdb)))


def _sifted_out(database: Any) -> Iterator[str]:
    for name in database._names:
        for rewrite in database.__db__[name]:
            if rewrite.name != name:  # a name serves as a tag too
                continue
            if name in _DROPPED:  # to exclude a name before it is registered would spoil it
                yield name
            elif isinstance(rewrite, RewriteDatabase):
                yield from _sifted_out(rewrite)
            elif name.removeprefix("local_") not in _KEPT:
                inner = getattr(rewrite, "node_rewriter", rewrite)
                if getattr(inner, "fn", inner).__module__.startswith(_SIFTED):
                    yield name
