"""Find the steps that can write a variable's new value over its old one.

They run last, after a rehearsal that checks their shapes and indices, so a call that fails has
changed nothing.
"""

from collections.abc import Mapping

from seqlm.engine.runtime.program import OBJECT, Node, Value
from seqlm.engine.runtime.schedule import Block, Step, Turn

# These give their first input, changed or seen another way.
_CHAINED = ("scatter", "update", "gemm", "transpose", "broadcast")
_FALLIBLE = ("floor_divide", "remainder")


def move_commits_last(
    block: Block, updates: Mapping[Value, Value], is_native: Mapping[Step, bool]
) -> tuple[int, dict[Value, Value]]:
    """`updates` leads from new values to old ones. Gives how many turns commit, and for the results
    of formulas among them, the input that each overwrites.
    """
    makers = {y: turn.step for turn in block.turns if not turn.guard for y in turn.step.outputs}
    commits: set[Step] = set()
    targets: dict[Value, Value] = {}
    for value, old in updates.items():
        chain = []
        while (step := makers.get(value)) and is_native[step] and value.ndim:
            chain.append(step)
            if step.node.name in _CHAINED:
                value = step.inputs[0]
                continue
            if old in step.inputs and all(map(_cannot_fail, step.nodes)):
                targets[value], value = old, old
            break
        if value is old:
            commits.update(chain)
    for turn in reversed(block.turns):  # what an earlier step reads must run early too
        step = turn.step
        read = (
            step.inputs
            if step not in commits
            else [x for x in step.inputs[1:] if x.dtype[0] != "f"]
        )
        commits.difference_update(makers.get(x) for x in read)
    last = _readers_first([turn for turn in block.turns if turn.step in commits], targets)
    block.turns = [turn for turn in block.turns if turn.step not in commits] + last
    return len(last), {new: old for new, old in targets.items() if makers[new] in commits}


def _cannot_fail(node: Node) -> bool:
    return node.name in ("elementwise", "cast") and node.attributes.get("function") not in _FALLIBLE


def _readers_first(turns: list[Turn], targets: Mapping[Value, Value]) -> list[Turn]:
    """A step that would overwrite what a later one reads makes a copy, which is to be avoided."""
    makers = {y: turn.step for turn in turns for y in turn.step.outputs}
    readers: dict[Value, list[Step]] = {}
    for turn in turns:
        for x in turn.step.inputs:
            readers.setdefault(x, []).append(turn.step)
    done: set[Step] = set()

    def is_ready(step: Step) -> bool:
        written = step.inputs[:1] if step.node.name in _CHAINED else map(targets.get, step.outputs)
        before = [makers[x] for x in step.inputs if x in makers]
        before += [other for x in written if x and x.dtype != OBJECT for other in readers[x]]
        return all(other in done or other is step for other in before)

    ordered, waiting = [], list(turns)
    while waiting:
        ordered.append(turn := next((t for t in waiting if is_ready(t.step)), waiting[0]))
        waiting.remove(turn)
        done.add(turn.step)
    return ordered
