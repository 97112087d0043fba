"""Data-parallel updates: every rank has the whole model and a share of each batch."""

import copy
import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from aesara.compile import SharedVariable, optdb
from aesara.graph.basic import graph_inputs
from aesara.graph.rewriting.basic import in2out, node_rewriter

from seqlm.backend import ranks
from seqlm.backend.errors import ArgumentError
from seqlm.backend.streams import RandomStreams
from seqlm.backend.variables import Shared, Tensor, Unfed, as_tensor, shape_of
from seqlm.ops import buffers
from seqlm.ops.base import FusedOp, tensor_type
from seqlm.ops.lookup import DistinctRows, Scatter
from seqlm.optim.clipping import Gradient
from seqlm.optim.targets import Trainable, by_path

# A table's gradient travels as its used rows if the table has more elements than this.
_LARGE_TABLE = 1 << 16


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


def join_ranks(
    params: Trainable, gradients: Sequence[Gradient], cost: Tensor | None, tokens: Any
) -> tuple[list[Gradient], Tensor | None]:
    """Make the replicas equal, and give the gradients and the cost of the whole batch."""
    _copy_from_first_rank(by_path(params))
    for random in _streams(params, [gradient.values for gradient in gradients]):
        random.key.set_value(ranks.broadcast(random.key.get_value()))
        random.set_rows(ranks.rank(), ranks.size())
    sent = [g.sparse() if math.prod(shape_of(g.variable)) > _LARGE_TABLE else g for g in gradients]
    dense = [g.values for g in sent if g.rows is None]
    mean_cost, *means = MeanOverRanks(len(dense))(
        as_tensor("tokens", tokens, "float64", ndim=0),
        as_tensor("cost", 0.0 if cost is None else cost),
        *dense,
        *(tensor for g in sent if g.rows is not None for tensor in (g.rows, g.values)),
    )
    summed, gathered = iter(means), iter(means[len(dense) :])

    def received(gradient: Gradient, as_sent: Gradient) -> Gradient:
        if as_sent.rows is None:
            return gradient._replace(values=next(summed))
        ids, values = next(gathered), next(gathered)
        if gradient.rows is None:
            count = as_sent.oriented(gradient.variable).shape[0]
            return gradient._replace(values=as_sent.oriented(Scatter()(count, ids, values)))
        ids, values = DistinctRows()(ids, values)
        return gradient._replace(values=values, rows=ids)

    return [*map(received, gradients, sent)], None if cost is None else mean_cost


def _copy_from_first_rank(variables: dict[str, Shared]) -> None:
    own = [(path, shape_of(variable), variable.dtype) for path, variable in variables.items()]
    for other, found in enumerate(everyone := ranks.gather(own)):
        for expected, entry in zip_longest(everyone[0], found):
            if entry != expected:
                raise ArgumentError(
                    f"the models differ: rank 0 has {expected}, rank {other} {entry}"
                )
    for variable in variables.values():
        if not isinstance(variable.container.data, Unfed):
            value = np.require(variable.get_value(borrow=True), requirements=["C", "W"])
            ranks.broadcast_in_place(value)
            variable.set_value(value, borrow=True)


def _streams(params: Trainable, outputs: Iterable[Tensor]) -> list[RandomStreams]:
    """The model's random streams, which a plain list of variables has only in its graph."""
    streams = [params.random] if hasattr(params, "random") else []
    template = RandomStreams(0)
    for key in graph_inputs(list(outputs)):
        if isinstance(key, SharedVariable) and key.name == template.key.name:
            streams.append(copy.copy(template))
            streams[-1].key = key
    return streams
