"""The order in which a program's nodes run, under which conditions, and when values are let go."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from seqlm.engine.runtime.control import Loop
from seqlm.engine.runtime.program import Node, Value, nodes_for

Guard = tuple[tuple[Value, bool], ...]
"""The tests of some `cond`s, outermost first, and how each must come out."""

_GIVEN = ("placeholder", "constant", "scalar")


@dataclass(eq=False)
class Step:
    """One node, or several that are fused. A loop has its `body`."""

    nodes: list[Node]
    inputs: list[Value]
    outputs: list[Value]
    guards: frozenset[Guard]  # it is needed if any of them holds
    body: "Block | None" = None

    @property
    def node(self) -> Node:
        return self.nodes[-1]


@dataclass
class Turn:
    """A step, which runs if the guard holds. Nothing later reads the `spent` values."""

    step: Step
    guard: Guard
    spent: list[Value] = field(default_factory=list)


@dataclass
class Block:
    """The whole program, or the step of a loop."""

    turns: list[Turn]
    results: list[Value]
    captured: list[Value]  # what it reads that is computed around it

    def plan_releases(self) -> None:
        """Fill in what each turn spends, once their order is settled."""
        seen = {*self.results, *self.captured}
        for turn in reversed(self.turns):
            touched = dict.fromkeys([*turn.step.inputs, *turn.step.outputs])
            turn.spent = [x for x in touched if x not in seen and x.node.name not in _GIVEN[1:]]
            seen.update(touched, (test for test, _ in turn.guard))
            if turn.step.body:
                turn.step.body.plan_releases()


Fuse = Callable[[list[Step], Sequence[Value]], list[Step]]
"""Joins some of a block's steps, which come in a possible order, given the block's results."""


def scheduled(results: Sequence[Value], fuse: Fuse | None = None, scope: object = None) -> Block:
    steps: dict[Node, Step] = {}
    captured: dict[Value, None] = {}

    def is_inside(node: Node) -> bool:
        return scope is None or scope in node.scopes

    def operands(node: Node) -> Sequence[Value]:
        if node.name in _GIVEN or not is_inside(node):
            return ()
        step = steps[node] = Step([node], list(node.inputs), list(node.outputs), frozenset())
        if node.name == "loop":
            loop = Loop.of(node)
            step.body = scheduled(loop.step_results, fuse, loop.scope)
            lengths = (stack.length for stack in loop.stacks if stack.length)
            step.inputs = [*loop.operands, *lengths, *step.body.captured]
        return step.inputs

    order = [steps[node] for node in nodes_for(results, operands) if node in steps]
    for value in [*results, *(x for step in order for x in step.inputs)]:
        if not is_inside(value.node):
            captured[value] = None
    _find_guards(order, results)
    turns = _in_turns(fuse(order, results) if fuse else order, results)
    return Block(turns, list(results), list(captured))


def _needs(step: Step, guard: Guard) -> Iterator[tuple[Value, Guard]]:
    """A step's inputs, each with the guard under which it is read."""
    if step.node.name != "cond":
        return ((x, guard) for x in step.inputs)
    test, *branches = step.inputs
    sides = (guard if (test, side) in guard else (*guard, (test, side)) for side in (True, False))
    return iter([(test, guard), *zip(branches, sides, strict=True)])


def _find_guards(steps: Sequence[Step], results: Iterable[Value]) -> None:
    always = frozenset({()})
    if not any(step.node.name == "cond" for step in steps):
        for step in steps:
            step.guards = always
        return
    found: dict[Node, set[Guard]] = {value.node: {()} for value in results}
    for step in reversed(steps):
        step.guards = _fewest(found[step.node])
        for guard in step.guards:
            for value, needed_if in _needs(step, guard):
                found.setdefault(value.node, set()).add(needed_if)


def _fewest(guards: set[Guard]) -> frozenset[Guard]:
    """What both branches need is needed, and one guard may cover another."""
    for length in range(max(map(len, guards)), 0, -1):
        for *outer, (test, side) in [guard for guard in guards if len(guard) == length]:
            if (*outer, (test, not side)) in guards:
                guards.add(tuple(outer))
    return frozenset(g for g in guards if not any(g[:n] in guards for n in range(len(g))))


def _in_turns(steps: Sequence[Step], results: Iterable[Value]) -> list[Turn]:
    """Depth first, so that few values are alive at once."""
    makers = {value: step for step in steps for value in step.outputs}
    turns: list[Turn] = []
    seen: set[tuple[Step, Guard]] = set()
    path: list[tuple[Turn | None, Iterator[tuple[Value, Guard]]]] = [
        (None, ((value, ()) for value in results))
    ]
    while path:
        for value, wanted_if in path[-1][1]:
            if step := makers.get(value):
                guard = next(g for g in step.guards if g == wanted_if[: len(g)])
                if (step, guard) not in seen:
                    seen.add((step, guard))
                    path.append((Turn(step, guard), _needs(step, guard)))
                    break
        else:
            if turn := path.pop()[0]:
                turns.append(turn)
    return turns
