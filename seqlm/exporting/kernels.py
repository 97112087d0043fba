"""seqlm's own kernels as primitives."""

from collections.abc import Callable
from typing import Any

import aesara
import aesara.tensor as at
from aesara.graph import Apply, Variable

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
    product,
    zeros,
)
from seqlm.engine.runtime.arrays import as_matrix, concatenate, reshape, with_axes
from seqlm.engine.runtime.program import (
    OBJECT,
    Shape,
    Value,
    constant,
    emit,
    primitive,
)
from seqlm.exporting.expansions import expanded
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
def distinct(ids: Value) -> Shape:
    """The distinct ids of a vector, and for each element the place of its own among them."""
    return emit("distinct", [ids], ("int64", [None]), ("int64", ids.shape))


def _plain(node: Apply, *inputs: Value) -> list[Value]:
    return expanded(node.op.plain, node, inputs)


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

    return expanded(build, node, inputs)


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
        SoftmaxScores: lambda node, *inputs: expanded(_scores, node, inputs),
        CurrentValues: lambda node, *inputs: expanded(node.op.settle, node, inputs),
        CountSkip: lambda node, streak, *_: apply("add", streak, 1),
        Hold: _hold,
        KeptColumns: _kept_columns,
        DistinctRows: _distinct_rows,
        GroupedProduct: _grouped_product,
        GroupedOuter: _grouped_outer,
        "seqlm.engine.xla.variables.Fetch": lambda node, x: x,
    }
