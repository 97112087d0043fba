"""Run Aesara's element-wise Ops as whole-array NumPy calls.

Aesara's own Python version visits one element at a time if an Op is fused or has three inputs.
"""

import copy
import math
import pkgutil
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any

import aesara.scalar as aes
import numpy as np
from aesara.graph import Apply, Constant
from aesara.graph.basic import io_toposort
from aesara.tensor.elemwise import DimShuffle, Elemwise
from aesara.tensor.type import discrete_dtypes

from seqlm.engine.mends.values import power

ArrayFunction = Callable[..., Any]

# A fused expression is evaluated on pieces of this many elements, so its temporaries stay cached.
_PIECE = 1 << 15
_REMEMBERED = 256  # results of a node that computes a size


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


_FUNCTIONS: dict[type, ArrayFunction] = {
    aes.Abs: np.abs,
    aes.Add: lambda *terms: reduce(np.add, terms),
    aes.Mul: lambda *factors: reduce(np.multiply, factors),
    aes.Cast: np.array,
    aes.Identity: np.array,
    aes.Imag: lambda x: x.imag.copy(),
    aes.Second: lambda shaped, value: np.broadcast_arrays(shaped, value)[1].copy(),
    aes.Clip: lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    aes.Pow: power,
    aes.Reciprocal: lambda x: 1 / x,
    aes.Sigmoid: _sigmoid,
    aes.Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
}


def numpy_function(node: Apply) -> ArrayFunction | None:
    """A quicker way than its Op's own Python code to compute a node's one result."""
    op = node.op
    if isinstance(op, Elemwise):
        function = array_function(op.scalar_op, node)
        is_on_sizes = all(x.ndim == 0 and x.dtype in discrete_dtypes for x in node.inputs)
        return _remembering(function, node) if function and is_on_sizes else function
    if isinstance(op, DimShuffle):
        dropped = [axis for axis in range(node.inputs[0].ndim) if axis not in op.shuffle]
        order = (*op.shuffle, *dropped)
        index = (*(None if a == "x" else slice(None) for a in op.new_order), *[0] * len(dropped))
        view = lambda x: np.asarray(x).transpose(order)[(*index, ...)]  # noqa: E731
        return view if op.inplace else lambda x: copy.copy(view(x))
    return None


def _remembering(function: ArrayFunction, node: Apply) -> ArrayFunction:
    """A graph with a loop has a hundred such nodes, and meets the same few sizes many times."""
    dtypes = [x.dtype for x in node.inputs]

    @lru_cache(_REMEMBERED)
    def result(*numbers: int) -> Any:
        return function(*map(np.array, numbers, dtypes))[()]

    return lambda *arrays: np.array(result(*map(int, arrays)))


def array_function(op: aes.ScalarOp, node: Apply) -> ArrayFunction | None:
    """A function that applies a node's scalar Op to whole arrays, if NumPy has one."""
    if len(node.outputs) > 1:
        return None
    if isinstance(op, aes.Composite):
        return _composite(op, whole=node.out.ndim == 0)  # a scalar, or part of another composite
    function = _FUNCTIONS.get(type(op)) or _named_function(op)
    if function is None:
        return None
    dtype = node.out.dtype
    if isinstance(op, aes.Second | aes.Cast):
        return lambda *arrays: np.asarray(function(*arrays), dtype)
    if isinstance(op, aes.Switch):
        return lambda test, *sides: np.where(test, *[np.asarray(side, dtype) for side in sides])
    # NumPy would compute the exp of an int8 in half precision, and narrow a constant to its array.
    widest = np.result_type(dtype, *(variable.dtype for variable in node.inputs))
    return lambda *arrays: np.asarray(function(*[np.asarray(a, widest) for a in arrays]), dtype)


def _named_function(op: aes.ScalarOp) -> ArrayFunction | None:
    name, _, outputs = getattr(op, "nfunc_spec", None) or ("", 0, 0)
    if outputs != 1:
        return None
    return pkgutil.resolve_name(name) if "." in name else getattr(np, name, None)


def _composite(op: aes.Composite, whole: bool) -> ArrayFunction | None:
    nodes: list[Apply] = io_toposort(op.inputs, op.outputs)
    constants = {v: v.data for node in nodes for v in node.inputs if isinstance(v, Constant)}
    steps = []
    for node in nodes:
        function = array_function(node.op, node)
        if function is None:
            return None
        steps.append((function, node.inputs, node.outputs[0]))
    result = op.outputs[0]
    if result.owner is None:
        return None

    def evaluate(*arrays: Any) -> Any:
        values = {**constants, **dict(zip(op.inputs, arrays, strict=True))}
        for function, inputs, output in steps:
            values[output] = function(*[values[variable] for variable in inputs])
        return values[result]

    def evaluate_in_pieces(*arrays: Any) -> Any:
        shape = np.broadcast_shapes(*map(np.shape, arrays))
        size = math.prod(shape)
        if size <= 2 * _PIECE:
            value = evaluate(*arrays)
            return value if value.shape == shape else np.broadcast_to(value, shape).copy()
        out = np.empty(shape, result.dtype)
        rows = max(1, _PIECE * shape[0] // size)
        for start in range(0, shape[0], rows):
            piece = slice(start, start + rows)
            out[piece] = evaluate(*[a[piece] if len(a) > 1 else a for a in arrays])
        return out

    return evaluate if whole else evaluate_in_pieces
