"""Remember the sizes that a graph works out from its inputs' shapes.

In a graph with a loop they are half of the nodes.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import aesara.scalar as aes
import numpy as np
from aesara.graph import Apply, Constant, FunctionGraph, Variable
from aesara.tensor.basic import ScalarFromTensor, TensorFromScalar
from aesara.tensor.elemwise import Elemwise
from aesara.tensor.shape import Shape_i
from aesara.tensor.type import discrete_dtypes

_ON_NUMBERS = Elemwise, aes.ScalarOp, ScalarFromTensor, TensorFromScalar
_MOST_SHAPES = 512


def size_nodes(order: Sequence[Apply]) -> list[Apply]:
    """Those that compute an integer from nothing but constants and the shapes of the inputs."""
    found: dict[Apply, None] = {}
    for node in order:
        if isinstance(node.op, Shape_i):
            is_size = node.inputs[0].owner is None
        else:
            is_known = all(x.owner in found or isinstance(x, Constant) for x in node.inputs)
            is_size = is_known and _gives_integers(node)
        if is_size:
            found[node] = None
    return list(found)


def _gives_integers(node: Apply) -> bool:
    if not isinstance(node.op, _ON_NUMBERS) or node.op.destroy_map:
        return False
    return all(x.type.ndim == 0 and x.type.dtype in discrete_dtypes for x in node.outputs)


def remembering(
    fgraph: FunctionGraph,
    nodes: Sequence[Apply],
    plain: Sequence[Callable[[], Any]],
    storage: Mapping[Variable, list[Any]],
) -> list[Callable[[], Any]]:
    """Thunks in the place of the `plain` ones. The first does the work of all."""
    measured = {node.inputs[0] for node in nodes if isinstance(node.op, Shape_i)}
    inputs, inside = [storage[x] for x in measured], set(nodes)
    outputs = [
        storage[x]
        for node in nodes
        for x in node.outputs
        if any(user not in inside for user, _ in fgraph.clients[x])
    ]
    known: dict[tuple[Any, ...], list[Any]] = {}

    def first() -> None:
        shapes = tuple([cell[0].shape for cell in inputs])
        if shapes not in known:
            for thunk in plain:
                thunk()
            if len(known) == _MOST_SHAPES:
                del known[next(iter(known))]
            known[shapes] = [cell[0] for cell in outputs]
        for cell, size in zip(outputs, known[shapes], strict=True):
            cell[0] = size.copy() if type(size) is np.ndarray else size

    return [first, *(lambda: None for _ in plain[1:])][: len(plain)]
