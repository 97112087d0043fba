"""The CPU back end: a few passes, and then the C++ interpreter runs the program in one call."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from seqlm.engine.runtime.cpu.accumulating import accumulated
from seqlm.engine.runtime.cpu.batching import batch_loops
from seqlm.engine.runtime.cpu.committing import move_commits_last
from seqlm.engine.runtime.cpu.encoding import Encoder, counted, handler_for, kind_words
from seqlm.engine.runtime.cpu.formulas import is_formula
from seqlm.engine.runtime.cpu.fusion import fused
from seqlm.engine.runtime.cpu.softmax import with_softmax_parts
from seqlm.engine.runtime.errors import annotate
from seqlm.engine.runtime.program import Node, Value, nodes_for, rewritten
from seqlm.engine.runtime.schedule import Step, scheduled
from seqlm.engine.runtime.signature import Signature
from seqlm.engine.runtime.trimming import without_unread
from seqlm.kernels import interpreter


def can_run(results: Sequence[Value]) -> bool:
    """Taking work out of a loop adds an axis for each loop around it."""
    values = (y for node in nodes_for(results) for y in node.outputs)
    fits = all(y.ndim + len(y.node.scopes) <= interpreter.MOST_AXES for y in values)
    return fits and interpreter.is_available()


class Interpreted:
    """`run(*arguments)` gives the outputs, and puts the updates into their cells."""

    def __init__(self, signature: Signature, results: Sequence[Value], is_timed: bool) -> None:
        inputs = signature.inputs
        if any(node.name == "loop" for node in nodes_for(results)):
            results = without_unread(rewritten(results, batch_loops))
        results = accumulated(with_softmax_parts(results))
        pairs = zip(results[::-1], signature.updated[::-1], strict=False)
        updates = {new: inputs[place] for new, place in pairs if place in signature.mutable}
        block = scheduled(results, partial(fused, is_formula=is_formula, updates=updates))
        is_native = {turn.step: bool(handler_for(turn.step.node)) for turn in block.turns}
        commits, targets = move_commits_last(block, updates, is_native)
        block.plan_releases()

        encoder, split = Encoder(inputs, targets), len(block.turns) - commits
        code = encoder.block(block.turns[:split]) + encoder.block(block.turns[split:])
        code += counted(map(encoder.register, results)) + counted(signature.updated)
        code += [len(inputs), *chain.from_iterable(_input_words(signature))]
        constants = [x for x in encoder.registers if x.node.name in ("scalar", "constant")]
        code.append(len(constants))
        for x in constants:
            code += [encoder.register(x), encoder.keep(x.node["data"]), *kind_words(x)]
        self._steps = encoder.steps
        self._clock = np.zeros((len(encoder.steps), 2)) if is_timed else None
        self.run: Callable[..., list[Any]] = interpreter.load(
            [len(encoder.registers), *code],
            encoder.objects,
            signature.cells,
            signature.convert,
            partial(_annotate, encoder.steps),
            self._clock,
        )

    def take_times(self) -> Iterator[tuple[Node, float, int, bool]]:
        """Since the last time: for each node its seconds, its runs, and whether it is in C++."""
        assert self._clock is not None
        for step, (seconds, runs) in zip(self._steps, self._clock.tolist(), strict=True):
            for node in step.nodes if step and runs else ():
                yield node, seconds / len(step.nodes), int(runs), bool(handler_for(node))  # type: ignore[union-attr]
        self._clock[:] = 0


def _input_words(signature: Signature) -> Iterator[list[int]]:
    for place, x in enumerate(signature.inputs):
        lengths = (-1 if n.number is None else n.number for n in x.shape)
        is_donated = place in signature.mutable and place in signature.updated
        yield [*kind_words(x), is_donated, signature.numbers[place], *lengths]


def _annotate(
    steps: Sequence[Step | None], error: BaseException, number: int, shapes: Sequence[Any]
) -> None:
    if step := steps[number]:
        known = dict(zip(step.inputs, shapes, strict=True))
        node = _first_misfit(step.nodes, known) if is_formula(step.node) else step.node
        annotate(error, node, [known.get(x) if x.ndim else None for x in node.inputs])


def _first_misfit(nodes: Sequence[Node], shapes: dict[Value, Any]) -> Node:
    """Which of a formula's nodes failed. `shapes` is extended with those of its results."""
    for node in nodes:
        try:
            shapes[node.outputs[0]] = np.broadcast_shapes(*(shapes[x] or () for x in node.inputs))
        except ValueError:
            return node
    fallible = ("floor_divide", "remainder")
    return next((n for n in nodes if n.attributes.get("function") in fallible), nodes[-1])
