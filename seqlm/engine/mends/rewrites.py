"""Rewrites that change a result, or fail."""

from contextlib import suppress
from typing import Any

from aesara.graph import Apply, FunctionGraph
from aesara.tensor.rewriting import math, subtensor

from seqlm.engine.mends.patching import Original, around


@around(math.local_pow_specialize, "fn")
@around(math.local_pow_specialize_device, "fn")
@around(subtensor.local_IncSubtensor_serialize, "fn")
def _with_fresh_types(rewrite: Original, fgraph: FunctionGraph, node: Apply) -> Any:
    """These assert that a type is unchanged, although earlier rewrites may have narrowed it."""
    with suppress(AssertionError):
        return rewrite(fgraph, node)
    with suppress(AssertionError):
        return rewrite(fgraph, node.op.make_node(*node.inputs))
    return None
