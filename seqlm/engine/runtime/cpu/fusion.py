"""Join element-wise nodes, and the reductions of their results, into formulas of one pass each."""

from collections.abc import Callable, Collection, Hashable, Sequence

from seqlm.engine.runtime.program import ONE, Node, Value
from seqlm.engine.runtime.schedule import Step


def fused(
    steps: list[Step],
    results: Sequence[Value],
    is_formula: Callable[[Node], bool],
    updates: Collection[Value],
) -> list[Step]:
    """What only `updates` need stays apart, so that it can run last and in place."""
    makers = {y: step for step in steps for y in step.outputs}
    users: dict[Step, list[Step]] = {step: [] for step in steps}
    for step in steps:
        for x in step.inputs:
            if x in makers:
                users[makers[x]].append(step)
    wanted = set(results)
    kinds = _kinds(steps, users, wanted, is_formula, updates)

    def can_join(first: Step, then: Step) -> bool:
        return first in kinds and first.node.name != "reduction" and kinds[first] == kinds.get(then)

    # Only steps of one stage are joined. Any other path between two steps leads to a later stage,
    # so no formula can come to wait for itself.
    stages: dict[Step, int] = {}
    for step in steps:
        before = (makers[x] for x in step.inputs if x in makers)
        stages[step] = max((stages[b] + (not can_join(b, step)) for b in before), default=0)
    leaders = {step: step for step in steps}

    def leader(step: Step) -> Step:
        while leaders[step] is not step:
            leaders[step] = leaders[leaders[step]]
            step = leaders[step]
        return step

    for step in reversed(steps):
        if users[step] and all(can_join(step, user) for user in users[step]):
            stages[step] = min(stages[user] for user in users[step])
        for user in users[step]:
            if can_join(step, user) and stages[user] == stages[step]:
                leaders[leader(step)] = leader(user)
    groups: dict[Step, list[Step]] = {}
    for step in steps:
        groups.setdefault(leader(step), []).append(step)
    return [
        _joined(group, users, wanted) if group[0] in kinds else group[0]
        for group in groups.values()
    ]


def _kinds(
    steps: Sequence[Step],
    users: dict[Step, list[Step]],
    wanted: set[Value],
    is_formula: Callable[[Node], bool],
    updates: Collection[Value],
) -> dict[Step, Hashable]:
    """For the steps that can be in a formula, what they must share to be in the same one."""
    kinds: dict[Step, Hashable] = {}
    late: set[Step] = set()
    for step in reversed(steps):
        node, result = step.node, step.outputs[0]
        is_candidate = is_formula(node)
        may_be_late = (is_candidate and node.name != "reduction") or node.name == "broadcast"
        if (
            may_be_late
            and (result in updates or result not in wanted)
            and late.issuperset(users[step])
        ):
            late.add(step)
        if is_candidate:
            domain = node.inputs[0].shape if node.name == "reduction" else result.shape
            kinds[step] = tuple(n is ONE for n in domain), step.guards, step in late
    return kinds


def _joined(group: list[Step], users: dict[Step, list[Step]], wanted: set[Value]) -> Step:
    members, made = set(group), {step.outputs[0] for step in group}
    inputs = dict.fromkeys(x for step in group for x in step.inputs if x not in made)
    seen = (s for s in group if s.outputs[0] in wanted or not members.issuperset(users[s]))
    return Step([s.node for s in group], [*inputs], [s.outputs[0] for s in seen], group[0].guards)
