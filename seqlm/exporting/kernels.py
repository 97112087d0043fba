"""seqlm's own kernels as primitives, and draws as the target's own."""

from collections.abc import Callable, Sequence
from typing import Any

import aesara
import aesara.tensor as at
import numpy as np
from aesara.graph import Apply, FunctionGraph, Variable
from aesara.printing import Print
from aesara.tensor.basic import ARange
from aesara.tensor.type_other import NoneConst

from seqlm.engine.ops.base import is_absent
from seqlm.engine.ops.current import CurrentValues
from seqlm.engine.ops.grouped import GroupedOuter, GroupedProduct
from seqlm.engine.ops.lookup import DistinctRows
from seqlm.engine.ops.recurrent import Recurrent, RecurrentGradient
from seqlm.engine.ops.sampled import SampledLosses
from seqlm.engine.ops.skipping import KeptColumns
from seqlm.engine.ops.softmax import CrossEntropy, SoftmaxScores
from seqlm.engine.ops.zoneout import Hold
from seqlm.engine.runtime import arrays
from seqlm.engine.runtime.arithmetic import (
    apply,
    broadcast,
    cast,
    joint_shape,
    product,
    unbroadcast,
    zeros,
)
from seqlm.engine.runtime.arrays import as_matrix, concatenate, iota, reshape, scalars_of, with_axes
from seqlm.engine.runtime.lowering import shaping
from seqlm.engine.runtime.lowering.graph import inline
from seqlm.engine.runtime.program import (
    OBJECT,
    ONE,
    Shape,
    Value,
    constant,
    emit,
    nodes_for,
    primitive,
)
from seqlm.engine.streams import Draw
from seqlm.kernels.cells import Recurrence
from seqlm.kernels.layer import Operands
from seqlm.optim.skipping import CountSkip

_NO_TAPE = constant(None, OBJECT)


@primitive
def cell(*inputs: Value, recurrence: Recurrence) -> Shape:
    """A layer without masks, from the first eight `Operands`: its outputs and its final state."""
    given = Operands(*inputs)
    outputs = given.x.dtype, [*given.x.shape[:2], given.step_weights.shape[0]]
    finals = [(given.x.dtype, given.hidden.shape)] * len(recurrence.states)
    return emit("cell", inputs, outputs, *finals, recurrence=recurrence)


@primitive
def random(*inputs: Value, anchors: int, distribution: str, dtype: str, stream: object) -> Value:
    """Standard "uniform" or "normal" numbers, whose shape follows the first few inputs.

    Those `anchors` are never read. They keep the draw within the loops that it was made in.
    """
    options = {"anchors": anchors, "distribution": distribution, "dtype": dtype, "stream": stream}
    return emit("random", inputs, (dtype, inputs[anchors:]), **options)[0]


@primitive
def distinct(ids: Value) -> Shape:
    """The distinct ids of a vector, and for each element the place of its own among them."""
    return emit("distinct", [ids], ("int64", [None]), ("int64", ids.shape))


def _expanded(build: Callable[..., Sequence[Any]], node: Apply, inputs: Shape) -> list[Value]:
    """Lower what `build` makes of Aesara's own Ops in a node's place."""
    variables = [NoneConst if is_absent(x) else x.type() for x in node.inputs]
    given = {x: value for x, value in zip(variables, inputs, strict=True) if not is_absent(x)}
    outputs = [
        at.as_tensor_variable(np.float64(y) if isinstance(y, float) else y)
        for y in build(*variables)
    ]
    return inline(FunctionGraph(list(given), outputs), list(given.values()))


def _plain(node: Apply, *inputs: Value) -> list[Value]:
    return _expanded(node.op.plain, node, inputs)


