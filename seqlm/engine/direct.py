"""Aesara's commonest Ops as single NumPy calls.

An Op's own Python code works out at every call what is known from its node, and on a small array
that takes longer than the work.
"""

import copy
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from aesara.graph import Apply
from aesara.raise_op import Assert, CheckAndRaise
from aesara.tensor import basic, math, special, subtensor
from aesara.tensor.elemwise import DimShuffle, Elemwise
from aesara.tensor.shape import Reshape, Shape_i
from aesara.tensor.type import discrete_dtypes

from seqlm.engine.elementwise import ArrayFunction, array_function

_REMEMBERED = 256  # results of a node that computes a size


def numpy_function(node: Apply) -> ArrayFunction | None:
    """A quicker way than its Op's own Python code to compute a node's one result."""
    make = _elementwise if isinstance(node.op, Elemwise) else _MAKERS.get(type(node.op))
    return make(node.op, node) if make else None


def _elementwise(op: Elemwise, node: Apply) -> ArrayFunction | None:
    function = array_function(op.scalar_op, node)
    if function is None or any(x.ndim or x.dtype not in discrete_dtypes for x in node.inputs):
        return function
    dtypes = [x.dtype for x in node.inputs]

    # A graph with a loop has a hundred such nodes, and meets the same few sizes many times.
    @lru_cache(_REMEMBERED)
    def result(*numbers: int) -> Any:
        return function(*map(np.array, numbers, dtypes))[()]

    return lambda *arrays: np.array(result(*map(int, arrays)))


def shuffling(op: DimShuffle) -> Callable[[np.ndarray], np.ndarray]:
    """The view that the Op takes."""
    dropped = [axis for axis in range(len(op.input_broadcastable)) if axis not in op.shuffle]
    order = (*op.shuffle, *dropped)
    index = (*(None if a == "x" else slice(None) for a in op.new_order), *[0] * len(dropped), ...)
    return lambda x: np.asarray(x).transpose(order)[index]


def _shuffle(op: DimShuffle, node: Apply) -> ArrayFunction:
    view = shuffling(op)
    return view if op.inplace else lambda x: copy.copy(view(x))


def _reduction(op: Any, node: Apply) -> ArrayFunction:
    reduce, dtype = _REDUCERS[type(op)].reduce, node.out.dtype
    axis, working = op.axis, np.dtype(op.acc_dtype or dtype)
    return lambda x: np.asarray(reduce(x, axis, working), dtype)


def _argmax(op: math.Argmax, node: Apply) -> ArrayFunction | None:
    if op.axis is None or len(op.axis) != 1:
        return None
    return lambda x: np.asarray(x.argmax(op.axis[0]), "int64")


def _softmax(op: special.Softmax, node: Apply) -> ArrayFunction | None:
    def softmax(x: np.ndarray) -> np.ndarray:
        exponentials = np.exp(x - np.maximum.reduce(x, op.axis, keepdims=True))
        exponentials /= np.add.reduce(exponentials, op.axis, keepdims=True)
        return exponentials

    return softmax if node.out.ndim and node.inputs[0].dtype.startswith("float") else None


def _part(op: subtensor.Subtensor, node: Apply) -> ArrayFunction:
    @lru_cache(_REMEMBERED)
    def index(*bounds: Any) -> tuple[Any, ...]:
        return (*subtensor.indices_from_subtensor(map(int, bounds), op.idx_list), ...)

    return lambda x, *bounds: x[index(*map(int, bounds))]


def _reshape(op: Reshape, node: Apply) -> ArrayFunction:
    def reshape(x: np.ndarray, shape: np.ndarray) -> np.ndarray:
        if len(shape) != op.ndim:
            raise ValueError(f"the shape {shape} is not one of {op.ndim} dimensions")
        return np.asarray(x).reshape(shape.tolist())

    return reshape


def _check(op: CheckAndRaise, node: Apply) -> ArrayFunction:
    def check(value: Any, *conditions: Any) -> Any:
        if not all(conditions):
            raise op.exc_type(op.msg)
        return value

    return check


_REDUCERS = {math.Max: np.maximum, math.Min: np.minimum, math.Sum: np.add}
_MAKERS: dict[type, Callable[[Any, Apply], ArrayFunction | None]] = {
    **dict.fromkeys(_REDUCERS, _reduction),
    **dict.fromkeys([Assert, CheckAndRaise], _check),
    DimShuffle: _shuffle,
    Reshape: _reshape,
    Shape_i: lambda op, _: lambda x: np.array(x.shape[op.i], "int64"),
    basic.MakeVector: lambda op, _: lambda *numbers: np.array(numbers, op.dtype),
    math.Argmax: _argmax,
    math.Dot: lambda *_: lambda x, y: np.asarray(np.dot(x, y)),
    special.Softmax: _softmax,
    subtensor.Subtensor: _part,
}
