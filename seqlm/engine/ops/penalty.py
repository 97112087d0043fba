"""The L2 penalty, whose gradient joins the cost's in one pass."""

from typing import Any

import aesara.tensor as at
import numpy as np
from aesara.compile import optdb
from aesara.graph.rewriting.basic import in2out, node_rewriter

from seqlm.engine.ops.base import FusedOp, tensor_type
from seqlm.engine.ops.program import Program
from seqlm.engine.ops.softmax import Scale
from seqlm.engine.ops.update import SumOfSquares, update
from seqlm.engine.variables import Tensor


class SquaredNorm(FusedOp):
    """`sum(x * x)`."""

    _squares = SumOfSquares(Program(arrays=1, code=(), results=(0,)))

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type(inputs[0].dtype, 0)]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        return [self._squares.compute(inputs[0], None)[0].astype(inputs[0].dtype)]

    def grad(self, inputs: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
        return [Scale()(inputs[0], 2 * gradients[0])]


def _is_scaled_input(term: Tensor) -> bool:
    node = term.owner
    return node is not None and isinstance(node.op, Scale) and node.inputs[0].owner is None


@node_rewriter([at.add])
def _add_while_scaling(fgraph: Any, node: Any) -> list[Tensor] | None:
    scaled = next(filter(_is_scaled_input, node.inputs), None)
    others = [term for term in node.inputs if term is not scaled]
    if scaled is None or len(others) != 1 or others[0].type != scaled.type:
        return None
    weights, factor = scaled.owner.inputs
    return update(weights, lambda w, total: [total + w * factor], others, None, at.constant(True))


optdb.register("seqlm_add_while_scaling", in2out(_add_while_scaling), "fast_run", position=1.95)


def squared_norm(x: Tensor) -> Tensor:
    """`sum(x * x)`, with no temporary array for the result or for its gradient."""
    return SquaredNorm()(x)
