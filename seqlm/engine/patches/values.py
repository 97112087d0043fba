"""Ops that cannot run, or whose values or shapes as Aesara works them out are wrong."""

from typing import Any

import aesara.scalar as aes
import aesara.tensor as at
import numpy as np
from aesara import config
from aesara.graph import Apply, Constant, Variable
from aesara.graph.utils import MethodNotDefined
from aesara.tensor import subtensor
from aesara.tensor.blas import BatchedDot
from aesara.tensor.elemwise import Elemwise
from aesara.tensor.type_other import SliceConstant

from seqlm.engine.patches.patching import Original, around


def power(base: Any, exponent: Any, xp: Any = np) -> Any:
    """As in Theano's C code, an integer to a negative power is rounded towards zero."""
    dtype = np.result_type(base.dtype, exponent.dtype)
    base, exponent = base.astype(dtype), exponent.astype(dtype)
    if dtype.kind != "i":
        return xp.power(base, exponent)
    whole = xp.power(base, xp.where(exponent < 0, exponent % 2, exponent))
    return xp.where((exponent < 0) & (xp.abs(base) != 1), 0, whole).astype(dtype)


# NumPy refuses such a power, and Python makes a negative number's root complex.
aes.Pow.impl = lambda _, base, exponent: power(np.asarray(base), np.asarray(exponent))[()]


@around(Elemwise, "prepare_node")
def _use_that_power(prepare: Original, op: Elemwise, *arguments: Any, **options: Any) -> None:
    prepare(op, *arguments, **options)
    if op.nfunc is np.power:
        op.nfunc = _power_of_arrays


@around(Elemwise, "perform")
def _take_many_inputs(perform: Original, op: Elemwise, node: Apply, *storage: Any) -> None:
    """A ufunc takes at most 32, and a fused Op may have more."""
    if len(node.inputs) < 32:
        perform(op, node, *storage)
        return
    inputs, cells = storage
    arrays = np.broadcast_arrays(*inputs)
    found = [op.scalar_op.impl(*numbers) for numbers in zip(*(a.flat for a in arrays), strict=True)]
    columns = np.array(found, object).reshape(-1, len(cells)).T
    for cell, column, output in zip(cells, columns, node.outputs, strict=True):
        cell[0] = column.astype(output.dtype).reshape(arrays[0].shape)


def _power_of_arrays(base: Any, exponent: Any, sig: str | None = None) -> Any:
    return power(np.asarray(base), np.asarray(exponent))


@around(at.basic, "roll")
def _roll_nothing(roll: Original, x: Any, shift: Any, axis: int | None = None) -> Any:
    """Aesara divides the shift by the axis's length, which may be zero."""
    x = at.as_tensor_variable(x)
    if axis is None:
        return at.basic.roll(x.flatten(), shift, 0).reshape(x.shape, x.ndim)
    before = (slice(None),) * (axis + x.ndim if axis < 0 else axis)
    cut = -(shift % at.maximum(x.shape[axis], 1))
    return at.join(len(before), x[(*before, slice(cut, None))], x[(*before, slice(0, cut))])


@around(SliceConstant, "__init__")
def _plain_bounds(init: Original, constant: Any, kind: Any, data: slice, name: Any = None) -> None:
    """Aesara converts only one of the three numbers, and takes the stop for the step."""
    parts = data.start, data.stop, data.step
    init(constant, kind, slice(*(int(n) if isinstance(n, np.ndarray) else n for n in parts)), name)


@around(subtensor, "basic_shape")
def _measure_constant_slices(measure: Original, shape: Any, indices: Any) -> Any:
    """Aesara takes each of them for the whole axis."""
    return measure(shape, [i.data if isinstance(i, SliceConstant) else i for i in indices])


@around(subtensor, "indexed_result_shape")
def _keep_arrays_in_place(measure: Original, shape: Any, indices: Any, **options: Any) -> Any:
    """In `x[:, ids, :]` the axes of `ids` stay in the middle, but Aesara moves them first."""
    groups = subtensor.group_indices(indices)
    if [is_basic for is_basic, _ in groups] != [True, False, True]:
        return measure(shape, indices, **options)
    _, (_, arrays), (_, last) = groups
    axes, split = arrays[-1][0] + 1, len(indices) - len(last)
    before = measure(shape[:axes], indices[:split], **options)
    rest = [shape[axis] for axis in range(axes, at.get_vector_length(shape))]
    return before + measure([*rest, 1], indices[split:], **options)[:-1]  # it needs one axis


@around(subtensor.Subtensor, "make_node")
def _doubt_backward_slices(make_node: Original, op: Any, x: Any, *bounds: Any) -> Apply:
    """Aesara holds that `x[:1:-1]` has one element if `x` has."""
    node = make_node(op, x, *bounds)
    slices = [i for i in subtensor.get_idx_list(node.inputs, op.idx_list) if isinstance(i, slice)]
    shape = list(node.out.type.shape)
    for axis, part in enumerate(slices):
        forwards = part.step is None or (isinstance(part.step, Constant) and part.step.data > 0)
        if part.stop is not None and not forwards:
            shape[axis] = None
    if tuple(shape) == node.out.type.shape:
        return node
    return Apply(op, node.inputs, [node.out.type.clone(shape=shape)()])


_measure_slice = at._get_vector_length.dispatch(subtensor.Subtensor)


@at._get_vector_length.register(subtensor.Subtensor)
def _measure_unbounded_slice(op: Any, vector: Any) -> int:
    """Aesara holds that `shape[::-1]` is empty, as its start equals its stop."""
    whole = vector.owner.inputs[0]
    if whole.ndim > 1:
        raise ValueError(f"Length of {vector} cannot be determined")
    part = subtensor.get_constant_idx(op.idx_list, vector.owner.inputs, allow_partial=True)[0]
    if part.start is None and part.stop is None and not isinstance(part.step, Variable):
        return len(range(at.get_vector_length(whole))[part])
    return _measure_slice(op, vector)


@around(BatchedDot, "c_code")
def _multiply_batches_in_numpy(c_code: Original, *arguments: Any) -> str:
    """Without a BLAS to link with, the C version compiles and then cannot be loaded."""
    if not config.blas__ldflags:
        raise MethodNotDefined
    return c_code(*arguments)
