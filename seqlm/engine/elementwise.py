"""Run Aesara's element-wise Ops as whole-array NumPy calls.

Aesara's own Python version visits one element at a time if an Op is fused or has three inputs.
"""

import math
import pkgutil
from collections.abc import Callable
from functools import reduce
from operator import attrgetter
from typing import Any

import aesara.scalar as aes
import numpy as np
from aesara.graph import Apply, Constant
from aesara.graph.basic import io_toposort

from seqlm.engine.patches.values import power

ArrayFunction = Callable[..., Any]

# A fused expression is evaluated on pieces of this many elements, so its temporaries stay cached.
_PIECE = 1 << 15
_SMALL = 1 << 10
_size = attrgetter("size")


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


_FOLDED: dict[type, ArrayFunction] = {aes.Add: np.add, aes.Mul: np.multiply}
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


def array_function(op: aes.ScalarOp, node: Apply) -> ArrayFunction | None:
    """A function that applies a node's scalar Op to whole arrays, if NumPy has one."""
    if len(node.outputs) > 1:
        return None
    if node.out.ndim and (ufunc := _exact_ufunc(op, node)):
        return ufunc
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


def _exact_ufunc(op: aes.ScalarOp, node: Apply) -> ArrayFunction | None:
    """One that needs no conversions, which cost more than the work on a small array."""
    dtype, *others = {x.dtype for x in node.inputs}
    ufunc = _FOLDED.get(type(op)) or _FUNCTIONS.get(type(op)) or _named_function(op)
    if others or not isinstance(ufunc, np.ufunc) or len(node.outputs) > 1:
        return None
    if f"{np.dtype(dtype).char * ufunc.nin}->{np.dtype(node.out.dtype).char}" not in ufunc.types:
        return None
    if len(node.inputs) > ufunc.nin:
        return lambda *arrays: reduce(ufunc, arrays)
    return ufunc if len(node.inputs) == ufunc.nin else None


def _plain_function(node: Apply) -> ArrayFunction | None:
    """For a step of a composite, whose result may be a NumPy scalar."""
    return _exact_ufunc(node.op, node) or array_function(node.op, node)


def _named_function(op: aes.ScalarOp) -> ArrayFunction | None:
    name, _, outputs = getattr(op, "nfunc_spec", None) or ("", 0, 0)
    if outputs != 1:
        return None
    return pkgutil.resolve_name(name) if "." in name else getattr(np, name, None)


def _composite(op: aes.Composite, whole: bool) -> ArrayFunction | None:
    nodes: list[Apply] = io_toposort(op.inputs, op.outputs)
    used = dict.fromkeys(x for node in nodes for x in node.inputs)
    constants = [x for x in used if isinstance(x, Constant)]
    place = {x: i for i, x in enumerate([*op.inputs, *constants, *(n.outputs[0] for n in nodes)])}
    steps: list[Any] = [(_plain_function(n), [place[x] for x in n.inputs]) for n in nodes]
    if op.outputs[0].owner is None or not all(function for function, _ in steps):
        return None
    numbers, dtype = [np.asarray(x.data, x.dtype) for x in constants], op.outputs[0].dtype
    uses_all = used.keys() >= {*op.inputs}

    def evaluate(*arrays: Any) -> np.ndarray:
        values = [*arrays, *numbers]
        for function, places in steps:
            values.append(function(*map(values.__getitem__, places)))
        return np.asarray(values[-1])

    def evaluate_in_pieces(*arrays: Any) -> Any:
        if uses_all and max(map(_size, arrays)) <= _SMALL:
            return evaluate(*arrays)
        shape = np.broadcast_shapes(*map(np.shape, arrays))
        size = math.prod(shape)
        if size <= 2 * _PIECE:
            value = evaluate(*arrays)
            return value if value.shape == shape else np.broadcast_to(value, shape).copy()
        out = np.empty(shape, dtype)
        rows = max(1, _PIECE * shape[0] // size)
        for start in range(0, shape[0], rows):
            piece = slice(start, start + rows)
            out[piece] = evaluate(*[a[piece] if len(a) > 1 else a for a in arrays])
        return out

    return evaluate if whole else evaluate_in_pieces
