"""The walk over a graph, and the table of rules."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
from aesara import config
from aesara.compile.builders import OpFromGraph
from aesara.graph import Apply, Constant, FunctionGraph, Variable
from aesara.graph.rewriting.basic import GraphRewriter
from aesara.ifelse import IfElse
from aesara.raise_op import CheckAndRaise

from seqlm.engine.runtime.arithmetic import broadcast, cast, check
from seqlm.engine.runtime.arrays import call
from seqlm.engine.runtime.control import cond
from seqlm.engine.runtime.host import HostCall, is_array, kind_of
from seqlm.engine.runtime.program import (
    OBJECT,
    Origin,
    Value,
    coming_from,
    constant,
    new_placeholder,
    scalar,
)

Rule = TypeVar("Rule", bound=Callable[..., Value | Sequence[Value] | None])
"""Called as `(node, *inputs)`. With None it leaves the node to its Op's own code."""

_rules: dict[type, Callable[..., Any]] = {}
_current: ContextVar["Lowering"] = ContextVar("lowering")
_BEHAVIOUR = {"perform", "c_code", "make_thunk", "impl", "compute"}
_LARGEST_TO_INSPECT = 1 << 22


def lowers(*kinds: type | str) -> Callable[[Rule], Rule]:
    """Declare the rule for some classes of Op. One that is slow to import goes by its full name."""

    def declare(rule: Rule) -> Rule:
        _rules.update(dict.fromkeys(kinds, rule))  # type: ignore[arg-type]
        return rule

    return declare


def lookup(table: dict[Any, Any], op: object) -> Any:
    """The entry for an Op's class, or for a base class that computes the same."""
    for kind in type(op).__mro__:
        if found := table.get(kind) or table.get(f"{kind.__module__}.{kind.__name__}"):
            return found
        if _BEHAVIOUR & vars(kind).keys() and not kind.__module__.startswith(("aesara.", "seqlm.")):
            break
    return None


class Lowering:
    """Lowers graphs. Those within Ops first go through the `rewriter`. `own_rules` come first."""

    def __init__(self, rewriter: GraphRewriter, own_rules: dict[Any, Any] | None = None) -> None:
        self._rewriter, self._own_rules = rewriter, own_rules or {}

    def program(self, graph: FunctionGraph) -> tuple[list[Value], list[Value]]:
        """The inputs and the results."""
        inputs = [new_placeholder(*kind_of(x.type)) for x in graph.inputs]
        token = _current.set(self)
        try:
            with config.change_flags(compute_test_value="off"):
                return inputs, self._lowered(graph, inputs)
        finally:
            _current.reset(token)

    def _lowered(self, graph: FunctionGraph, inputs: Sequence[Value]) -> list[Value]:
        values = dict(zip(graph.inputs, inputs, strict=True))

        def value_of(x: Variable) -> Value:
            return values.get(x) or values.setdefault(x, lowered_constant(x))

        for node in graph.toposort():
            with coming_from(Origin(graph, node)):
                results = self._node(node, [*map(value_of, node.inputs)])
            values.update(zip(node.outputs, results, strict=True))
        return [*map(value_of, graph.outputs)]

    def _node(self, node: Apply, inputs: list[Value]) -> Sequence[Value]:
        rules = [rule for table in (self._own_rules, _rules) if (rule := lookup(table, node.op))]
        has_sparse = any(hasattr(x.type, "format") for x in (*node.inputs, *node.outputs))
        if has_sparse and not isinstance(node.op, IfElse) and not hasattr(node.op, "fgraph"):
            rules = []
        results = next(filter(None, (rule(node, *inputs) for rule in rules)), None)
        if results is None:
            return call(*inputs, host=HostCall(node))
        pairs = zip([results] if isinstance(results, Value) else results, node.outputs, strict=True)
        return [cast(value, dtype=y.dtype) if is_array(y.type) else value for value, y in pairs]


def inline(graph: FunctionGraph, inputs: Sequence[Value]) -> list[Value]:
    """The results of a graph within an Op."""
    lowering, copy = _current.get(), graph.clone()
    lowering._rewriter.rewrite(copy)
    return lowering._lowered(copy, inputs)


def lowered_constant(x: Constant) -> Value:
    if not is_array(x.type):
        return constant(x.data, OBJECT)
    data = np.asarray(x.data, x.dtype)
    if (
        0 < data.size <= _LARGEST_TO_INSPECT
        and data.tobytes() == data.flat[0].tobytes() * data.size
    ):
        return broadcast(scalar(data.flat[0], x.dtype), *map(scalar, data.shape))
    return constant(np.require(data, requirements="A"), x.dtype)


@lowers(OpFromGraph)
def _op_from_graph(node: Apply, *inputs: Value) -> list[Value]:
    return inline(node.op.fgraph, inputs)


@lowers(IfElse)
def _if_else(node: Apply, test: Value, *branches: Value) -> list[Value]:
    pairs = zip(branches[: len(node.outputs)], branches[len(node.outputs) :], strict=True)
    return [cond(cast(test, dtype="bool"), *pair) for pair in pairs]


@lowers(CheckAndRaise)
def _check(node: Apply, x: Value, *conditions: Value) -> Value:
    truths = (cast(condition, dtype="bool") for condition in conditions)
    return check(x, *truths, error=node.op.exc_type, message=node.op.msg)
