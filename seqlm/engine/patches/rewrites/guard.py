"""Keep a graph as it was where a rewrite does not apply, fails, or changes a type.

The graph as written is always right, so declining a rewrite can cost only time or digits.
"""

from collections.abc import Callable, Mapping
from types import UnionType
from typing import Any

from aesara import config
from aesara.graph import Apply, FunctionGraph
from aesara.graph.rewriting.basic import FromFunctionNodeRewriter, PatternNodeRewriter
from aesara.tensor.elemwise import Elemwise
from aesara.tensor.shape import Shape
from aesara.tensor.type import TensorType

from seqlm.engine.patches.patching import Original, around

Condition = Callable[[Apply], Any]


def decline(*rewriters: FromFunctionNodeRewriter) -> Callable[[Condition], Condition]:
    """Have the rewriters leave alone each node for which the function is true."""

    def install(is_unsafe: Condition) -> Condition:
        def guarded(rewrite: Original, fgraph: FunctionGraph, node: Apply) -> Any:
            return None if is_unsafe(node) else rewrite(fgraph, node)

        for rewriter in rewriters:
            around(rewriter, "fn")(guarded)
        return is_unsafe

    return install


def switch_off(*rewriters: FromFunctionNodeRewriter) -> None:
    """They stay registered, since a user's mode may name them."""
    decline(*rewriters)(lambda node: True)


def source(variable: Any, kind: type | UnionType) -> Apply | None:
    """The node that computes a variable, if its Op, or its scalar Op, is of this kind."""
    node = variable.owner
    op = node and (node.op.scalar_op if isinstance(node.op, Elemwise) else node.op)
    return node if isinstance(op, kind) else None


@around(PatternNodeRewriter, "transform")
def _keep_types(
    transform: Original, rewriter: Any, fgraph: FunctionGraph, node: Apply, **options: Any
) -> Any:
    found = transform(rewriter, fgraph, node, **options)
    if not found or _is_only_measured(fgraph, node):
        return False
    pairs = found.items() if isinstance(found, Mapping) else zip(node.outputs, found, strict=False)
    return found if all(_can_stand_for(new, old) for old, new in pairs) else False


@around(FromFunctionNodeRewriter, "transform")
def _skip_failures(transform: Original, rewriter: Any, fgraph: FunctionGraph, node: Apply) -> Any:
    """Aesara prints a page of traceback and goes on, or stops if it was an assertion."""
    if not rewriter.fn.__module__.startswith("aesara."):
        return transform(rewriter, fgraph, node)
    try:
        return _keep_types(transform, rewriter, fgraph, node)
    except Exception:
        if config.on_opt_error in ("raise", "pdb"):
            raise
        return False


def _is_only_measured(fgraph: FunctionGraph, node: Apply) -> bool:
    """A result that asks for the node's shape keeps the node, which is then rewritten for ever."""
    users = [user for output in node.outputs for user, _ in fgraph.clients.get(output, ())]
    measures = (isinstance(getattr(user, "op", None), Shape) for user in users)
    return isinstance(node.op, Elemwise) and bool(users) and all(measures)


def _can_stand_for(new: Any, old: Any) -> bool:
    kinds = getattr(new, "type", None), getattr(old, "type", None)
    if not all(isinstance(kind, TensorType) for kind in kinds):
        return True
    if (new.dtype, new.ndim) != (old.dtype, old.ndim):
        return False
    if not (old.owner and isinstance(old.owner.op, Elemwise)):
        return True
    # Aesara takes a length of 1 for any length, although the dropped input may have been longer.
    ones = [axis for axis, length in enumerate(new.type.shape) if length == 1]
    return all(x.type.shape[axis] == 1 for x in old.owner.inputs for axis in ones)
