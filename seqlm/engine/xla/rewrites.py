"""The rewrites that a graph gets before XLA, which does its own fusion and memory planning."""

from functools import lru_cache
from typing import Any

from aesara.compile import optdb
from aesara.graph.rewriting.db import RewriteDatabaseQuery

from seqlm.engine.xla.variables import FETCH_REWRITE

# What remains puts a graph in canonical form and makes it numerically stable, as on the CPU.
QUERY = RewriteDatabaseQuery(
    include=["fast_run"],
    exclude=[FETCH_REWRITE, "ShapeOpt", "scan", "cxx_only", "inplace", "fusion"],
    position_cutoff=1.6,
)


@lru_cache(maxsize=32)
def rewritten(op: Any) -> tuple[list[Any], list[Any]]:
    """The inputs and the outputs of the graph within an Op."""
    fgraph = op.fgraph.clone()
    optdb.query(QUERY).rewrite(fgraph)
    return fgraph.inputs, fgraph.outputs
