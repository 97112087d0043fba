"""The primitives that decide what runs: `cond` and `loop`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from seqlm.engine.runtime.arithmetic import apply, zeros
from seqlm.engine.runtime.program import (
    ZERO,
    Kind,
    Node,
    Shape,
    Value,
    emit,
    new_placeholder,
    nodes_for,
    primitive,
)


@primitive
def cond(test: Value, then: Value, otherwise: Value) -> Value:
    """Only the value that the boolean scalar chooses is computed."""
    if test.number is not None or then is otherwise:
        return then if test.number else otherwise
    shape = [a if a is b else None for a, b in zip(then.shape, otherwise.shape, strict=True)]
    return emit("cond", [test, then, otherwise], (then.dtype, shape))[0]


class Source(NamedTuple):
    """At each step, `row` is the next row of `sequence`."""

    row: Value
    sequence: Value


class State(NamedTuple):
    """`previous` is `initial` at the first step, and then the last step's `next`."""

    previous: Value
    initial: Value
    next: Value


class Stack(NamedTuple):
    """The rows of `prefix`, and then `row` from each step."""

    prefix: Value
    row: Value
    length: Value | None = None  # if each step gives a block of rows, how many there are in all
    keep: int | None = None  # only so many of the last rows are wanted


class Results(NamedTuple):
    taken: Value  # the number of steps
    finals: Shape
    stacks: Shape

    def flat(self) -> Shape:
        return (self.taken, *self.finals, *self.stacks)


@dataclass
class Loop:
    """Takes so many `steps`, or stops after the one at which `until` is true.

    The step is the part of the program that depends on the loop's placeholders. Whatever else it
    reads is computed once, before the loop.
    """

    steps: Value
    scope: object = field(default_factory=object)
    sources: list[Source] = field(default_factory=list)
    states: list[State] = field(default_factory=list)
    stacks: list[Stack] = field(default_factory=list)
    until: Value | None = None

    @classmethod
    def of(cls, node: Node, inputs: Iterable[Value] | None = None) -> "Loop":
        return _unpacked(node.inputs if inputs is None else inputs, **node.attributes)

    def row_of(self, sequence: Value) -> Value:
        """A new placeholder for each row of a sequence."""
        row = new_placeholder(sequence.dtype, sequence.shape[1:], self.scope)
        self.sources.append(Source(row, sequence))
        return row

    def like(self, initial: Value) -> Value:
        """A new placeholder for a state that keeps its shape."""
        return new_placeholder(initial.dtype, initial.shape, self.scope)

    def no_rows(self, row: Value) -> Value:
        """An empty prefix for a stack."""
        return zeros(row.dtype, [ZERO, *(ZERO if self.varies(n) else n for n in row.shape)])

    def varies(self, value: Value) -> bool:
        return self.scope in value.node.scopes

    @property
    def placeholders(self) -> list[Value]:
        return [*(s.row for s in self.sources), *(s.previous for s in self.states)]

    @property
    def step_results(self) -> list[Value]:
        last = [self.until] if self.until else []
        return [*(s.next for s in self.states), *(s.row for s in self.stacks), *last]

    @property
    def operands(self) -> list[Value]:
        """What the loop starts from."""
        starts = [*(s.initial for s in self.states), *(s.prefix for s in self.stacks)]
        return [self.steps, *(s.sequence for s in self.sources), *starts]

    def step_nodes(self, results: Sequence[Value] | None = None) -> list[Node]:
        """The nodes of the step, with those of the loops within it."""
        wanted = self.step_results if results is None else results
        nodes = nodes_for(wanted, lambda node: node.inputs if self.scope in node.scopes else ())
        return [node for node in nodes if self.scope in node.scopes]

    def build(self) -> Results:
        inputs = [self.steps, *(x for some in [*self.sources, *self.states] for x in some)]
        inputs += [x for stack in self.stacks for x in stack[:3] if x]
        inputs += [self.until] if self.until else []
        finals = [(s.initial.dtype, self._fixed(s.previous.shape)) for s in self.states]
        taken, *results = emit(
            "loop",
            inputs,
            ("int64", ()),
            *finals,
            *map(self._kind, self.stacks),
            scope=self.scope,
            counts=(len(self.sources), len(self.states)),
            stacks=tuple((stack.length is not None, stack.keep) for stack in self.stacks),
        )
        stacks = results[len(finals) :]
        for value, stack in zip(stacks, self.stacks, strict=True):
            if self.until and stack.keep is None:
                value.shape = (apply("add", stack.prefix.shape[0], taken), *value.shape[1:])
        return Results(taken, tuple(results[: len(finals)]), tuple(stacks))

    def _fixed(self, shape: Shape) -> list[Value | None]:
        return [None if self.varies(length) else length for length in shape]

    def _kind(self, stack: Stack) -> Kind:
        total = apply("add", stack.prefix.shape[0], stack.length or self.steps)
        rest = self._fixed(stack.row.shape[stack.length is not None :])
        return stack.row.dtype, [None if self.until or stack.keep else total, *rest]


def _unpacked(
    inputs: Iterable[Value],
    scope: object,
    counts: tuple[int, int],
    stacks: Sequence[tuple[bool, int | None]],
) -> Loop:
    given = iter(inputs)
    return Loop(
        next(given),
        scope,
        [Source(*islice(given, 2)) for _ in range(counts[0])],
        [State(*islice(given, 3)) for _ in range(counts[1])],
        [Stack(next(given), next(given), next(given) if has else None, k) for has, k in stacks],
        next(given, None),
    )


@primitive
def loop(*inputs: Value, **attributes: object) -> Shape:
    return _unpacked(inputs, **attributes).build().flat()  # type: ignore[arg-type]
