"""Data-parallel updates: every rank has the whole model and a share of each batch."""

import copy
import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest

import numpy as np
from aesara.compile import SharedVariable
from aesara.graph.basic import graph_inputs

from seqlm.core.errors import ArgumentError
from seqlm.engine import ranks
from seqlm.engine.ops.collective import MeanOverRanks
from seqlm.engine.ops.lookup import DistinctRows, Scatter
from seqlm.engine.streams import RandomStreams
from seqlm.engine.variables import Shared, Tensor, Unfed, as_tensor, shape_of
from seqlm.optim.clipping import Gradient
from seqlm.optim.targets import Trainable, by_path

# A table's gradient travels as its used rows if the table has more elements than this.
_LARGE_TABLE = 1 << 16


def join_ranks(
    params: Trainable, gradients: Sequence[Gradient], cost: Tensor | None, tokens: int | Tensor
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
