"""Ops that cannot run, or whose values or shapes as Aesara works them out are wrong."""

import inspect
import math
import sys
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

from seqlm.engine.patches.patching import FAULTS, Original, around

_MRG_MODULI = 2**31 - 1, 2**31 - 21069
# The largest draw must stay below 1 after rounding.
_MRG_SCALES = {"float32": 2.0**-31 - 2.0**-55, "float64": 2.0**-31}


def power(base: Any, exponent: Any, xp: Any = np) -> Any:
    """As in Theano's C code, an integer to a negative power is rounded towards zero."""
    dtype = np.result_type(base.dtype, exponent.dtype)
    base, exponent = base.astype(dtype), exponent.astype(dtype)
    if dtype.kind != "i":
        return xp.power(base, exponent)
    whole = xp.power(base, xp.where(exponent < 0, exponent % 2, exponent))
    return xp.where((exponent < 0) & (xp.abs(base) != 1), 0, whole).astype(dtype)


FAULTS.assign(
    aes.Pow,
    "NumPy refuses an integer to a negative power, and Python makes a negative root complex.",
    test="test_powers_without_c",
    impl=lambda _, base, exponent: power(np.asarray(base), np.asarray(exponent))[()],
)


FAULTS.assign(
    aes.Invert,
    "Without C code, a fused Op is given Python's booleans, and `~True` is -2.",
    test="test_a_fused_op_inverts_booleans_without_c",
    impl=lambda _, x: np.invert(x),
)


@FAULTS.around(Elemwise, "prepare_node", test="test_powers_without_c")
def _use_that_power(prepare: Original, op: Elemwise, *arguments: Any, **options: Any) -> None:
    """Without C code, integers go to NumPy's `power`, which refuses negative exponents."""
    prepare(op, *arguments, **options)
    if op.nfunc is np.power:
        op.nfunc = _power_of_arrays


@FAULTS.around(Elemwise, "perform", test="test_python_runs_a_sum_of_many_inputs")
def _take_many_inputs(perform: Original, op: Elemwise, node: Apply, *storage: Any) -> None:
    """A ufunc takes at most 32 inputs, and a fused Op may have more."""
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


@FAULTS.around(at.basic, "roll", test="test_roll")
def _roll_nothing(roll: Original, x: Any, shift: Any, axis: int | None = None) -> Any:
    """Aesara divides the shift by the axis's length, which may be zero."""
    x = at.as_tensor_variable(x)
    if axis is None:
        return at.basic.roll(x.flatten(), shift, 0).reshape(x.shape, x.ndim)
    before = (slice(None),) * (axis + x.ndim if axis < 0 else axis)
    cut = -(shift % at.maximum(x.shape[axis], 1))
    return at.join(len(before), x[(*before, slice(cut, None))], x[(*before, slice(0, cut))])


@FAULTS.around(SliceConstant, "__init__", test="test_a_constant_slice_keeps_its_bounds")
def _plain_bounds(init: Original, constant: Any, type: Any, data: slice, name: Any = None) -> None:
    """Aesara converts only one of a slice's three numbers, and takes the stop for the step."""
    parts = data.start, data.stop, data.step
    init(constant, type, slice(*(int(n) if isinstance(n, np.ndarray) else n for n in parts)), name)


@FAULTS.around(subtensor, "basic_shape", test="test_the_shape_of_a_constant_slice")
def _measure_constant_slices(measure: Original, shape: Any, indices: Any) -> Any:
    """Aesara takes a constant slice for the whole axis."""
    return measure(shape, [i.data if isinstance(i, SliceConstant) else i for i in indices])


@FAULTS.around(subtensor, "indexed_result_shape", test="test_the_shape_of_an_array_between_slices")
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


@FAULTS.around(subtensor.Subtensor, "make_node", test="test_a_backward_slice_may_be_empty")
def _doubt_backward_slices(make_node: Original, op: Any, x: Any, *bounds: Any) -> Apply:
    """Aesara holds that `x[:1:-1]` has one element if `x` has one."""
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


