"""Evaluate a program on padded arrays while JAX traces, through the tables of rules."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from aesara.graph import Apply
from jax import lax

from seqlm.engine.runtime.control import Loop
from seqlm.engine.runtime.functions import COMPARISONS
from seqlm.engine.runtime.host import is_array
from seqlm.engine.runtime.lowering.graph import lookup
from seqlm.engine.runtime.program import OBJECT, Node, Value
from seqlm.engine.runtime.reference import evaluate
from seqlm.engine.runtime.schedule import Block, Guard, Step
from seqlm.engine.xla.loops import run_loop
from seqlm.engine.xla.padding import (
    Array,
    Axis,
    MisfitError,
    Padded,
    all_hold,
    collecting_conditions,
    require,
)

Rule = Callable[..., Any]
"""Gives a `Padded`, or a list with one for each result."""
_Rule = TypeVar("_Rule", bound=Rule)

SIZE_ARITHMETIC = ("elementwise", "cast", "pack", "sliced", "concatenate", "reduction", "transpose")
"""NumPy follows these along on short arrays, which gives the bounds."""
_SHORT = 32

_primitive_rules: dict[str, Rule] = {}
_op_rules: dict[type, Rule] = {}


class UntraceableError(Exception):
    """`node` cannot run on a device with these inputs. Within a loop, `culprit` is to blame."""

    def __init__(self, node: Node, cause: Exception) -> None:
        super().__init__(str(cause).partition("\n")[0])
        self.node = node
        self.culprit: Node = cause.culprit if isinstance(cause, UntraceableError) else node


Report = Callable[[UntraceableError], None]
"""Is told of such a node in a branch, which the CPU then takes whenever it is chosen."""


def rule(function: _Rule) -> _Rule:
    """Declare the rule of a primitive, whose name and arguments it has."""
    _primitive_rules[function.__name__.lstrip("_")] = function
    return function


def op_rule(kind: type) -> Callable[[_Rule], _Rule]:
    """Declare the rule, called as `(op, *inputs)`, of an Op that is not lowered to primitives."""
    return lambda function: _op_rules.setdefault(kind, function)  # type: ignore[return-value]


def _rule_for(node: Node) -> Rule | None:
    if node.name != "call":
        has_objects = any(x.dtype == OBJECT for x in (*node.inputs, *node.outputs))
        return None if has_objects else _primitive_rules.get(node.name)
    apply = getattr(node["host"], "node", None)
    if apply and (found := lookup(_op_rules, apply.op)):
        return lambda *inputs, host: found(host.op, *inputs)
    return apply and _users_rule(apply)


def _users_rule(apply: Apply) -> Rule | None:
    """What an Op has registered with `jax_funcify`. Whoever did that has imported the module."""
    dispatch = sys.modules.get("aesara.link.jax.dispatch")
    if dispatch is None or not all(is_array(x.type) for x in (*apply.inputs, *apply.outputs)):
        return None
    funcify = dispatch.jax_funcify
    if funcify.dispatch(type(apply.op)) is funcify.dispatch(object):
        return None

    def unpadded(*inputs: Padded, host: object) -> list[Padded]:
        if any(x.is_padded for x in inputs):
            raise NotImplementedError("its jax_funcify knows nothing of padding")
        results = funcify(apply.op, node=apply)(*(jnp.asarray(x.array) for x in inputs))
        return [Padded.whole(jnp.asarray(y)) for y in (results if apply.nout > 1 else [results])]

    return unpadded


def without_rule(step: Step) -> Node | None:
    """The node that keeps a step off the devices, if there is one."""
    node = step.node
    if node.name not in ("cond", "loop"):
        return None if _rule_for(node) else node
    inner = (turn.step for turn in step.body.turns if not turn.guard) if step.body else ()
    has_objects = any(y.dtype == OBJECT for y in node.outputs)
    return next(filter(None, map(without_rule, inner)), node if has_objects else None)


class _Values(dict[Value, Any]):
    """A value is absent if it is in a branch that only the CPU can take."""

    def __missing__(self, value: Value) -> Any:
        if "data" not in value.node.attributes:
            raise MisfitError
        return value.node["data"] if value.dtype == OBJECT else Padded.whole(value.node["data"])


def trace(block: Block, given: dict[Value, Padded], report: Report) -> list[Padded]:
    """A block's results. Both sides of a `cond` are traced, but only the one taken can fail."""
    values, compared = _Values(given), _compared(block)
    for turn in block.turns:
        step, tests = turn.step, _open_tests(turn.guard, values)
        if tests is None:
            continue
        is_taken = all_hold(tests)
        with collecting_conditions() as conditions:
            try:
                results = _take(step, values, is_taken, report)
                for value, y in zip(step.outputs, results, strict=True):
                    values[value] = _computed_once(y) if value in compared else y
            except MisfitError:
                conditions[:] = [np.array(False)]
            except Exception as error:
                if not turn.guard:
                    raise UntraceableError(step.node, error) from error
                report(UntraceableError(step.node, error))
                conditions[:] = [np.array(False)]
        if conditions:
            require(all_hold(conditions) | ~is_taken if tests else all_hold(conditions))
    return [values[value] for value in block.results]


