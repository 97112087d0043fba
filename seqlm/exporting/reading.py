"""A compiled function as a program with names and weights, which the writers start from."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import compress
from typing import Any

import numpy as np
from aesara.compile.function.types import Function
from aesara.graph import Apply

from seqlm.core.errors import ArgumentError, ExportError
from seqlm.engine.runtime import REFERENCE, ProgramLinker
from seqlm.engine.runtime.arithmetic import unbroadcast
from seqlm.engine.runtime.control import Loop
from seqlm.engine.runtime.lowering import Lowering
from seqlm.engine.runtime.program import (
    OBJECT,
    Node,
    Rule,
    Shape,
    Value,
    nodes_for,
    rewritten,
    scalar,
    users_of,
)
from seqlm.engine.runtime.trimming import leading_index, live_values, trimmed
from seqlm.exporting import draws, expansions, kernels
from seqlm.exporting.refusing import refusal
from seqlm.kernels.cells import Recurrence

HasModule = Callable[[Recurrence, str], bool]
"""Whether a target has a node or a module for a cell in a dtype."""


@dataclass(frozen=True)
class Program:
    """Every name is distinct, but may be any text."""

    inputs: dict[str, Value]
    weights: dict[str, Value]
    outputs: dict[str, Value]
    updates: dict[str, Value]  # by the weight's name
    arrays: dict[str, np.ndarray]  # the weights' present values
    places: dict[str, int]  # of the inputs and the weights among the function's
    returns: type  # a list, a dict, the one array, or None
    keys: list[str]  # of such a dict

    def listed(self, found: Any) -> list[Any]:
        """The outputs, from what a call returned."""
        if self.returns is dict:
            return list(found.values())
        return list(found) if self.returns is list else [found] * len(self.outputs)

    @property
    def results(self) -> list[Value]:
        return [*self.outputs.values(), *self.updates.values()]

    @property
    def live(self) -> set[Value]:
        return live_values(self.results, read_by)

    @property
    def draws(self) -> bool:
        return any(value.made_by("random") for value in self.live)

    def with_results(self, results: Sequence[Value]) -> "Program":
        new = iter(results)
        outputs = {name: next(new) for name in self.outputs}
        return replace(self, outputs=outputs, updates={name: next(new) for name in self.updates})

    def through(self, *rules: Rule) -> "Program":
        results = self.results
        for rule in rules:
            results = rewritten(results, rule)
        return self.with_results(results)


def read_by(node: Node) -> Shape:
    """The inputs whose values a node needs."""
    if node.name == "placeholder":
        return ()
    return node.inputs[node["anchors"] :] if node.name == "random" else node.inputs


def read_program(function: Function, has_module: HasModule) -> Program:
    if not isinstance(function, Function):
        raise ArgumentError(
            f"only a compiled function can be exported, not {type(function).__name__}"
        )
    written = _as_written(function)
    shared: set[Apply] = set()  # cells whose weights something else reads too
    while True:
        program = _lowered(function, written, has_module, shared)
        users = users_of(
            (value.node for value in program.live if value is value.node.outputs[0]),
            program.results,
        )
        cells = [value.node for value in program.live if value.made_by("cell")]
        found = {
            node.origin.node
            for node in cells
            if node.origin
            and any(
                {*users[w]} - {node} for w in node.inputs[1:6] if w.dtype != OBJECT and w in users
            )
        }
        if not found:
            break
        shared |= found
    _refuse_what_is_left(program)
    return _without_prefixes(program.through(_without_checks))


def _as_written(function: Function) -> Function:
    """The same function, with only the rewrites that the runtime makes."""
    if isinstance(function.maker.linker, ProgramLinker) or not hasattr(function, "as_written"):
        return function
    options = {"mode": REFERENCE, "profile": False, "on_unused_input": "ignore"}
    return import_module("aesara.compile.function").pfunc(**function.as_written | options)


def _lowered(
    function: Function, written: Function, has_module: HasModule, shared: Collection[Apply]
) -> Program:
    graph, specs = written.maker.fgraph, written.maker.inputs
    updated = {place: output for output, place in (graph.update_mapping or {}).items()}
    is_weight = [spec.shared or spec.update is not None for spec in specs]
    values = {
        place: written.input_storage[place].data for place, is_one in enumerate(is_weight) if is_one
    }
    fixed = {graph.inputs[place] for place in values.keys() - updated.keys()}

    def is_module(node: Apply, given: Any) -> bool:
        are_stored = all(
            w in fixed or v.dtype == OBJECT
            for w, v in zip(node.inputs[1:6], given[1:6], strict=True)
        )
        return are_stored and node not in shared and has_module(node.op.cell, given.x.dtype)

    rules = kernels.rules_for(is_module) | draws.RULES | expansions.RULES
    inputs, results = Lowering(REFERENCE.optimizer, rules).program(graph)
    lengths = {
        symbolic: scalar(length)
        for place in values.keys() - updated.keys()
        for symbolic, length in zip(inputs[place].shape, np.shape(values[place]), strict=False)
    }
    results = trimmed(rewritten(results, given=lengths))
    returned = results[: len(results) - len(updated)]
    updates = {place: results[output] for place, output in updated.items()}
    generators = [node.inputs[0] for node in nodes_for(results) if node.name == "random"]
    wanted = (y for place, y in updates.items() if not _feeds(inputs[place], y, generators))
    live = live_values([*returned, *wanted], read_by)
    kept = [
        place
        for place in values
        if inputs[place] in live or (place in updates and updates[place] in live)
    ]
    given = [place for place, is_one in enumerate(is_weight) if not is_one]
    stems = [
        graph.inputs[p].name
        or specs[p].name
        or (f"input_{given.index(p)}" if p in given else f"weights_{kept.index(p)}")
        for p in [*given, *kept]
    ]
    keys = written.output_keys or [spec.variable.name for spec in written.maker.outputs]
    names = distinct_names(
        [*stems, *(f"output_{i}" if key is None else str(key) for i, key in enumerate(keys))]
    )
    name_of = dict(zip([*given, *kept], names, strict=False))
    returns = dict if written.output_keys else np.ndarray if function.unpack_single else list
    return Program(
        {name_of[place]: inputs[place] for place in given},
        {name_of[place]: inputs[place] for place in kept},
        dict(zip(names[len(stems) :], returned, strict=True)),
        {name_of[place]: updates[place] for place in kept if place in updates},
        {name_of[place]: np.array(values[place]) for place in kept},
        {name: place for place, name in name_of.items()},
        type(None) if function.return_none else returns,
        list(map(str, written.output_keys or ())),
    )


def _feeds(weight: Value, update: Value, generators: Sequence[Value]) -> bool:
    """Whether a weight is the state of a generator, for which the target has its own."""
    is_passed_through = not live_values([update], _passed_on).isdisjoint(generators)
    return is_passed_through or weight in live_values(generators, _passed_on)


def _passed_on(node: Node) -> Shape:
    if node.name in ("placeholder", "size", "random"):
        return ()
    return node.inputs[1:] if node.name == "cond" else node.inputs[:1]


def distinct_names(stems: Sequence[str], taken: Collection[str] = ()) -> list[str]:
    names: dict[str, None] = {}
    for stem in stems:
        name = stem = re.sub(r"[\x00-\x1f\ud800-\udfff]", "_", stem)
        number = 1
        while name in names or name in taken or (number > 1 and name in stems):
            name = f"{stem}_{(number := number + 1)}"
        names[name] = None
    return list(names)


def _refuse_what_is_left(program: Program) -> None:
    live = program.live
    nodes = [node for node in nodes_for(program.results) if live.intersection(node.outputs)]
    streams: dict[object, frozenset[object]] = {}
    rows = {s.row for node in nodes if node.name == "loop" for s in Loop.of(node).sources}
    for node in nodes:
        if node.name == "call":
            raise refusal(
                node, "it cannot be exported, as only its own Python or C code says what it does"
            )
        if node.name == "random":
            is_repeated = streams.setdefault(node["stream"], node.scopes) != node.scopes
            if is_repeated or unbroadcast(node.inputs[0]) in rows:
                raise refusal(
                    node, "a loop's gradient needs its draws again, which the target cannot give"
                )
    for name, value in (program.inputs | program.weights | program.outputs).items():
        if value.dtype == OBJECT or "complex" in value.dtype:
            raise ExportError(f"{name} is no array of real numbers, and cannot be exported")


def _without_checks(node: Node, inputs: Shape) -> Shape | None:
    return inputs[:1] if node.name == "check" else None


def _without_prefixes(program: Program) -> Program:
    """`scan` puts the initial state before the others, and then cuts it off again."""
    users = users_of(nodes_for(program.results), program.results)
    bare: set[Value] = set()

    def is_cut_off(output: Value, prefix: Value) -> bool:
        cut = slice(prefix.shape[0].number, None)
        return bool(cut.start) and all(leading_index(user) == cut for user in users.get(output, ()))

    def rule(node: Node, inputs: Shape) -> Shape | None:
        if node.name == "sliced" and node.inputs[0] in bare:
            return inputs[:1]
        if node.name != "loop":
            return None
        loop = Loop.of(node, inputs)
        outputs = node.outputs[1 + len(loop.states) :]
        are_cut = [is_cut_off(y, s.prefix) for y, s in zip(outputs, loop.stacks, strict=True)]
        pairs = zip(loop.stacks, are_cut, strict=True)
        loop.stacks = [
            s._replace(prefix=loop.no_rows(s.row)) if is_cut else s for s, is_cut in pairs
        ]
        bare.update(compress(outputs, are_cut))
        return loop.build().flat()

    return program.through(rule)
