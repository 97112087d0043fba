"""A linker that calls the C compiler only for Ops that need it.

Aesara compiles each Op on its own, at a second or more apiece. Most Ops in a graph only move
shapes and scalars about, or do what one NumPy call does as quickly.
"""

import copy
from collections.abc import Callable
from typing import Any

import aesara.scalar as aes
import numpy as np
from aesara import config
from aesara.compile.ops import DeepCopyOp, ViewOp
from aesara.graph import Apply
from aesara.link.vm import VMLinker
from aesara.raise_op import CheckAndRaise
from aesara.scan.op import Scan
from aesara.tensor import basic, blas, extra_ops, math, special, subtensor
from aesara.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from aesara.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape, Unbroadcast

from seqlm.engine.elementwise import array_function

_QUICK_IN_PYTHON = (
    CAReduce,
    CheckAndRaise,
    DeepCopyOp,
    ViewOp,
    aes.ScalarOp,
    basic.Alloc,
    basic.AllocEmpty,
    basic.Join,
    basic.MakeVector,
    basic.ScalarFromTensor,
    basic.Split,
    basic.TensorFromScalar,
    blas.BatchedDot,
    extra_ops.BroadcastTo,
    extra_ops.CumOp,
    extra_ops.SearchsortedOp,
    math.Argmax,
    math.MaxAndArgmax,
    Reshape,
    Shape,
    Shape_i,
    SpecifyShape,
    Unbroadcast,
    special.LogSoftmax,
    special.Softmax,
    special.SoftmaxGrad,
    subtensor.AdvancedSubtensor1,
    subtensor.IncSubtensor,
    subtensor.Subtensor,
)


class NumpyLinker(VMLinker):
    """Runs an Op through NumPy where that is quick, and through its C code otherwise."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{**options, "use_cloop": False, "c_thunks": False})

    def reduce_storage_allocations(self, storage_map: Any, order: Any) -> tuple[()]:
        return ()  # it would move cells from under the thunks that are already made

    def make_vm(
        self,
        nodes: list[Apply],
        thunks: list[Any],
        input_storage: Any,
        output_storage: Any,
        storage_map: Any,
        post_thunk_clear: Any,
        computed: Any,
        compute_map: Any,
        updated_vars: Any,
    ) -> Any:
        for index, (node, python) in enumerate(zip(nodes, thunks, strict=True)):
            thunk: Any = python
            if function := _numpy_function(node):
                thunk = _thunk(function, python.inputs, python.outputs[0], compute_map[node.out])
            elif not _is_quick_in_python(node.op):
                thunk = node.op.make_thunk(node, storage_map, compute_map, [])
            thunk.inputs, thunk.outputs, thunk.lazy = python.inputs, python.outputs, python.lazy
            thunks[index] = thunk
        storage = input_storage, output_storage, storage_map, post_thunk_clear
        with config.change_flags(cxx=""):  # or Aesara compiles a C loop that is not used
            vm = super().make_vm(nodes, thunks, *storage, computed, compute_map, updated_vars)
        return _without_float_warnings(vm)


def _is_quick_in_python(op: Any) -> bool:
    if isinstance(op, Scan):
        return isinstance(op.mode_instance.linker, NumpyLinker)
    return isinstance(op, _QUICK_IN_PYTHON)


def _numpy_function(node: Apply) -> Callable[..., Any] | None:
    op = node.op
    if isinstance(op, Elemwise):
        return array_function(op.scalar_op, node)
    if isinstance(op, DimShuffle):
        dropped = [axis for axis in range(node.inputs[0].ndim) if axis not in op.shuffle]
        order = (*op.shuffle, *dropped)
        index = (*(None if a == "x" else slice(None) for a in op.new_order), *[0] * len(dropped))
        view = lambda x: np.asarray(x).transpose(order)[(*index, ...)]  # noqa: E731
        return view if op.inplace else lambda x: copy.copy(view(x))
    return None


def _thunk(
    function: Callable[..., Any], inputs: list[list[Any]], output: list[Any], done: list[bool]
) -> Callable[[], None]:
    def thunk() -> None:
        output[0] = function(*[cell[0] for cell in inputs])
        done[0] = True

    return thunk


def _without_float_warnings(vm: Any) -> Any:
    """Compiled code overflows silently, as in the branch of a `switch` that is not taken."""
    call = type(vm).__call__

    def quiet_call(self: Any, **options: Any) -> Any:
        with np.errstate(all="ignore"):
            return call(self, **options)

    vm.__class__ = type(type(vm).__name__, (type(vm),), {"__call__": quiet_call})
    return vm
