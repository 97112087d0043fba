"""The Op through which MPI ranks exchange their gradients."""

from typing import Any

import numpy as np
from aesara.compile import optdb
from aesara.graph.rewriting.basic import in2out, node_rewriter

from seqlm.engine import ranks
from seqlm.engine.ops.base import FusedOp, tensor_type
from seqlm.engine.variables import Tensor
from seqlm.kernels import buffers


class MeanOverRanks(FusedOp):
    """The mean of a cost and its gradients over the ranks, weighted by their tokens.

    The inputs are the tokens, the cost, `dense` gradients, and then the ids and the values of the
    rows of each other one. Those come back as all the ranks' rows, one rank after another. Being
    one Op, it sends its messages in the same order everywhere.
    """

    __props__ = ("dense", "inplace")
    runs_on_host = True

    def __init__(self, dense: int, inplace: tuple[int, ...] = ()) -> None:
        self.dense, self.inplace = dense, inplace
        self.destroy_map = {1 + index: [2 + index] for index in inplace}

    def __str__(self) -> str:
        return type(self).__name__

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type(variable.dtype, variable.ndim) for variable in inputs[1:]]

    def compute(self, *inputs: Any) -> list[np.ndarray]:
        tokens, cost, *arrays = map(np.asarray, inputs)
        ids, rows = arrays[self.dense :: 2], arrays[self.dense + 1 :: 2]
        table = np.zeros((ranks.size(), 2 + len(ids)))
        table[ranks.rank()] = [tokens, cost if tokens else 0, *map(len, ids)]
        ranks.sum_in_place([table])
        shares = table[:, 0] / (table[:, 0].sum() or 1)
        share = shares[ranks.rank()]
        dense = [_scaled(a, share, i in self.inplace) for i, a in enumerate(arrays[: self.dense])]
        ranks.sum_in_place(dense)
        results = [np.asarray(shares @ table[:, 1], cost.dtype), *dense]
        for lengths, some, values in zip(table.T[2:].astype(int).tolist(), ids, rows, strict=True):
            results += [
                ranks.concatenate(a, lengths) for a in (some, _scaled(values, share, False))
            ]
        return results


def _scaled(array: np.ndarray, share: float, in_place: bool) -> np.ndarray:
    out = array if in_place and array.flags.carray else buffers.empty(array.shape, array.dtype)
    if share:
        return np.multiply(array, array.dtype.type(share), out=out)
    out.fill(0)  # a mean over no tokens may be NaN
    return out


@node_rewriter([MeanOverRanks], inplace=True)
def _sum_in_place(fgraph: Any, node: Any) -> list[Tensor] | None:
    """Overwrite the gradients that nothing else uses."""
    if node.op.inplace:
        return None

    def is_spare(variable: Tensor) -> bool:
        if variable.owner is None or len(fgraph.clients[variable]) > 1:
            return False
        viewed = variable.owner.op.view_map.get(variable.index, [])
        return all(is_spare(variable.owner.inputs[index]) for index in viewed)

    spare = tuple(i for i in range(node.op.dense) if is_spare(node.inputs[2 + i]))
    return MeanOverRanks(node.op.dense, spare).make_node(*node.inputs).outputs if spare else None


optdb.register(
    "seqlm_sum_in_place",
    in2out(_sum_in_place, failure_callback=lambda *_: None),  # a copy is always right
    "fast_run",
    "inplace",
    position=50,
)
