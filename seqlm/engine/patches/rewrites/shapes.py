"""Rewrites of shapes."""

from typing import Any

from aesara.graph import Apply, FunctionGraph
from aesara.graph.basic import ancestors
from aesara.tensor.rewriting.shape import local_shape_to_shape_i

from seqlm.engine.patches.patching import Original, around


@around(local_shape_to_shape_i, "fn")
def _avoid_a_cycle(rewrite: Original, fgraph: FunctionGraph, node: Apply) -> Any:
    """Once `x` has replaced `x.reshape(sizes)`, it has those sizes, which may need `x.shape`."""
    found = rewrite(fgraph, node)
    return None if found and node.out in ancestors(found, blockers=node.inputs) else found
