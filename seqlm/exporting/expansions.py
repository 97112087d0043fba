"""Ops that the runtime leaves to their own code, written with those that it lowers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import aesara.tensor as at
import numpy as np
from aesara.graph import Apply, FunctionGraph, Variable
from aesara.printing import Print
from aesara.tensor.basic import AllocDiag, ARange, PermuteRowElements
from aesara.tensor.elemwise import Elemwise
from aesara.tensor.type_other import NoneConst

from seqlm.engine.ops.base import is_absent
from seqlm.engine.runtime import arrays
from seqlm.engine.runtime.arithmetic import (
    apply,
    broadcast,
    cast,
    joint_shape,
    product,
)
from seqlm.engine.runtime.arrays import iota, reshape, scalars_of, with_axes
from seqlm.engine.runtime.lowering.graph import inline
from seqlm.engine.runtime.program import (
    Shape,
    Value,
)


def expanded(build: Callable[..., Sequence[Any]], node: Apply, inputs: Shape) -> list[Value]:
    """Lower what `build` makes of Aesara's own Ops in a node's place."""
    variables = [NoneConst if is_absent(x) else x.type() for x in node.inputs]
    given = {x: value for x, value in zip(variables, inputs, strict=True) if not is_absent(x)}
    outputs = [
        at.as_tensor_variable(np.float64(y) if isinstance(y, float) else y)
        for y in build(*variables)
    ]
    return inline(FunctionGraph(list(given), outputs), list(given.values()))


def _range(node: Apply, *bounds: Value) -> Value | None:
    if all("int" in x.dtype for x in bounds):
        return None
    start, stop, step = (cast(x, dtype="float64") for x in bounds)
    count = cast(
        apply("ceil", apply("divide", apply("subtract", stop, start), step)), dtype="int64"
    )
    numbers = cast(iota(apply("maximum", count, 0)), dtype="float64")
    return apply("add", start, apply("multiply", numbers, step))


def _diagonal_matrix(node: Apply, x: Value) -> list[Value] | None:
    def build(x: Variable) -> list[Variable]:
        steps, length = at.arange(x.shape[0]), x.shape[0] + abs(offset := node.op.offset)
        places = steps + max(-offset, 0), steps + max(offset, 0)
        return [at.set_subtensor(at.zeros((length, length), x.dtype)[places], x)]

    return expanded(build, node, (x,)) if x.ndim == 1 else None


def _permuted(node: Apply, x: Value, order: Value, inverse: Value) -> Value | None:
    if inverse.number is None:
        return None
    shape, order = joint_shape(x.shape, order.shape), cast(order, dtype="int64")
    leading = (with_axes(iota(n), axis, x.ndim - 1 - axis) for axis, n in enumerate(shape[:-1]))
    places = arrays.argsort(order) if inverse.number else order
    return arrays.gather(broadcast(x, *shape), *leading, places)


def _old_convolution(node: Apply, *inputs: Value) -> list[Value] | None:
    op = node.op
    if (op.imshp, op.kshp) != (op.imshp_logical, op.kshp_logical):
        return None
    convolve = partial(at.nnet.conv2d, border_mode=op.out_mode, subsample=(op.dx, op.dy))
    return expanded(lambda images, filters: [convolve(images, filters)], node, inputs)


def _neighbourhoods(node: Apply, x: Value, window: Value, strides: Value) -> Value | None:
    if node.op.mode not in ("valid", "ignore_borders"):
        return None
    sizes, steps = ([cast(n, dtype="int64") for n in scalars_of(v, 2)] for v in (window, strides))
    places = []
    for axis, (length, size, step) in enumerate(zip(x.shape[2:], sizes, steps, strict=True)):
        count = apply("add", apply("floor_divide", apply("subtract", length, size), step), 1)
        starts = with_axes(apply("multiply", iota(count), step), axis, 3 - axis)
        places.append(apply("add", starts, with_axes(iota(size), 2 + axis, 1 - axis)))
    windows = arrays.gather(arrays.transpose(x, order=(2, 3, 0, 1)), *places)
    windows = arrays.transpose(windows, order=(4, 5, 0, 1, 2, 3))
    return reshape(windows, product(windows.shape[:4]), product(sizes))


def _block_product(start: Any, weights: Any, x: Any, inputs: Any, outputs: Any) -> list[Variable]:
    blocks = weights[inputs[:, :, None], outputs[:, None, :]]
    return [start + (x[:, :, None, :, None] * blocks).sum(axis=(1, 3))]


def _ultra_fast_sigmoid(x: Variable) -> list[Variable]:
    size = abs(x) / 2
    middle = 0.935409070603099 + 0.0458812946797165 * (size - 1.7)
    far = at.switch(size < 3, middle, 0.99505475368673)
    return [(1 + at.sgn(x) * at.switch(size < 1.7, 1.5 * size / (1 + size), far)) / 2]


def _elementwise(node: Apply, *inputs: Value) -> list[Value] | None:
    is_fast = type(node.op.scalar_op).__name__ == "UltraFastScalarSigmoid"
    return expanded(_ultra_fast_sigmoid, node, inputs) if is_fast else None


def _old_argsort(node: Apply, x: Value, axis: Value) -> list[Value] | None:
    """Equal elements keep their order, which NumPy 1 ensured only for short rows."""
    if axis.number is None:
        return None
    return expanded(lambda x, _: [at.argsort(x, axis.number, "stable")], node, (x, axis))


RULES: dict[Any, Callable[..., Any]] = {
    AllocDiag: _diagonal_matrix,
    ARange: _range,
    Elemwise: _elementwise,
    PermuteRowElements: _permuted,
    Print: lambda node, x: x,
    "aesara.tensor.nnet.blocksparse.SparseBlockGemv": lambda node, *inputs: expanded(
        _block_product, node, inputs
    ),
    "aesara.tensor.nnet.conv.ConvOp": _old_convolution,
    "aesara.tensor.nnet.neighbours.Images2Neibs": _neighbourhoods,
    "seqlm.compat.theano.rewrites._OldArgSort": _old_argsort,
}
