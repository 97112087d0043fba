"""Spare Aesara work that makes compiling slow."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import reduce
from itertools import islice
from pathlib import Path
from types import FrameType
from typing import Any

import aesara.tensor as at
import numpy as np
from aesara import config
from aesara.compile.builders import infer_shape
from aesara.graph import Apply, Constant, FunctionGraph, Variable, utils
from aesara.graph import basic as graphs
from aesara.graph.utils import MethodNotDefined
from aesara.scan import op as loops
from aesara.tensor import basic
from aesara.tensor.elemwise import Elemwise
from aesara.tensor.rewriting.basic import constant_folding

from seqlm.engine.patches.patching import FAULTS, Original
from seqlm.engine.patches.threads import COMPILING

_MOST_ELEMENTS_IN_PYTHON = 100_000  # Aesara may visit them one at a time
_LARGEST_GRAPH_TO_REWRITE = 30  # variables
_LARGEST_STEP_TO_INFER = 200  # variables
_ONE, _TRUTH = at.constant(1), at.TensorType("bool", ())


@FAULTS.around(constant_folding, "fn", test="test_constants_are_folded_without_the_compiler")
def _fold_constants_in_python(fold: Original, fgraph: FunctionGraph, node: Apply) -> Any:
    """The C++ compiler would run for every constant expression."""
    if not all(isinstance(variable, Constant) for variable in node.inputs):
        return False
    is_large = isinstance(node.op, Elemwise) and any(
        variable.data.size > _MOST_ELEMENTS_IN_PYTHON for variable in node.inputs
    )
    if not is_large:
        with suppress(MethodNotDefined, NotImplementedError), _in_python():  # or it has only C code
            return fold(fgraph, node)
    return fold(fgraph, node)


@contextmanager
def _in_python() -> Iterator[None]:
    with COMPILING, config.change_flags(cxx=""), np.errstate(all="ignore"):
        yield


@FAULTS.around(constant_folding, "fn", test="test_a_constant_expression_fails_only_when_it_runs")
def _leave_errors_to_the_call(fold: Original, fgraph: FunctionGraph, node: Apply) -> object:
    """A constant expression that cannot be computed may lie in a branch that is never taken."""
    try:
        return fold(fgraph, node)
    except Exception:
        if _can_run(node):  # so the fault is the rewrite's
            raise
        return False


def _can_run(node: Apply) -> bool:
    cells = {x: [x.data] for x in node.inputs} | {y: [None] for y in node.outputs}
    try:
        with _in_python():
            node.op.make_thunk(node, cells, {x: [x in node.inputs] for x in cells}, [])()
    except Exception:  # a call that needs the value raises it again, with the user's line
        return False
    return True


_LIBRARIES = (
    str(Path(graphs.__file__).parents[1]),
    *(str(Path(__file__).parents[2] / name) for name in ("engine", "compat")),
)


@FAULTS.around(utils, "simple_extract_stack", test="test_a_variable_remembers_its_users_line")
def _note_the_users_lines(
    _: Original, frame: FrameType | None = None, limit: int | None = None, skips: object = None
) -> list[tuple[str, int, str, None]]:
    """Each new variable reads the source of its callers, who may all be within the libraries."""
    trace: list[tuple[str, int, str, None]] = []
    frame = frame or sys._getframe(1)
    while frame and len(trace) != limit:
        code = frame.f_code
        if not (skips and code.co_filename.startswith(_LIBRARIES)):
            trace.append((code.co_filename, frame.f_lineno, code.co_name, None))
        frame = frame.f_back
    return trace[::-1]


@FAULTS.around(graphs, "ancestors", test="test_a_walk_looks_its_blockers_up")
def _look_blockers_up(walk: Original, variables: Any, blockers: Any = None) -> Any:
    """Aesara compares each variable of a loop with each of the loop's inputs."""
    return walk(variables, blockers and set(blockers))


def _has_more_than(count: int, outputs: Any) -> bool:
    """Whether a graph has more variables than that. It is not walked any further."""
    return next(islice(graphs.ancestors(outputs), count, None), None) is not None


