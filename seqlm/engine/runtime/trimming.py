"""Take out of each loop what nobody reads, so that its memory grows only if its outputs do."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter

from seqlm.engine.runtime.arithmetic import apply, check
from seqlm.engine.runtime.arrays import joined, row_at
from seqlm.engine.runtime.control import Loop
from seqlm.engine.runtime.program import Node, Shape, Value, nodes_for, rewritten, users_of


def trimmed(results: Sequence[Value]) -> list[Value]:
    if not any(node.name == "loop" for node in nodes_for(results)):
        return list(results)
    results = without_unread(rewritten(results, _final_state))
    users = users_of(nodes_for(results), results)

    def keep_last_rows(node: Node, inputs: Shape) -> Shape | None:
        if node.name != "loop":
            return None
        loop = Loop.of(node, inputs)
        outputs = node.outputs[1 + len(loop.states) :]
        reaches = (_reach(output, users) for output in outputs)
        loop.stacks = [
            s._replace(keep=s.keep or n) for s, n in zip(loop.stacks, reaches, strict=True)
        ]
        return loop.build().flat()

    return rewritten(results, keep_last_rows)


def leading_index(node: Node | None) -> int | slice | None:
    """What a node takes along the first axis, if that is all it does and is constant."""
    if node is None or node.name != "sliced" or len(node["pattern"]) > 1:
        return None
    numbers = [bound.number for bound in node.inputs[1:]]
    return None if None in numbers else joined(node["pattern"], numbers)[0]


def _skipped(index: int | slice | None) -> int | None:
    """The start of `[start:]`."""
    return index.start if isinstance(index, slice) and index == slice(index.start, None) else None


def _final_state(node: Node, inputs: Shape) -> Shape | None:
    """The last row of a state's history is the state that the loop ends with."""
    if leading_index(node) != -1:
        return None
    skipped = _skipped(leading_index(inputs[0].node)) or 0
    rows = inputs[0].node.inputs[0] if skipped else inputs[0]
    if not rows.made_by("loop"):
        return None
    loop = Loop.of(rows.node)
    place = rows.node.outputs.index(rows) - 1 - len(loop.states)
    depth = loop.stacks[place].prefix.shape[0].number if place >= 0 else None
    if not depth or skipped not in (0, depth):
        return None
    stack = loop.stacks[place]
    for state, final in zip(loop.states, rows.node.outputs[1:], strict=False):
        if state.next is stack.row and state.initial is row_at(stack.prefix, depth - 1):
            exists = [apply("greater", loop.steps, 0)] if skipped else []
            return (check(final, *exists, error=IndexError, message="the loop took no step"),)
    return None


def _reach(rows: Value, users: dict[Value, list[Node | None]]) -> int | None:
    """How many rows from the end are read, unless they are counted from the start."""
    most = 1
    for user in users.get(rows, ()):
        index = leading_index(user)
        first = index if isinstance(index, int) else _skipped(index)
        if first is None or (first >= 0 and isinstance(index, int)):
            return None
        further = 0 if first < 0 else _reach(user.outputs[0], users)  # type: ignore[union-attr]
        if further is None:
            return None
        most = max(most, abs(first) + further)
    return most


def without_unread(results: Sequence[Value]) -> list[Value]:
    """The loops lose the sequences, states and stacks that the results do not depend on."""
    live = live_values(results)

    def drop(node: Node, inputs: Shape) -> Sequence[Value] | None:
        if node.name != "loop":
            return None
        old, loop = Loop.of(node), Loop.of(node, inputs)
        stacks = node.outputs[1 + len(old.states) :]
        is_kept = [True, *(s.previous in live for s in old.states), *(s in live for s in stacks)]
        flags = iter(is_kept[1:])
        smaller = replace(
            loop,
            sources=[
                s for s, was in zip(loop.sources, old.sources, strict=True) if was.row in live
            ],
            states=[state for state in loop.states if next(flags)],
            stacks=[stack for stack in loop.stacks if next(flags)],
        )
        new = iter(smaller.build().flat())
        return [next(new) if kept else y for y, kept in zip(node.outputs, is_kept, strict=True)]

    return rewritten(results, drop)


def live_values(
    results: Sequence[Value], inputs_of: Callable[[Node], Shape] = attrgetter("inputs")
) -> set[Value]:
    """What the results depend on, which of a loop is only some of its parts."""
    live: set[Value] = set()
    feeds: dict[Value, Shape] = {}
    loops: dict[Node, Loop] = {}
    pending = list(results)
    while pending:
        if (value := pending.pop()) in live:
            continue
        live.add(value)
        node = value.node
        if node.name != "loop":
            pending += [*inputs_of(node), *feeds.get(value, ())]
            continue
        if node not in loops:
            loop = loops[node] = Loop.of(node)
            feeds |= {feed[0]: feed for feed in (*loop.sources, *loop.states)}
            pending += filter(None, (loop.steps, loop.until))
        parts = [(), *loops[node].states, *(stack[:3] for stack in loops[node].stacks)]
        pending += filter(None, parts[node.outputs.index(value)])
    return live
