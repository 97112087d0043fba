"""Write a scheduled program as the words that the interpreter reads (`machine.h`)."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, groupby
from typing import Any

from seqlm.core.errors import InputError
from seqlm.engine.runtime.control import Loop
from seqlm.engine.runtime.cpu.formulas import formula_arguments, is_formula, recipe_for
from seqlm.engine.runtime.program import OBJECT, Node, Value
from seqlm.engine.runtime.reference import evaluate
from seqlm.engine.runtime.schedule import Step, Turn
from seqlm.kernels.interpreter import DTYPES, routine

Words = list[int]

# The primitives that only move elements about, whatever their dtype.
_MOVING = """
    size joint slice_length broadcast pack check cond transpose reshape sliced gather nonzero
    iota concatenate panels
""".split()


def handler_for(node: Node) -> int:
    """The address of the interpreter's routine, or 0 if it has none for these dtypes."""
    if node.name in _MOVING or node.name == "loop":
        return routine(node.name)
    if recipe_for(node):
        return routine("formula" if is_formula(node) else "scalar")
    if node.name in ("update", "scatter"):
        can_write = not node["add"] or node.outputs[0].dtype in DTYPES[1:11]
        return routine(node.name) if can_write else 0
    if node.name == "call":
        return 0
    typed = node.inputs[0] if node.name in ("argmax", "argsort") else node.outputs[-1]
    return routine(f"{node.name} {typed.dtype}")


class Encoder:
    """Gives each value a register, and collects the Python objects that instructions refer to."""

    def __init__(self, inputs: Sequence[Value], targets: Mapping[Value, Value]) -> None:
        self.registers = {x: place for place, x in enumerate(inputs)}
        self.objects: list[Any] = []
        self.steps: list[Step | None] = []  # by the number of the instruction
        self._targets = targets

    def register(self, value: Value) -> int:
        return self.registers.setdefault(value, len(self.registers))

    def keep(self, thing: Any) -> int:
        self.objects.append(thing)
        return len(self.objects) - 1

    def block(self, turns: Sequence[Turn]) -> Words:
        instructions: list[Words] = []
        for guard, group in groupby(turns, lambda turn: turn.guard):
            some = list(group)
            if not guard:
                instructions += map(self._turn, some)
                continue
            tests, sides = zip(*guard, strict=True)
            spent = [x for turn in some for x in turn.spent]
            body = [len(some), *chain.from_iterable(map(self._turn, some))]
            instructions.append(self._words(None, routine("when"), tests, [], spent, sides, body))
        return [len(instructions), *chain.from_iterable(instructions)]

    def _turn(self, turn: Turn) -> Words:
        step, node = turn.step, turn.step.node
        if not (handler := handler_for(node)):
            handler, arguments = routine("call"), self._call(node)
        elif is_formula(node):
            arguments = formula_arguments(step, self._targets)
        else:
            arguments = self._arguments(node)
        body = self.block(step.body.turns) if step.body else [0]
        return self._words(step, handler, step.inputs, step.outputs, turn.spent, arguments, body)

    def _words(
        self,
        step: Step | None,
        handler: int,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        spent: Sequence[Value],
        arguments: Iterable[int],
        body: Words,
    ) -> Words:
        self.steps.append(step)
        lists = (
            map(self.register, inputs),
            (x in spent and inputs.count(x) == 1 for x in inputs),  # it may be overwritten
            map(self.register, outputs),
            (self.register(x) for x in spent if x.ndim or x.dtype == OBJECT),
            arguments,
        )
        return [handler, len(self.steps) - 1, *chain.from_iterable(map(counted, lists)), *body]

    def _call(self, node: Node) -> Words:
        host = node["host"] if node.name == "call" else partial(evaluate, node)
        is_new = getattr(host, "gives_new_arrays", False)
        return [self.keep(host), is_new, *chain.from_iterable(map(kind_words, node.outputs))]

    def _arguments(self, node: Node) -> Words:
        get = node.attributes.get
        match node.name:
            case "elementwise" | "cast":
                return [recipe_for(node).own, DTYPES.index(node.outputs[0].dtype)]  # type: ignore[union-attr]
            case "size" | "concatenate":
                return [node["axis"]]
            case "transpose":
                return [-1 if axis is None else axis for axis in node["order"]]
            case "sliced" | "slice_length" | "update":
                codes = (
                    -1 if has is None else has[0] + 2 * has[1] + 4 * has[2]
                    for has in node["pattern"]
                )
                return [get("add", False), *codes]
            case "gather" | "scatter":
                return [-1 if node["wraps"] else self.keep(InputError), get("add", False)]
            case "check":
                return [self.keep(node["error"]), self.keep(node["message"])]
            case "gemm":
                return [bool(node.inputs[4].made_by("panels"))]
            case "cumulative":
                return [node["function"] == "multiply"]
            case "pool" | "unpool":
                return [get("function") == "maximum", *node["window"], *node["strides"]]
            case "correlate" | "correlate_to_filters" | "correlate_to_images":
                return [node["groups"], *node["strides"], *node["dilation"]]
            case "loop":
                return self._loop(Loop.of(node))
        return []

    def _loop(self, loop: Loop) -> Words:
        words = [len(loop.sources), len(loop.states), len(loop.stacks)]
        words += [self.register(loop.until) if loop.until else -1]
        words += [self.register(source.row) for source in loop.sources]
        own = [x for x in dict.fromkeys(loop.step_results) if loop.varies(x)]
        for state in loop.states:
            words += map(self.register, (state.previous, state.next))
        for stack in loop.stacks:
            length = self.register(stack.length) if stack.length else -1
            words += [self.register(stack.row), length, stack.keep or 0]
        return [*words, *map(self.register, own)]


def counted(words: Iterable[int]) -> Words:
    listed = list(words)
    return [len(listed), *listed]


def kind_words(value: Value) -> Words:
    return [DTYPES.index(value.dtype), value.ndim]