def _scores(
    x: Variable, weights: Variable, bias: Variable, targets: Variable, mask: Variable
) -> list[Variable]:
    def where_real(values: Variable) -> Variable:
        return values if is_absent(mask) else at.switch(at.neq(mask, 0), values, 0)

    logits = at.dot(x, weights) + bias
    logprobs = at.special.log_softmax(logits, axis=-1)
    if is_absent(targets):
        return [where_real(logits.max(-1) - logprobs.max(-1))]
    ids = where_real(targets).flatten()
    picked = logprobs.reshape((ids.shape[0], bias.shape[0]))[at.arange(ids.shape[0]), ids]
    return [where_real(picked.reshape(targets.shape, ndim=targets.ndim))]


def _hold(node: Apply, *inputs: Value) -> list[Value]:
    def build(x: Variable, changes: Variable, mask: Variable) -> list[Variable]:
        real = at.ones_like(x) if is_absent(mask) else at.ones_like(x) * mask[:, :, None]

        def step(
            row: Variable, changes: Variable, real: Variable, held: Variable
        ) -> list[Variable]:
            takes = at.neq(changes * real, 0)
            if not node.op.adjoint:
                held = at.switch(takes, row, held)
                return [held, at.switch(real, held, 0)]
            held = held + at.switch(real, row, 0)
            return [at.switch(takes, 0, held), at.switch(takes, held, 0)]

        rows = [some[:: -1 if node.op.adjoint else 1] for some in (x, changes, real)]
        start = at.zeros(tuple(x.shape)[1:], x.dtype)
        return [aesara.scan(step, rows, [start, None])[0][1][:: -1 if node.op.adjoint else 1]]

    return _expanded(build, node, inputs)


def _kept_columns(node: Apply, x: Value, mask: Value) -> Value:
    """The columns stay in their places, as zeros, so that no shape depends on a draw."""
    kept = arrays.reduction(apply("abs", mask), function="maximum", axes=(0,), dtype=mask.dtype)
    return apply("where", with_axes(apply("not_equal", kept, 0), x.ndim - 1), x, 0)


def _distinct_rows(node: Apply, *inputs: Value) -> list[Value]:
    ids, places = distinct(
        concatenate(*(reshape(i, product(i.shape)) for i in inputs[::2]), axis=0)
    )
    rows = concatenate(*map(as_matrix, inputs[1::2]), axis=0)
    return [
        ids,
        arrays.scatter(zeros(rows.dtype, [ids.shape[0], rows.shape[1]]), rows, places, add=True),
    ]


def _grouped_product(node: Apply, x: Value, weights: Value, groups: Value) -> Value:
    rows = arrays.matmul(arrays.transpose(x, order=(0, None, 1)), arrays.gather(weights, groups))
    return arrays.transpose(rows, order=(0, 2))


def _grouped_outer(node: Apply, count: Value, left: Value, right: Value, groups: Value) -> Value:
    outer = apply("multiply", with_axes(left, after=1), arrays.transpose(right, order=(0, None, 1)))
    return arrays.scatter(zeros(outer.dtype, [count, *outer.shape[1:]]), outer, groups, add=True)


def _range(node: Apply, *bounds: Value) -> Value | None:
    if all("int" in x.dtype for x in bounds):
        return shaping.arange(node, *bounds)
    start, stop, step = (cast(x, dtype="float64") for x in bounds)
    count = cast(
        apply("ceil", apply("divide", apply("subtract", stop, start), step)), dtype="int64"
    )
    numbers = cast(iota(apply("maximum", count, 0)), dtype="float64")
    return apply("add", start, apply("multiply", numbers, step))


def _drawn(
    distribution: str, dtype: str, anchors: Shape, shape: Sequence[Value], stream: object
) -> Value:
    options = {"distribution": distribution, "dtype": dtype, "stream": stream}
    return random(*anchors, *shape, anchors=len(anchors), **options)  # type: ignore[arg-type]


