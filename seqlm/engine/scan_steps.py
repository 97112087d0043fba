"""Let code that runs in the step of any `aesara.scan` know the step's number, and carry a value.

`scan` tells a step neither, and only its caller can add an argument. So a layer leaves a mark in
the step's graph, and two patches of `scan` turn each mark into a real input of the loop. What
comes out is an ordinary `Scan`, whose gradient sees the same values. The patches sit inside
`scan`, so that they also reach a script which has imported that name already.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property

import aesara.tensor as at
import numpy as np
from aesara.compile.ops import ViewOp
from aesara.graph import Apply, Op, Variable
from aesara.graph.basic import io_toposort
from aesara.scan import basic
from aesara.scan.op import Scan
from aesara.scan.utils import expand_empty

from seqlm.engine.patches.patching import FAULTS, Original
from seqlm.engine.variables import Tensor

STEP_LIMIT = 2**31
"""A nested loop starts to count below this."""

# The limit's golden section, whose multiples lie as far from each other as any can.
_STRIDE = 1_327_217_885

_innermost: ContextVar["ScanStep | None"] = ContextVar("innermost", default=None)


class ScanStep:
    """The step of a `scan`, while its graph is being built."""

    def __init__(self) -> None:
        self.is_open = True
        self.is_chunk = False  # the loop around this one only cuts a sequence into equal parts
        self.has_padding = False  # the results of some steps are thrown away

    @cached_property
    def number(self) -> Tensor:
        """Counts the steps from 0. In a nested loop, each run has numbers of its own."""
        return _Mark(self, "number").put_on(at.constant(np.int64(0)))

    def carry(self, initial: Tensor, advance: Callable[[Tensor], Tensor]) -> Tensor:
        """`advance` of its own result at the step before, and at the first step of `initial`."""
        previous = _Mark(self, "previous")
        return _Mark(self, "next", previous).put_on(advance(previous.put_on(initial)))


def current_step() -> ScanStep | None:
    """The step of the innermost `scan` that is being built, if there is one."""
    return _innermost.get()


class _Mark(ViewOp):
    """The identity, which is right where it stays: `scan` makes no loop of a single step."""

    __props__ = ("key",)
    make_thunk = Op.make_thunk  # as C code, each mark would be an entry in Aesara's cache

    def __init__(self, step: ScanStep, role: str, previous: "_Mark | None" = None) -> None:
        self.step, self.role, self.previous, self.key = step, role, previous, object()

    def make_node(self, x: Tensor) -> Apply:
        return Apply(self, [x], [at.TensorType(x.dtype, (None,) * x.ndim)()])

    def put_on(self, x: Tensor) -> Tensor:
        self.original: Tensor = self(x)  # `scan` makes copies
        return self.original


_TEST = "test_an_own_scan_draws_and_differentiates_as_unroll_does"


@FAULTS.around(basic, "collect_new_shareds", test=_TEST)
@contextmanager
def _open_step(collect: Original) -> Iterator[list[Variable]]:
    """A layer cannot tell that it is in a step, and would draw one mask for all steps.

    `scan` calls the step function within this block.
    """
    token = _innermost.set(step := ScanStep())
    try:
        with collect() as created:
            yield created
    finally:
        step.is_open = False
        _innermost.reset(token)


@FAULTS.around(Scan, "__call__", test=_TEST)
def _make_inputs_of_marks(call: Original, op: Scan, *inputs: Tensor, **options: object) -> object:
    """Only the caller of `scan` can give a step its number or a new state, which layers need."""
    if not any(isinstance(node.op, _Mark) for node in op.fgraph.apply_nodes):
        return call(op, *inputs, **options)
    info, n_steps = op.info, inputs[0]
    marked = {n.op: n.out for n in op.fgraph.toposort() if isinstance(n.op, _Mark)}
    # The step may use the results of a step around it, which must not change within this loop.
    captured = [mark for mark in marked if mark.step.is_open]
    numbers = [mark for mark in marked if mark.role == "number" and mark not in captured]
    carried = {m.previous: m for m in marked if m.previous and m not in captured}
    fresh = {marked[mark]: marked[mark].type() for mark in (*numbers, *carried, *captured)}

    def inserted(items: Sequence[Tensor], place: int, new: Sequence[Tensor]) -> list[Tensor]:
        return [*items[:place], *new, *items[place:]]

    def inner(marks: Sequence[_Mark]) -> list[Tensor]:
        return [fresh[marked[mark]] for mark in marks]

    # The new sequences come first, the new states after the old, and the constants last.
    states = info.n_mit_sot + info.n_sit_sot
    taps = sum(map(len, info.tap_array))
    step_inputs = inserted(op.inner_inputs, info.n_seqs + taps, inner([*carried]))
    step_outputs = inserted(op.inner_outputs, states, [marked[m] for m in carried.values()])
    initial = _without_marks([marked[mark] for mark in carried], _at_first_step(op, inputs))
    histories = [expand_empty(value[None], n_steps) for value in initial]
    extended = Scan(
        [*inner(numbers), *step_inputs, *inner(captured)],
        _without_marks(step_outputs, fresh),
        replace(
            info,
            n_seqs=info.n_seqs + len(numbers),
            sit_sot_in_slices=info.sit_sot_in_slices + ((-1,),) * len(carried),
            n_non_seqs=info.n_non_seqs + len(captured),
        ),
        mode=op.mode,
        truncate_gradient=op.truncate_gradient,
        name=op.name,
        profile=op.profile,
        allow_gc=op.allow_gc,
        strict=op.strict,
    )
    outputs = extended(
        n_steps,
        *(_step_numbers(mark.step, n_steps) for mark in numbers),
        *inserted(inputs[1:], info.n_seqs + states, histories),
        *(mark.original for mark in captured),
        return_list=True,
    )
    return outputs[:states] + outputs[states + len(carried) :]


def _step_numbers(step: ScanStep, n_steps: Tensor) -> Tensor:
    numbers = at.arange(n_steps, dtype="int64")
    if (outer := current_step()) is None:
        return numbers
    return numbers + outer.number * (n_steps if step.is_chunk else _STRIDE) % STEP_LIMIT


def _at_first_step(op: Scan, inputs: Sequence[Tensor]) -> dict[Tensor, Tensor]:
    """For each input of the step, a value of its shape from outside the loop."""
    sources = op.get_oinp_iinp_iout_oout_mappings()["outer_inp_from_inner_inp"]
    outer = {x: inputs[sources[index]] for index, x in enumerate(op.inner_inputs)}
    return {
        x: value[0] if getattr(value, "ndim", 0) > getattr(x, "ndim", 0) else value
        for x, value in outer.items()
    }


def _without_marks(outputs: Sequence[Tensor], given: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """A copy of a graph, with the `given` replacements."""
    copies = dict(given)
    for node in io_toposort(list(given), outputs):
        arguments = [copies.get(x, x) for x in node.inputs]
        is_mark = isinstance(node.op, _Mark)
        results = arguments if is_mark else node.clone_with_new_inputs(arguments).outputs
        for old, new in zip(node.outputs, results, strict=True):
            copies.setdefault(old, new)
    return [copies.get(x, x) for x in outputs]
