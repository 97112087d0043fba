"""The rewrites of Theano's default mode that changed results, for old code's graphs alone."""

from collections.abc import Callable, Sequence
from typing import Any

import aesara.scalar as aes
import aesara.tensor as at
from aesara.compile import optdb
from aesara.graph import Apply, Constant, FunctionGraph, Op, Variable
from aesara.graph.rewriting.basic import node_rewriter
from aesara.tensor.elemwise import Elemwise
from aesara.tensor.exceptions import NotScalarConstantError
from aesara.tensor.math import Argmax, Dot, MaxAndArgmax
from aesara.tensor.shape import Reshape
from aesara.tensor.sort import ArgSortOp
from aesara.tensor.special import Softmax
from aesara.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedIncSubtensor1,
    AdvancedSubtensor,
    AdvancedSubtensor1,
    Subtensor,
)
from aesara.tensor.type_other import MakeSlice

from seqlm.compat.libraries import sorting
from seqlm.compat.theano.marks import is_old, old_call
from seqlm.engine.patches.guards import source
from seqlm.engine.patches.patching import MEANINGS

Rewrite = Callable[[FunctionGraph, Apply], Variable | None]

_READS = AdvancedSubtensor | AdvancedSubtensor1
_WRITES = AdvancedIncSubtensor | AdvancedIncSubtensor1
_INCREASING = aes.Exp | aes.Log | aes.Tanh | aes.Sigmoid | aes.Softplus


def _for_old_code(name: str, *kinds: type) -> Callable[[Rewrite], Rewrite]:
    """Register a rewrite by a name, Theano's if it had one. It replaces a node's last output."""

    def register(rewrite: Rewrite) -> Rewrite:
        @node_rewriter(kinds)
        def apply(fgraph: FunctionGraph, node: Apply) -> dict[Variable, Variable] | None:
            old = node.outputs[-1]
            if not any(is_old(x.type) for x in (old, *node.inputs)):
                return None
            with old_call():
                new = rewrite(fgraph, node)
            fits = new is not None and new.type.in_same_class(old.type)
            return {old: new} if fits else None

        optdb["canonicalize"].register(f"theano_{name}", apply, "fast_run")
        return MEANINGS.declare(f"local_{name}", test="test_theanos_rewrites")(rewrite)

    return register


def _is_one_vector(index: Sequence[Variable]) -> bool:
    """Whether it picks rows along one axis, for which Theano had Ops of their own."""
    picking = [part for part in index if not _is_whole_axis(part)]
    return len(picking) == 1 and getattr(picking[0], "ndim", 0) == 1 and picking[0].dtype != "bool"


def _is_whole_axis(part: Variable) -> bool:
    if made := source(part, MakeSlice):
        return all(isinstance(bound, Constant) and bound.data is None for bound in made.inputs)
    return isinstance(part, Constant) and isinstance(part.data, slice) and part.data == slice(None)


@_for_old_code("set_to_inc_subtensor", AdvancedIncSubtensor, AdvancedIncSubtensor1)
def _add_every_repeat(fgraph: FunctionGraph, node: Apply) -> Variable | None:
    """`set_subtensor(a[i], a[i] + g)` adds all the rows of `g` where `i` repeats a row."""
    table, value, *index = node.inputs
    addition = source(value, aes.Add)
    if not (node.op.set_instead_of_inc and addition and len(addition.inputs) == 2):
        return None
    first, second = addition.inputs
    rows, increment = (first, second) if source(first, _READS) else (second, first)
    read = source(rows, _READS)
    if not read or read.inputs != [table, *index] or not _is_one_vector(index):
        return None
    return type(node.op)()(table, increment, *index)


@_for_old_code("adv_sub1_adv_inc_sub1", AdvancedSubtensor, AdvancedSubtensor1)
def _read_back_what_was_set(fgraph: FunctionGraph, node: Apply) -> Variable | None:
    """`set_subtensor(a[i], b)[i]` is `b`, also where `i` repeats a row."""
    written, *index = node.inputs
    write = source(written, _WRITES)
    if not write or not write.op.set_instead_of_inc or write.inputs[2:] != index:
        return None
    table, value = write.inputs[:2]
    rows = node.op(table, *index)
    return at.fill(rows, value.astype(rows.dtype)) if _is_one_vector(index) else None


