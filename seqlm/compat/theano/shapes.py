"""Let a variable's type say only which axes broadcast, as Theano's did.

Aesara also records any length that it can work out. Old code then cannot reuse such a type, or put
a variable of another length in its place. Here a length stays only where it is certain or promised:
on constants, on shared variables that were given one, and after `specify_shape`.
"""

import sys
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import aesara.tensor as at
from aesara.graph import Apply, Variable
from aesara.tensor.elemwise import Elemwise
from aesara.tensor.shape import SpecifyShape
from aesara.tensor.var import _tensor_py_operators

from seqlm.engine.patches.patching import Original, around

_is_promised = ContextVar("is_promised", default=False)


def forget_lengths() -> None:
    around(at.TensorVariable, "__init__")(_make_without_lengths)
    around(at.TensorType, "filter_variable")(_accept_any_length)
    around(at.TensorType, "is_super")(_compare_patterns)
    around(SpecifyShape, "make_node")(_keep_the_promise)
    around(_tensor_py_operators, "__getitem__")(_drop_unmentioned_axes)
    at._get_vector_length.register(Elemwise)(_length_of_an_operand)


def _without_lengths(type: at.TensorType) -> at.TensorType:
    return type if {*type.shape} <= {1, None} else type.clone(shape=type.broadcastable)


def _make_without_lengths(
    init: Original, variable: Variable, type: at.TensorType, *rest: Any, **named: Any
) -> None:
    init(variable, type if _is_promised.get() else _without_lengths(type), *rest, **named)


def _accept_any_length(
    filter_variable: Original, type: at.TensorType, other: Any, allow_convert: bool = True
) -> Variable:
    if isinstance(other, Variable) and type.in_same_class(other.type):
        return other
    return filter_variable(type, other, allow_convert)


def _compare_patterns(is_super: Original, type: at.TensorType, other: Any) -> bool:
    return is_super(type, other) or is_super(_without_lengths(type), other)


def _keep_the_promise(make_node: Original, op: SpecifyShape, x: Any, *shape: Any) -> Apply:
    token = _is_promised.set(True)
    try:
        return make_node(op, x, *shape)
    finally:
        _is_promised.reset(token)


def _length_of_an_operand(op: Elemwise, vector: Variable) -> int:
    """Aesara's own code computes with shapes, and counts on their types for the length."""
    for operand in vector.owner.inputs:
        if not operand.broadcastable[0]:
            with suppress(ValueError):
                return at.get_vector_length(operand)
    raise ValueError(f"Length of {vector} cannot be determined")


def _drop_unmentioned_axes(getitem: Original, x: Any, index: Any) -> Any:
    """With a new axis in the index, the axes after it were dropped: `column[:, None]` was a column.

    Those that did not broadcast were an error, and stay. Aesara and seqlm expect NumPy's rule.
    """
    parts = index if isinstance(index, tuple) else (index,)
    new_axes = sum(part is None for part in parts)
    mentioned = len(parts) - new_axes
    if new_axes and {*x.broadcastable[mentioned:]} == {True} and all(map(_is_basic, parts)):
        caller = sys._getframe(2).f_globals.get("__name__", "")
        if caller.partition(".")[0] not in ("aesara", "seqlm"):
            x = x.dimshuffle(list(range(mentioned)))
    return getitem(x, index)


def _is_basic(part: object) -> bool:
    return part is None or isinstance(part, int | slice) or getattr(part, "ndim", None) == 0