@FAULTS.declare("aesara.scan.op.infer_shape", test="test_a_large_step_is_measured")
def _measure_large_steps(outs: Any, inputs: Any, input_shapes: Any) -> Any:
    """Every rewrite of a loop makes a new one, whose shapes Aesara works out from the start.

    A shape in terms of the step's own results makes it measure the loop's result instead.
    """
    if not _has_more_than(_LARGEST_STEP_TO_INFER, outs):
        return infer_shape(outs, inputs, input_shapes)
    return [tuple(out.shape) if isinstance(out.type, at.TensorType) else None for out in outs]


loops.infer_shape = _measure_large_steps  # `around` would change it for `OpFromGraph` too


_replaced: ContextVar[dict[Variable, dict[Variable, Variable]]] = ContextVar("replaced")


@FAULTS.around(loops.Scan, "L_op", test="test_the_gradients_of_a_step_share_their_nodes")
def _share_nodes_among_gradients(differentiate: Original, *arguments: Any) -> Any:
    """To put in a loop's stored outputs, Aesara copies each input's gradient for each output.

    The copies make the backward step many times as large, until a rewrite merges them again.
    """
    token = _replaced.set({})
    try:
        return differentiate(*arguments)
    finally:
        _replaced.reset(token)


def _replace_equal(
    gradient: Variable | None, output: Variable, stored: Variable
) -> Variable | None:
    if gradient is None:
        return None
    new = _replaced.get().setdefault(stored, {})
    pending = [gradient]
    while pending:
        x = pending[-1]
        node = x.owner
        if x in new:
            pending.pop()
        elif x is output or _is_equal(x, output):
            new[x] = x.type.filter_variable(stored)
        elif node is None:
            new[x] = x
        elif waiting := [operand for operand in node.inputs if operand not in new]:
            pending += waiting
        else:
            inputs = [new[operand] for operand in node.inputs]
            copy = node if inputs == node.inputs else node.clone_with_new_inputs(inputs)
            for old, made in zip(node.outputs, copy.outputs, strict=True):
                new.setdefault(old, stored if old is output else made)
    return new[gradient]


def _is_equal(x: Variable, y: Variable) -> bool:
    is_alike = x.owner.op == y.owner.op if x.owner and y.owner else isinstance(x, Constant)
    return is_alike and graphs.equal_computations([x], [y])


loops.forced_replace = _replace_equal


@FAULTS.around(basic, "infer_static_shape", test="test_zeros_leave_a_large_graph_alone")
def _infer_static_shapes_locally(infer: Original, shape: Any) -> Any:
    """Each `zeros` copies and rewrites the whole graph above it, which is slow after a loop."""
    sizes = [at.as_tensor_variable(size, ndim=0) for size in shape]
    is_small = not _has_more_than(_LARGEST_GRAPH_TO_REWRITE, sizes)
    if is_small or any("int" not in size.dtype for size in sizes):
        return infer(sizes)
    return sizes, tuple(int(s.data) if isinstance(s, Constant) else None for s in sizes)


@FAULTS.around(Elemwise, "infer_shape", test="test_inferred_shapes_are_brief")
def _broadcast_shapes_briefly(
    _: Original, op: Elemwise, fgraph: FunctionGraph, node: Apply, shapes: list[Any]
) -> list[Any]:
    """Aesara builds twenty nodes for each axis of each Op, which makes rewriting a loop slow."""
    shape = []
    for axis, static in enumerate(zip(*(x.type.shape for x in node.inputs), strict=True)):
        sizes = [s[axis] for s, known in zip(shapes, static, strict=True) if known != 1]
        shape.append(reduce(_joint_size, dict.fromkeys(sizes or [shapes[0][axis]])))
    return [tuple(shape)] * len(node.outputs)


def _joint_size(size: Any, other: Any) -> Any:
    """`switch(eq(size, 1), other, size)`. Checking the types would take most of the time."""
    size, other = (at.cast(x, "int64") for x in (size, other))
    if config.compute_test_value != "off":  # only a call of an Op computes them
        return at.switch(at.eq(size, 1), other, size)
    is_one = Apply(at.eq, [size, _ONE], [_TRUTH()]).out
    return Apply(at.switch, [is_one, other, size], [at.lscalar()]).out
