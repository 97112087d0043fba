"""Write a traced step as the tables that the kernels read."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from seqlm.engine.plans.rows import batch_size, row_axes
from seqlm.engine.plans.scheduling import schedule
from seqlm.engine.plans.values import Formula, Memory, Source, Unsupported, View
from seqlm.kernels.plans import AXES, KINDS, Plan

_ALIGNMENT = 16  # elements


class Encoded(NamedTuple):
    """The plan's blocks are its scratch space, its `constants`, and then its `sources`."""

    plan: Plan
    scratch_size: int
    constants: np.ndarray
    sources: list[Source]


def encode(goals: Sequence[Formula], real: str) -> Encoded:
    """A plan that stores the `goals`, after all else that it does."""
    layout = _Layout()
    instructions: list[tuple[int, ...]] = []
    operands: list[tuple[int, ...]] = []
    lines: list[tuple[int, ...]] = []
    scheduled = schedule(goals)
    rows = batch_size([instruction.outputs[0] for _, instruction in scheduled])
    split = [(time, i, row_axes(i.kind, i.inputs, i.outputs, rows)) for time, i in scheduled]
    # Threads wait for each other between instructions that they share out in different ways.
    split.sort(key=lambda entry: (entry[0], entry[2] is None))
    for _, (kind, inputs, outputs, own), axes in split:
        counts = len(operands), len(inputs), len(outputs), len(lines), len(own)
        instructions.append((KINDS.index(kind), *counts, rows if axes else 0))
        operands += map(layout.describe, [*inputs, *outputs], axes or repeat(-1))
        lines += own
    plan = Plan(*(np.array(table, "int64") for table in (instructions, operands, lines)))
    return Encoded(plan, layout.scratch_size, np.array(layout.constants, real), layout.sources)


class _Layout:
    """Gives each memory its place in one of the blocks."""

    def __init__(self) -> None:
        self.scratch_size = 0
        self.constants: list[float] = []
        self.sources: list[Source] = []
        self._places: dict[Memory, tuple[int, int]] = {}

    def describe(self, view: View, row_axis: int) -> tuple[int, ...]:
        missing = AXES - len(view.shape)
        if missing < 0 or 0 in view.shape:
            raise Unsupported
        if view.memory not in self._places:
            self._places[view.memory] = self._new_place(view.memory)
        block, start = self._places[view.memory]
        shape, strides = (1,) * missing + view.shape, (0,) * missing + view.array.strides
        return block, start + view.offset, *shape, *strides, row_axis

    def _new_place(self, memory: Memory) -> tuple[int, int]:
        size = memory.stand_in.size
        if memory.source:
            self.sources.append(memory.source)
            return 1 + len(self.sources), 0
        if memory.constant is not None:
            self.constants += memory.constant.ravel().tolist()
            return 1, len(self.constants) - size
        start = self.scratch_size
        self.scratch_size += size + -size % _ALIGNMENT
        return 0, start
