"""What the fused Ops have in common."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import aesara
import aesara.tensor as at
from aesara.gradient import DisconnectedType
from aesara.graph import Apply, Op
from aesara.tensor.shape import specify_broadcastable
from aesara.tensor.type_other import NoneConst

from seqlm.engine.variables import Tensor


class FusedOp(Op):
    """An Op that computes on NumPy arrays. An input that is None reaches `compute` as None."""

    __props__: tuple[str, ...] = ()
    keeps_nothing = True  # so the runtime may overwrite its inputs and its results afterwards

    def output_types(self, *inputs: Any) -> Sequence[Any]:
        raise NotImplementedError

    def compute(self, *inputs: Any) -> Sequence[Any]:
        raise NotImplementedError

    def plain(self, *inputs: Tensor) -> Sequence[Tensor]:
        """The same results from Ops that have gradients, for an Op with no `grad` of its own."""
        raise NotImplementedError(f"{type(self).__name__} has no derivative")

    def make_node(self, *inputs: Any) -> Apply:
        variables = [NoneConst if value is None else value for value in inputs]
        return Apply(self, variables, [kind() for kind in self.output_types(*variables)])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        for cell, value in zip(outputs, self.compute(*inputs), strict=True):
            cell[0] = value

    def do_constant_folding(self, fgraph: Any, node: Apply) -> bool:
        return False

    def grad(self, inputs: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
        pattern = self.connection_pattern(self.make_node(*inputs))
        linked = [any(compress(row, (not is_absent(g) for g in gradients))) for row in pattern]
        places = [*compress(range(len(inputs)), linked)]
        found = iter(pull_back(self.plain, inputs, places, gradients))
        return [next(found) if is_linked else no_gradient() for is_linked in linked]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[not is_absent(variable)] * len(node.outputs) for variable in node.inputs]

    def R_op(self, inputs: list[Tensor], eval_points: list[Tensor | None]) -> list[Tensor | None]:
        """A gradient is linear in those of the results, so its own gradient is the Jacobian."""
        node = self.make_node(*inputs)
        pattern = self.connection_pattern(node)
        places = [i for i, point in enumerate(eval_points) if point is not None and any(pattern[i])]
        floats = [at.zeros_like(v) for v in node.outputs if isinstance(v.type, at.TensorType)]

        def gradients(*given: Tensor) -> list[Tensor]:
            return pull_back(partial(self.__call__, return_list=True), inputs, places, given)

        points = [eval_points[place] for place in places]
        found = pull_back(gradients, floats, range(len(floats)), points) if places else []
        return [*found, *[None] * (len(node.outputs) - len(found))]


def pull_back(
    function: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Tensor],
    places: Sequence[int],
    gradients: Sequence[Tensor | None],
) -> list[Tensor]:
    """The gradients of the inputs at `places`, from those of the results of `function(*inputs)`."""
    # Copies keep out the ways in which inputs, or results, depend on each other.
    free = [v.copy() if place in places else v for place, v in enumerate(inputs)]
    pairs = zip(function(*free), gradients, strict=False)
    known = {result.copy(): g for result, g in pairs if g is not None and not is_absent(g)}
    wanted = [free[place] for place in places]
    return aesara.grad(None, wanted, known_grads=known, disconnected_inputs="ignore")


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