def _mask(node: Apply, key: Value, batch: Value, positions: Value) -> Value | None:
    """A draw for each word id, say, is no independent number for each element, and is refused."""
    sources = nodes_for([positions], lambda n: () if n.name in ("size", "iota") else n.inputs)
    if any(n.name == "placeholder" and n.outputs[0].ndim for n in sources):
        return None
    op, rows = node.op, with_axes(positions, max(2 - positions.ndim, 0))
    batches = [(*[ONE] * (rows.ndim - 2), n, ONE) for n in (batch if op.by_row else ONE, batch)]
    shape = joint_shape(rows.shape, batches[0])
    sample = _drawn("uniform", op.dtype, (key, positions), shape, op.stream)
    if op.rate is not None:
        kept = cast(apply("greater_equal", sample, op.rate), dtype=op.dtype)
        sample = apply("multiply", kept, 1 / (1 - op.rate))
    return broadcast(sample, *joint_shape(shape, batches[1]))


def _mrg(node: Apply, streams: Value, vector: Value) -> list[Value]:
    sample = node.outputs[1]
    shape = scalars_of(vector, sample.ndim)
    return [streams, _drawn("uniform", sample.dtype, (streams,), shape, object())]


def _from_a_generator(
    name: object, node: Apply, state: Value, size: Value, parameters: Shape
) -> list[Value] | None:
    sample = node.outputs[1]
    if name == "binomial" and unbroadcast(parameters[0]).number == 1:
        name, parameters = "bernoulli", parameters[1:]
    if name not in ("uniform", "normal", "bernoulli") or size.shape[0].number not in (
        0,
        sample.ndim,
    ):
        return None
    dtype = sample.dtype if "float" in sample.dtype else "float64"
    first, *others = given = [
        with_axes(cast(x, dtype=dtype), sample.ndim - x.ndim) for x in parameters
    ]
    shape = scalars_of(size, size.shape[0].number) or joint_shape(*(x.shape for x in given))
    standard = _drawn("normal" if name == "normal" else "uniform", dtype, (state,), shape, object())
    if name == "bernoulli":
        return [state, apply("less", standard, first)]
    spread = others[0] if name == "normal" else apply("subtract", others[0], first)
    return [state, apply("add", first, apply("multiply", standard, spread))]


def rules_for(has_module: Callable[[Apply, Operands], bool]) -> dict[Any, Callable[..., Any]]:
    """`has_module` says whether the target runs a layer without masks as one node of its own."""

    def recurrent(node: Apply, *inputs: Value) -> list[Value]:
        has_masks = not all(map(is_absent, node.inputs[8:]))
        if has_masks or not has_module(node, Operands(*inputs)):
            return [*_plain(node, *inputs), _NO_TAPE]
        return [*cell(*inputs[:8], recurrence=node.op.cell), _NO_TAPE]

    return {
        Recurrent: recurrent,
        **dict.fromkeys([RecurrentGradient, CrossEntropy, SampledLosses], _plain),
        SoftmaxScores: lambda node, *inputs: _expanded(_scores, node, inputs),
        CurrentValues: lambda node, *inputs: _expanded(node.op.settle, node, inputs),
        CountSkip: lambda node, streak, *_: apply("add", streak, 1),
        Hold: _hold,
        KeptColumns: _kept_columns,
        DistinctRows: _distinct_rows,
        GroupedProduct: _grouped_product,
        GroupedOuter: _grouped_outer,
        ARange: _range,
        Draw: _mask,
        "aesara.sandbox.rng_mrg.mrg_uniform": _mrg,
        "aesara.tensor.random.op.RandomVariable": lambda node, state, size, _, *given: (
            _from_a_generator(node.op.name, node, state, size, given)
        ),
        "seqlm.compat.theano.sampling.RandomFunction": lambda node, state, size, *given: (
            _from_a_generator(node.op.fn, node, state, size, given)
        ),
        **dict.fromkeys([Print, "seqlm.engine.xla.variables.Fetch"], lambda node, x: x),
    }