@_for_old_code("argmax_pushdown", Argmax, MaxAndArgmax)
def _choose_before_saturation(fgraph: FunctionGraph, node: Apply) -> Variable | None:
    """`argmax` looks through `sigmoid`, `softmax` and their like, which may round to ties."""
    (scores,) = node.inputs
    if any(fgraph.clients[maximum] for maximum in node.outputs[:-1]):
        return None
    softmax = source(scores, Softmax)
    is_along_it = softmax and softmax.op.axis is not None and node.op.axis is not None
    if is_along_it and softmax and [*node.op.axis] == [softmax.op.axis % scores.ndim]:
        return node.op.make_node(*softmax.inputs).outputs[-1]
    increasing = source(scores, _INCREASING)
    return node.op.make_node(*increasing.inputs).outputs[-1] if increasing else None


@_for_old_code("reshape_lift", Reshape, Subtensor)
def _bring_a_sigmoid_to_its_logarithm(fgraph: FunctionGraph, node: Apply) -> Variable | None:
    """The logarithm of a sigmoid is computed stably even if a slice or a new shape lies between."""
    sigmoid = source(node.inputs[0], aes.Sigmoid)
    if not sigmoid or not _leads_to_a_logarithm(fgraph, node.outputs[0]):
        return None
    return sigmoid.op(node.op(*sigmoid.inputs, *node.inputs[1:]))


def _leads_to_a_logarithm(fgraph: FunctionGraph, x: Variable, steps: int = 4) -> bool:
    users = [node.outputs[0] for node, _ in fgraph.clients[x] if steps and node != "output"]
    between = Reshape | Subtensor | at.elemwise.DimShuffle | aes.Sub | aes.Neg | aes.Mul
    return any(
        source(y, aes.Log | aes.Log1p)
        or (source(y, between) and _leads_to_a_logarithm(fgraph, y, steps - 1))
        for y in users
    )


@_for_old_code("useless_elemwise_comparison", Elemwise)
def _equal_itself(fgraph: FunctionGraph, node: Apply) -> Variable | None:
    """A variable equals itself, even where it is NaN."""
    comparison = node.op.scalar_op
    if not isinstance(comparison, aes.EQ | aes.NEQ | aes.GE | aes.LE):
        return None
    left, right = node.inputs
    holds = not isinstance(comparison, aes.NEQ)
    return at.fill(left, at.constant(holds, dtype="bool")) if left is right else None


class _OldArgSort(Op):
    __props__ = ()

    def make_node(self, x: Variable, axis: Variable) -> Apply:
        return Apply(self, [x, axis], [at.TensorType("int64", x.type.shape)()])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = sorting.argsort(inputs[0], int(inputs[1]))

    def infer_shape(self, fgraph: FunctionGraph, node: Apply, shapes: list[Any]) -> list[Any]:
        return shapes[:1]


@_for_old_code("argsort", ArgSortOp)
def _break_ties_as_numpy_1(fgraph: FunctionGraph, node: Apply) -> Variable | None:
    """`argsort` leaves equal elements in the order of NumPy 1's quicksort."""
    return _OldArgSort()(*node.inputs) if node.op.kind == "quicksort" else None


@_for_old_code("0_dot_x", Dot)
def _multiply_zeros(fgraph: FunctionGraph, node: Apply) -> Variable | None:
    """A product with a matrix of constant zeros is zero, even if the other holds NaN."""
    left, right = node.inputs
    if not (_is_zero(left) or _is_zero(right)):
        return None
    sizes = [*(left.shape[0],)[: left.ndim - 1], *(right.shape[-1],)[: right.ndim - 1]]
    return at.zeros(sizes, node.outputs[0].dtype)


def _is_zero(x: Any) -> bool:
    try:
        return bool(at.get_scalar_constant_value(x, only_process_constants=True) == 0)
    except NotScalarConstantError:
        return False