@FAULTS.declare("get_vector_length", test="test_the_length_of_a_reversed_vector")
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


@FAULTS.around(BatchedDot, "c_code", test="test_batches_are_multiplied_without_a_blas")
def _multiply_batches_in_numpy(c_code: Original, *arguments: Any) -> str:
    """Without a BLAS to link with, the C version compiles and then cannot be loaded."""
    if not config.blas__ldflags:
        raise MethodNotDefined
    return c_code(*arguments)


@FAULTS.on_load(
    "aesara.tensor.nnet.sigm", "ultra_fast_sigmoid", test="test_the_approximate_sigmoid_without_c"
)
def _keep_the_approximation(sigm: Any) -> None:
    """Without C code, Aesara computes the exact sigmoid in the place of this approximation."""
    sigm.UltraFastScalarSigmoid.nfunc_spec = sigm.ultra_fast_sigmoid.nfunc_spec = None


@FAULTS.on_load("aesara.tensor.nnet.corr", "CorrMM.make_node", test="test_a_correlation_has_a_type")
def _type_correlations(corr: Any) -> None:
    """The C version of a convolution in two dimensions fails on a typing slip."""

    @around(corr.CorrMM, "make_node")
    def make_node(_: Original, op: Any, img: Variable, kern: Variable) -> Apply:
        img, kern = op.as_common_dtype(at.as_tensor_variable(img), at.as_tensor_variable(kern))
        if (img.ndim, kern.ndim) != (4, 6 if op.unshared else 4):
            raise TypeError(f"cannot correlate {img.type} with {kern.type}")
        pattern = img.broadcastable[0], kern.broadcastable[0], False, False
        return Apply(op, [img, kern], [at.TensorType(img.dtype, pattern)()])


@FAULTS.on_load(
    "aesara.sandbox.rng_mrg", "mrg_uniform.perform", test="test_mrg_draws_from_all_streams_at_once"
)
def _draw_from_all_streams_at_once(rng_mrg: Any) -> None:
    """Without C code, Aesara draws one number at a time."""

    @around(rng_mrg.mrg_uniform, "perform")
    def perform(
        original: Original, op: Any, node: Apply, inputs: Any, outputs: Any, params: object
    ) -> None:
        dtype, size = op.output_type.dtype, inputs[1].tolist()
        if dtype not in _MRG_SCALES:  # float16 has a formula of its own
            original(op, node, inputs, outputs, params)
            return
        outputs[0][0], sample = mrg_draws(inputs[0], math.prod(size), dtype)
        outputs[1][0] = sample.reshape(size)


def mrg_step(states: Any, dtype: str, xp: Any = np) -> tuple[Any, Any]:
    """The next int64 states of some MRG31k3p streams, and a number from each."""
    first = (2**22 * states[:, 1] + (2**7 + 1) * states[:, 2]) % _MRG_MODULI[0]
    second = (2**15 * states[:, 3] + (2**15 + 1) * states[:, 5]) % _MRG_MODULI[1]
    numbers = (first - second + _MRG_MODULI[0] * (first <= second)).astype(dtype)
    advanced = xp.column_stack([first, states[:, :2], second, states[:, 3:5]])
    return advanced, numbers * _MRG_SCALES[dtype]


def mrg_draws(streams: np.ndarray, count: int, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """The next states of some MRG31k3p streams, and so many numbers from them in turn."""
    all_states, sample = streams.astype("int64"), np.empty(count, dtype)
    for start in range(0, count, len(streams)):
        states = all_states[: count - start]
        states[:], sample[start : start + len(states)] = mrg_step(states, dtype)
    return all_states.astype("int32"), sample


@FAULTS.around(
    sys.modules["aesara.compile.function"], "pfunc", test="test_any_function_is_exported"
)
def _remember_the_graph(pfunc: Original, *given: Any, **named: Any) -> Any:
    """A function keeps only its rewritten graph, and an export needs the one that was written."""
    function = pfunc(*given, **named)
    function.as_written = inspect.signature(pfunc).bind(*given, **named).arguments
    return function
