"""What the fused Ops have in common."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import aesara.tensor as at
import numpy as np
from aesara.compile import optdb
from aesara.gradient import DisconnectedType
from aesara.graph import Apply, Op
from aesara.graph.rewriting.basic import in2out, node_rewriter
from aesara.tensor.shape import specify_broadcastable
from aesara.tensor.type_other import NoneConst

from seqlm.backend.errors import InputError
from seqlm.backend.variables import Tensor


class FusedOp(Op):
    """An Op that computes on NumPy arrays. An input that is None reaches `compute` as None."""

    __props__: tuple[str, ...] = ()

    def output_types(self, *inputs: Any) -> Sequence[Any]:
        raise NotImplementedError

    def compute(self, *inputs: Any) -> Sequence[Any]:
        raise NotImplementedError

    def make_node(self, *inputs: Any) -> Apply:
        variables = [NoneConst if value is None else value for value in inputs]
        return Apply(self, variables, [kind() for kind in self.output_types(*variables)])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        for cell, value in zip(outputs, self.compute(*inputs), strict=True):
            cell[0] = value

    def do_constant_folding(self, fgraph: Any, node: Apply) -> bool:
        return False


def work_in_place(kind: type, in_place: Callable[[Any], FusedOp]) -> None:
    """Have Aesara swap an Op for its `in_place` form wherever nothing else needs its inputs."""

    @node_rewriter([kind], inplace=True)
    def rewrite(fgraph: Any, node: Apply) -> list[Tensor] | None:
        return None if node.op.destroy_map else in_place(node.op).make_node(*node.inputs).outputs

    rewriter = in2out(rewrite, failure_callback=lambda *_: None)  # a copy is always right
    optdb.register(f"seqlm_in_place_{kind.__name__}", rewriter, "fast_run", "inplace", position=50)


def tensor_type(dtype: str, ndim: int) -> at.TensorType:
    return at.TensorType(dtype, (None,) * ndim)


def is_absent(variable: Any) -> bool:
    """Whether an optional input was left out, or an output has no gradient."""
    return isinstance(variable.type, type(NoneConst.type) | DisconnectedType)


def no_gradient() -> Tensor:
    return DisconnectedType()()


def fitted(gradient: Tensor, variable: Tensor) -> Tensor:
    """Give a gradient the axes of static length one that its variable has."""
    if is_absent(variable):
        return no_gradient()
    axes = [axis for axis, size in enumerate(variable.type.shape) if size == 1]
    return specify_broadcastable(gradient, *axes) if axes else gradient


def packed(array: Any) -> np.ndarray:
    """The array in C order and aligned, as the kernels want it."""
    array = np.asarray(array, order="C")
    return array if array.flags.aligned else array.copy()


def writable(array: Any, in_place: bool) -> np.ndarray:
    """The packed array itself if it may be overwritten, and otherwise a copy."""
    array = packed(array)
    return array if in_place and array.flags.writeable else array.copy()


def packed_either_way(matrix: Any) -> np.ndarray:
    """The matrix in C order or, if it is a transposed view, as it is."""
    matrix = np.asarray(matrix)
    return packed(matrix.T).T if matrix.flags.f_contiguous else packed(matrix)


def as_rows(array: Any) -> np.ndarray:
    """The array as a matrix, with all its leading axes joined."""
    array = packed(array)
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1])


def expect_shape(name: str, array: Any, shape: tuple[int, ...]) -> None:
    if array is not None and array.shape != shape:
        raise InputError(f"{name}: expected shape {shape}, found {array.shape}")


def expect_ids(name: str, ids: np.ndarray, count: int) -> None:
    if ids.size and not 0 <= ids.min() <= ids.max() < count:
        found = ids.min() if ids.min() < 0 else ids.max()
        raise InputError(f"{name}: expected ids from 0 to {count - 1}, found {found}")
