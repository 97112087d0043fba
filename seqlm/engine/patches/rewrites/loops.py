"""Rewrites of `scan`."""

from typing import Any

import aesara.scalar as aes
from aesara.graph import Apply, FunctionGraph
from aesara.scan import rewriting

from seqlm.engine.patches.patching import Original, around
from seqlm.engine.patches.rewrites.guard import decline, source


@decline(rewriting.push_out_add_scan)
def _a_third_term_would_be_lost(node: Apply) -> bool:
    sums = (source(state, aes.Add) for state in node.op.inner_sitsot_outs(node.op.inner_outputs))
    return any(total and len(total.inputs) > 2 for total in sums)


@decline(rewriting.push_out_seq_scan)
def _outputs_may_be_longer_than_the_loop(node: Apply) -> bool:
    """So they are in a truncated gradient, and a loop without a state is replaced whole."""
    return node.op.truncate_gradient != -1 and not node.op.info.n_mit_mot


@around(rewriting.ScanMerge, "apply")
def _start_merging(apply: Original, merger: Any, fgraph: FunctionGraph) -> None:
    merger.growing = None
    apply(merger, fgraph)


@around(rewriting.ScanMerge, "belongs_to_set")
def _merge_one_set_at_a_time(fits: Original, merger: Any, node: Apply, group: list[Apply]) -> bool:
    """One merge can make the loops of another set depend on each other.

    Loops that stop early stay apart, as Aesara does not compare what their conditions read.
    """
    is_open = getattr(merger, "growing", None) in (None, group)
    if node.op.info.as_while or not is_open or not fits(merger, node, group):
        return False
    merger.growing = group
    return True
