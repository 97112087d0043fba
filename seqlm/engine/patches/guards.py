"""Keep a graph as it was where a rewrite does not apply, and stop where one fails.

The graph as written is always right, so declining a rewrite can cost only time or digits.
"""

import logging
from collections.abc import Callable, Mapping
from types import UnionType
from typing import Any

from aesara import config
from aesara.graph import Apply, FunctionGraph
from aesara.graph.rewriting.basic import (
    EquilibriumGraphRewriter,
    FromFunctionNodeRewriter,
    PatternNodeRewriter,
)
from aesara.tensor.elemwise import Elemwise
from aesara.tensor.shape import Shape
from aesara.tensor.type import TensorType

from seqlm.engine.patches.patching import FAULTS, Original, Patch, around

Condition = Callable[[Apply], object]


def decline(*rewriters: FromFunctionNodeRewriter, test: str) -> Callable[[Condition], Condition]:
    """Have the rewriters leave alone each node for which the function is true."""

    def install(is_unsafe: Condition) -> Condition:
        def guarded(rewrite: Original, fgraph: FunctionGraph, node: Apply) -> object:
            return None if is_unsafe(node) else rewrite(fgraph, node)

        for rewriter in rewriters:
            around(rewriter, "fn")(guarded)
        return FAULTS.declare(*map(str, rewriters), test=test)(is_unsafe)

    return install


def switch_off(rewriter: FromFunctionNodeRewriter, reason: str, *, test: str) -> None:
    """It stays registered, since a user's mode may name it."""
    around(rewriter, "fn")(lambda *_: None)
    FAULTS.append(Patch((str(rewriter),), f"{reason} It is switched off.", test))


def source(variable: Any, kind: type | UnionType) -> Apply | None:
    """The node that computes a variable, if its Op, or its scalar Op, is of this kind."""
    node = variable.owner
    op = node and (node.op.scalar_op if isinstance(node.op, Elemwise) else node.op)
    return node if isinstance(op, kind) else None


@FAULTS.declare(
    "config.on_opt_error", "config.on_shape_error", test="test_a_rewrite_that_fails_stops_compiling"
)
def _stop_at_failures() -> None:
    """After an exception in a rewrite or in `infer_shape`, Aesara logs it and goes on.

    Only the default changes, so a user can still ask for that.
    """
    for name in ("on_opt_error", "on_shape_error"):
        setting = config._config_var_dict[name]
        if getattr(config, name) == setting.default and setting.is_default:
            setattr(config, name, "raise")


_stop_at_failures()


@FAULTS.around(
    EquilibriumGraphRewriter, "apply", test="test_rewrites_that_never_settle_are_cut_off"
)
def _cut_off_endless_rewrites(apply: Original, rewriter: Any, fgraph: FunctionGraph) -> object:
    """Rewrites that never settle would stop the compilation too, although the graph is right."""
    try:
        return apply(rewriter, fgraph)
    except AssertionError as error:
        if "max'ed out" not in str(error) or not config._config_var_dict["on_opt_error"].is_default:
            raise
        fgraph.remove_feature(fgraph.change_tracker)
        logging.getLogger("aesara").warning("%s", error)
        return None


@FAULTS.around(
    (PatternNodeRewriter, FromFunctionNodeRewriter), "transform", test="test_a_rewrite_keeps_types"
)
def _keep_types(
    transform: Original, rewriter: Any, fgraph: FunctionGraph, node: Apply, **options: object
) -> object:
    """Some rewrites change a result's dtype, or drop the input that gave it a length."""
    found = transform(rewriter, fgraph, node, **options)
    if not found or not getattr(rewriter, "fn", transform).__module__.startswith("aesara."):
        return found
    if _is_only_measured(fgraph, node):
        return False
    pairs = found.items() if isinstance(found, Mapping) else zip(node.outputs, found, strict=False)
    return found if all(_can_stand_for(new, old) for old, new in pairs) else False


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
