"""`theano.gof`'s walks over a graph, which gave lists, and its rewrites of one node."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from aesara.graph import Op, basic
from aesara.graph.rewriting.basic import node_rewriter

from seqlm.compat.theano.pickles import Remnant

__all__ = [
    "ancestors",
    "inputs",
    "ops",
    "orphans",
    "stack_search",
    "variables",
    "variables_and_orphans",
]


def inputs(variable_list: Any, blockers: Any = None) -> list[Any]:
    """The variables without an owner that the given ones are computed from."""
    return list(basic.graph_inputs(variable_list, blockers))


def ancestors(variable_list: Any, blockers: Any = None) -> list[Any]:
    """The given variables, and all that they are computed from."""
    return list(basic.ancestors(variable_list, blockers))


def stack_search(start: Any, expand: Any, mode: str = "bfs", build_inv: bool = False) -> Any:
    """All that `expand` leads to and, with `build_inv`, what led to each."""
    steps = list(basic.walk(start, expand, bfs=mode == "bfs", return_children=True))
    parents: dict[Any, list[Any]] = {}
    for parent, children in steps if build_inv else ():
        for child in children or ():
            parents.setdefault(child, []).append(parent)
    found = [item for item, _ in steps]
    return (found, parents) if build_inv else found


def variables(i: Any, o: Any) -> list[Any]:
    """The variables between inputs and outputs."""
    return list(basic.vars_between(i, o))


def orphans(i: Any, o: Any) -> list[Any]:
    """The variables without an owner that the outputs need, beside the inputs."""
    return list(basic.orphans_between(i, o))


def variables_and_orphans(i: Any, o: Any) -> tuple[list[Any], list[Any]]:
    return variables(i, o), orphans(i, o)


def ops(i: Any, o: Any) -> set[Any]:
    """The `Apply` nodes between inputs and outputs."""
    return set(basic.applys_between(i, o))


def local_optimizer(tracks: Any, inplace: bool = False, requirements: Any = ()) -> Any:
    """Make a rewrite of a function that takes a node."""

    def decorate(rewrite: Callable[[Any], Any]) -> Any:
        adapted = wraps(rewrite)(lambda fgraph, node: rewrite(node))
        here = tracks and [_NeverApplied if _is_for_a_gpu(op) else op for op in tracks]
        return node_rewriter(here, inplace, requirements)(adapted)

    return decorate


class _NeverApplied(Op):
    """Stands for a GPU Op among those that a rewrite looks for."""


def _is_for_a_gpu(op: object) -> bool:
    return issubclass(op if isinstance(op, type) else type(op), Remnant)
