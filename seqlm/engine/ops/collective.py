"""The Op through which MPI ranks exchange their gradients."""

from typing import Any

import numpy as np

from seqlm.engine import ranks
from seqlm.engine.ops.base import FusedOp, tensor_type
from seqlm.kernels import buffers


class MeanOverRanks(FusedOp):
    """The mean of a cost and its gradients over the ranks, weighted by their tokens.

    The inputs are the tokens, the cost, `dense` gradients, and then the ids and the values of the
    rows of each other one. Those come back as all the ranks' rows, one rank after another. Being
    one Op, it sends its messages in the same order everywhere.
    """

    __props__ = ("dense",)
    runs_on_host = True

    def __init__(self, dense: int) -> None:
        self.dense = dense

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
        dense = [_scaled(array, share) for array in arrays[: self.dense]]
        ranks.sum_in_place(dense)
        results = [np.asarray(shares @ table[:, 1], cost.dtype), *dense]
        for lengths, some, values in zip(table.T[2:].astype(int).tolist(), ids, rows, strict=True):
            results += [ranks.concatenate(a, lengths) for a in (some, _scaled(values, share))]
        return results


def _scaled(array: np.ndarray, share: float) -> np.ndarray:
    out = buffers.empty(array.shape, array.dtype)
    if share:
        return np.multiply(array, array.dtype.type(share), out=out)
    out.fill(0)  # a mean over no tokens may be NaN
    return out
