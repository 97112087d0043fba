"""The walk over a program that all writers share. They differ in what they write for a node."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, TypeVar

from seqlm.engine.runtime.control import Loop
from seqlm.engine.runtime.program import Node, Value
from seqlm.engine.runtime.schedule import scheduled
from seqlm.engine.runtime.trimming import live_values
from seqlm.exporting.reading import read_by

Written = TypeVar("Written")


class Walker(Generic[Written]):
    """`written` has what stands for each value in the present block, or in one around it."""

    def __init__(self, results: Sequence[Value]) -> None:
        self.written: ChainMap[Value, Written] = ChainMap()
        self.live = live_values(results, read_by)

    def write(self, node: Node) -> Sequence[Written | None]:
        """Write a node whose inputs are written, but for a `cond`'s branches and a loop's step."""
        raise NotImplementedError

    def of(self, value: Value) -> Written:
        """Constants are written where they are read."""
        if value not in self.written:
            self._note(value.node)
        return self.written[value]

    def block(self, results: Sequence[Value], scope: object = None) -> list[Written]:
        for turn in scheduled(results, scope=scope).turns:
            outputs = [y for y in turn.step.outputs if y in self.live]
            if (
                outputs
                and not turn.guard
                and outputs[0] not in self.written
                and not self.waits(outputs[0])
            ):
                self._note(turn.step.node)
        return [*map(self.of, results)]

    def waits(self, value: Value) -> bool:
        """Whether a value is written only where it is read."""
        return False

    def live_part(self, node: Node) -> tuple[Loop, list[Value], list[Value]]:
        """A loop without what only anchors draws, its final states and its stacks."""
        loop = Loop.of(node)
        finals = {
            s: y
            for s, y in zip(loop.states, node.outputs[1:], strict=False)
            if s.previous in self.live
        }
        rest = zip(loop.stacks, node.outputs[1 + len(loop.states) :], strict=True)
        stacks = {y: stack for stack, y in rest if y in self.live}
        loop.sources = [source for source in loop.sources if source.row in self.live]
        loop.states, loop.stacks = list(finals), list(stacks.values())
        return loop, list(finals.values()), list(stacks)

    @contextmanager
    def inner(self, given: dict[Value, Written]) -> Iterator[None]:
        self.written = self.written.new_child(given)
        yield
        self.written = self.written.parents

    def _note(self, node: Node) -> None:
        found = self.write(node)
        pairs = zip(node.outputs, found, strict=False)
        self.written.update({value: some for value, some in pairs if some is not None})