def _compared(block: Block) -> set[Value]:
    """The arrays of floats that are compared with other results, as with their own maximum."""
    found: set[Value] = set()
    for node in (turn.step.node for turn in block.turns):
        is_comparison = node.attributes.get("function") in COMPARISONS
        if node.name == "unpool" or (is_comparison and all(x.number is None for x in node.inputs)):
            found.update(x for x in node.inputs if x.ndim and "float" in x.dtype)
    return found


def _computed_once(x: Padded) -> Padded:
    """XLA may compute an array anew for each reader, and round it differently each time.

    On a CPU it does so across `optimization_barrier` too, but not across a loop that never runs.
    """
    if x.is_known or not x.array.size:
        return x
    return x._replace(array=lax.while_loop(lambda y: y.ravel()[0] > np.inf, lax.neg, x.array))


def _open_tests(guard: Guard, values: _Values) -> list[Array] | None:
    """What is left to decide when the program runs. None if the guard cannot hold."""
    tests = []
    for value, side in guard:
        if value not in values or (values[value].is_known and values[value].array != side):
            return None
        if not values[value].is_known:
            tests.append(values[value].array == side)
    return tests


def _take(step: Step, values: _Values, is_taken: Array, report: Report) -> Sequence[Any]:
    node = step.node
    if node.name == "cond":
        return [_cond(values, *node.inputs)]
    if step.body:
        body, captured = step.body, {x: values[x] for x in step.body.captured if x in values}
        return run_loop(
            Loop.of(node), values, lambda given: trace(body, captured | given, report), is_taken
        )
    if (found := _rule_for(node)) is None:
        raise NotImplementedError("it has no rule for a device")
    inputs = [values[x] for x in node.inputs]
    bound = _bound(node, inputs)
    if bound is not None and all(x.is_known for x in inputs):
        return [Padded.whole(bound)]
    results = found(*inputs, **node.attributes)
    results = results if isinstance(results, list) else [results]
    for place, (value, y) in enumerate(zip(node.outputs, results, strict=True)):
        if value.dtype != OBJECT and y.array.dtype != value.dtype:
            y = results[place] = y.with_array(y.array.astype(value.dtype))
        if bound is not None and not y.is_padded:
            results[place] = y._replace(bound=bound)
    return results


def _bound(node: Node, inputs: Sequence[Padded]) -> np.ndarray | None:
    if node.name in SIZE_ARITHMETIC and all(
        x.bound is not None and x.bound.size <= _SHORT for x in inputs
    ):
        with suppress(ArithmeticError, IndexError, ValueError):  # the rule then says what is wrong
            return evaluate(node, *(x.bound for x in inputs))[0]
    return None


def _cond(values: _Values, test: Value, *branches: Value) -> Padded:
    choice: Padded = values[test]
    if choice.is_known:
        return values[branches[0 if choice.array else 1]]
    sides = [values[x] for x in branches if x in values or "data" in x.node.attributes]
    require(bool(sides))
    a, b = sides[0], sides[-1]

    def either(one: Axis, other: Axis) -> Axis:
        if one.is_same(other):
            return one
        return Axis(max(one.length, other.length), jnp.where(choice.array, one.size, other.size))

    axes = [*map(either, a.axes, b.axes)]
    chosen = jnp.where(choice.array, a.resized(axes).array, b.resized(axes).array)
    bound = None if axes or a.bound is None or b.bound is None else np.maximum(a.bound, b.bound)
    return Padded(chosen, tuple(axes), bound)
