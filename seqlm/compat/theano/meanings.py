"""Theano's types, indexing and gradients, for the variables that `marks` knows as old code's.

Theano's types said only which axes broadcast. Aesara also records any length that it can work out.
Old code then cannot reuse such a type, or put a variable of another length in its place. Here a
length stays only where it is certain or promised: on constants, on shared variables that were given
one, and after `specify_shape`.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import aesara.tensor as at
from aesara.compile import SharedVariable
from aesara.gradient import DisconnectedType
from aesara.graph import Apply, Constant, Op, Variable
from aesara.graph.basic import NominalVariable
from aesara.tensor import TensorType
from aesara.tensor.elemwise import Elemwise
from aesara.tensor.math import MaxAndArgmax, makeKeepDims
from aesara.tensor.shape import SpecifyShape
from aesara.tensor.var import _tensor_py_operators

from seqlm.compat.theano.marks import is_old, marked, old_call
from seqlm.engine.patches.gradients import is_largest
from seqlm.engine.patches.patching import MEANINGS, Original

_TEST = "test_types_say_only_what_broadcasts"


def _as_in_theano(type: TensorType, keeps_lengths: bool = False) -> TensorType:
    shape = type.shape if keeps_lengths else tuple(1 if n == 1 else None for n in type.shape)
    if shape == type.shape and vars(type).get("from_theano"):
        return type
    type = marked(type)
    type.shape = shape
    return type


@MEANINGS.around(Variable, "__init__", test=_TEST)
def _make_without_lengths(
    init: Original, variable: Variable, type: object, *rest: object, **named: object
) -> None:
    """A variable that old code makes has a type that says only which axes broadcast."""
    if isinstance(type, TensorType) and is_old(type):
        if isinstance(variable, NominalVariable):  # all loops share these, plain ones too
            type = marked(type, False)
        else:
            type = _as_in_theano(type, isinstance(variable, Constant | SharedVariable))
    init(variable, type, *rest, **named)


@MEANINGS.around(Apply, "__init__", test=_TEST)
def _compute_without_lengths(
    init: Original, node: Apply, op: Op, inputs: Sequence[Variable], outputs: Sequence[Variable]
) -> None:
    """So has every result that is computed from such a variable."""
    init(node, op, inputs, outputs)
    if is_old(op) or any(is_old(x.type) for x in node.inputs):
        for y in node.outputs:
            if isinstance(y.type, TensorType):
                y.type = _as_in_theano(y.type, isinstance(op, SpecifyShape))
                vars(y.tag)["attr_filter"] = y.type.filter  # it checks test values


@MEANINGS.around(SpecifyShape, "make_node", test=_TEST)
def _keep_the_promise(make_node: Original, *arguments: object) -> Apply:
    """The lengths that `specify_shape` promises stay in the type."""
    with old_call(False):
        return make_node(*arguments)


@MEANINGS.around(TensorType, "filter_variable", test=_TEST)
def _accept_any_length(
    filter_variable: Original, type: TensorType, other: object, allow_convert: bool = True
) -> Variable:
    """A variable can take the place of one of another length, such as a constant."""
    is_alike = isinstance(other, Variable) and type.in_same_class(other.type)
    if is_alike and (is_old(type) or is_old(other.type)):  # type: ignore[attr-defined]
        return other
    return filter_variable(type, other, allow_convert)


@MEANINGS.around(TensorType, "is_super", test=_TEST)
def _compare_patterns(is_super: Original, type: TensorType, other: object) -> bool:
    """A type admits all those with its broadcast pattern, as `ifelse` and updates need."""
    if is_super(type, other):
        return True
    return (is_old(type) or is_old(other)) and is_super(_as_in_theano(type), other)


def _shape(x: Any, original: Original = _tensor_py_operators.shape.fget) -> Variable:
    shape = original(x)
    if isinstance(shape, Constant) and is_old(x.type):
        shape.tag.test_value = shape.data
    return shape


MEANINGS.assign(
    _tensor_py_operators,
    "A shape has a test value, also where Aesara makes it a constant.",
    test="test_what_pymc3_needs",
    shape=property(_shape),
)


@MEANINGS.declare("get_vector_length", test=_TEST)
@at._get_vector_length.register(Elemwise)
def _length_of_an_operand(op: Elemwise, vector: Variable) -> int:
    """Arithmetic on a shape keeps its length, which the type no longer says."""
    for operand in vector.owner.inputs if is_old(vector.type) else ():
        if not operand.broadcastable[0]:
            with suppress(ValueError):
                return at.get_vector_length(operand)
    raise ValueError(f"Length of {vector} cannot be determined")


@MEANINGS.around(_tensor_py_operators, "__getitem__", test=_TEST)
def _drop_unmentioned_axes(getitem: Original, x: Any, index: object) -> Variable:
    """With a new axis in the index, the axes after it are dropped: `column[:, None]` is a column.

    Those that did not broadcast were an error, and stay. An index with `...` mentions every axis.
    """
    parts = index if isinstance(index, tuple) else (index,)
    new_axes = sum(part is None for part in parts)
    mentioned = len(parts) - new_axes
    drops = new_axes and {*x.broadcastable[mentioned:]} == {True} and all(map(_is_basic, parts))
    return getitem(x.dimshuffle(list(range(mentioned))) if drops and is_old(x.type) else x, index)


def _is_basic(part: object) -> bool:
    return part is None or isinstance(part, int | slice) or getattr(part, "ndim", None) == 0


@MEANINGS.around(MaxAndArgmax, "grad", test="test_only_old_code_gets_theanos_meanings")
def _give_each_tie_the_whole(
    gradient: Original, op: MaxAndArgmax, inputs: list[Variable], incoming: list[Variable]
) -> list[Variable]:
    """Each of several largest elements gets the whole gradient."""
    (x,), (passed, _) = inputs, incoming
    if not is_old(x.type) or isinstance(passed.type, DisconnectedType):
        return gradient(op, inputs, incoming)
    return [is_largest(x, op.axis) * makeKeepDims(x, passed, op.axis)]


@MEANINGS.on_load(
    "aesara.sandbox.rng_mrg",
    "MRG_RandomStreams",
    test="test_a_draw_has_the_gradients_that_it_had_before_theano_1",
)
def _pass_gradients_through_draws(rng_mrg: Any) -> None:
    """A gradient goes through a draw's parameters, as it did before Theano 1.0."""
    refuse = rng_mrg.undefined_grad
    rng_mrg.undefined_grad = lambda x: at.as_tensor_variable(x) if is_old() else refuse(x)
