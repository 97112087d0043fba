"""Put traced formulas and calls in order, and join the formulas into passes."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from graphlib import TopologicalSorter
from itertools import count
from typing import NamedTuple

from seqlm.engine.plans.values import Call, Formula, View, stored
from seqlm.kernels.plans import OPERATIONS

Work = Formula | Call


class Instruction(NamedTuple):
    kind: str
    inputs: Sequence[View]
    outputs: Sequence[View]
    lines: Sequence[tuple[int, ...]] = ()


def schedule(goals: Sequence[Formula]) -> list[tuple[int, Instruction]]:
    """Each instruction with its time. Formulas of one time and one shape make a pass."""
    order = in_order(goals)
    times = _times(order, goals)
    passes: dict[Hashable, list[Formula]] = defaultdict(list)
    calls = []
    for work in order:
        if isinstance(work, Call):
            calls.append((times[work], Instruction(work.kind, work.inputs, work.outputs)))
            continue
        passes[times[work], work.shape].append(work)
        work.operands = [
            stored(x) if isinstance(x, Formula) and times[x] < times[work] else x
            for x in work.operands
        ]
    return calls + [(times[formulas[0]], as_pass(formulas)) for formulas in passes.values()]


def _times(order: Sequence[Work], goals: Sequence[Formula]) -> dict[Work, int]:
    """The goals come last. For the rest, the aim is that few values go from pass to pass.

    So work that shares a formula is done at once, and other work only when it is needed.
    """
    needs = {work: list(_needs(work)) for work in order}
    uses = Counter(earlier for work in order for earlier, _ in needs[work])
    times: dict[Work, int] = {}
    can_wait: dict[Work, bool] = {}
    for work in order:
        times[work] = max((times[earlier] + gap for earlier, gap in needs[work]), default=0)
        can_wait[work] = all(gap or (can_wait[x] and uses[x] == 1) for x, gap in needs[work])
    latest = dict.fromkeys(order, max(times.values()))
    for work in reversed(order):
        if can_wait[work] or work in goals:
            times[work] = latest[work]
        for earlier, gap in needs[work]:
            latest[earlier] = min(latest[earlier], times[work] - gap)
    return times


def in_order(goals: Sequence[Work]) -> list[Work]:
    """The goals and all that they need, each after what it needs."""
    needs: dict[Work, list[Work]] = {}
    pending = list(goals)
    while pending:
        if (work := pending.pop()) not in needs:
            needs[work] = [earlier for earlier, _ in _needs(work)]
            pending += needs[work]
    return list(TopologicalSorter(needs).static_order())


def _needs(work: Work) -> Iterator[tuple[Work, bool]]:
    """What must come first, and whether it must be complete or can share a pass."""
    for operand in work.operands if isinstance(work, Formula) else work.inputs:
        if isinstance(operand, Formula):
            yield operand, False
        else:
            yield from ((writer, True) for writer in operand.memory.writers)
    yield from ((earlier, True) for earlier in getattr(work, "after", ()))


def _identity(operand: View | Formula) -> Hashable:
    """Operands with the same identity share a register."""
    if isinstance(operand, Formula):
        is_alias = operand.operation == "copy" and isinstance(operand.operands[0], Formula)
        return _identity(operand.operands[0]) if is_alias else operand
    numbers = operand.memory.constant
    if numbers is not None and numbers.size == 1:
        return numbers.tobytes()
    return operand.memory, operand.offset, operand.shape, operand.array.strides


def as_pass(formulas: Sequence[Formula]) -> Instruction:
    """The formulas are in order. A register is used again once its value is no longer needed."""
    kept = [(_identity(formula), formula.home) for formula in formulas if formula.home]
    computed = [formula for formula in formulas if _identity(formula) is formula]
    operands = [x for formula in computed for x in formula.operands]
    inputs = {_identity(x): x for x in operands if isinstance(x, View)}
    register = {identity: number for number, identity in enumerate(inputs)}
    uses = Counter([*map(_identity, operands), *(identity for identity, _ in kept)])
    unused, free = count(len(inputs)), list[int]()
    lines: list[tuple[int, ...]] = []
    for formula in computed:
        read = [*map(_identity, formula.operands)]
        for identity in read:
            uses[identity] -= 1
            if not uses[identity] and identity not in inputs:
                free.append(register[identity])
        register[formula] = free.pop() if free else next(unused)
        three = [register[identity] for identity in (read * 3)[:3]]
        lines.append((OPERATIONS.index(formula.operation), register[formula], *three))
    lines += [(0, 0, register[identity], 0, 0) for identity, _ in kept]
    return Instruction("pass", list(inputs.values()), [home for _, home in kept], lines)
