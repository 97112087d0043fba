"""What the fused Ops have in common."""

from collections.abc import Callable, Sequence
from typing import Any

import aesara.tensor as at
from aesara.compile import optdb
from aesara.gradient import DisconnectedType
from aesara.graph import Apply, Op
from aesara.graph.rewriting.basic import in2out, node_rewriter
from aesara.tensor.shape import specify_broadcastable
from aesara.tensor.type_other import NoneConst

from seqlm.engine.variables import Tensor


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
