"""Put the kernels in front of a function's thunks."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from aesara.compile.sharedvalue import SharedVariable
from aesara.graph import Apply, FunctionGraph, Variable
from aesara.scan.op import Scan

from seqlm.engine.plans.fusion import FusedPass, is_fusable
from seqlm.engine.plans.loops import CompiledLoop, can_compile
from seqlm.engine.plans.shortcuts import SHORTCUTS, is_only_written_on, repeated
from seqlm.engine.plans.tables import entry_for
from seqlm.kernels import buffers

Thunk = Callable[[], Any]
Cells = Mapping[Variable, list[Any]]
Spare = Sequence[np.ndarray | None]


class Offer(NamedTuple):
    """`compute` takes the inputs' values and a spare array for each output, and may give None."""

    compute: Callable[[Sequence[Any], Spare], Sequence[Any] | None]
    inputs: Sequence[Variable]
    outputs: Sequence[Variable]


def offer_for(fgraph: FunctionGraph, nodes: Sequence[Apply]) -> Offer | None:
    """What the kernels can do for one node, or for a group of element-wise ones."""
    node = nodes[0]
    if len(nodes) > 1 or is_fusable(node):
        fused = FusedPass(fgraph, nodes)
        return Offer(fused, fused.inputs, fused.outputs)
    if isinstance(node.op, Scan) and can_compile(node.op):
        loop = CompiledLoop(node.op)
        return Offer(lambda values, _: loop(values), node.inputs, node.outputs)
    shortcut = repeated if is_only_written_on(fgraph, node) else entry_for(node.op, SHORTCUTS)
    if shortcut is None or getattr(node.outputs[0].type, "dtype", "") not in ("float32", "float64"):
        return None
    compute = partial(shortcut, node.op)
    return Offer(lambda values, spare: compute(spare[0], *values), node.inputs, node.outputs)


def donors(
    offer: Offer, spent: Sequence[Variable], updates: Mapping[Variable, Variable]
) -> list[list[Variable]]:
    """For each output, those `spent` inputs whose memory it may take.

    A shared variable gives its memory only to its own new value, in case the call is interrupted.
    """
    found, spent = [], [x for x in spent if x in offer.inputs]
    for output in offer.outputs:
        own = [x for x in spent if isinstance(x, SharedVariable) and updates.get(x) is output]
        found.append(own or [x for x in spent if x.owner])
    return found


def offering(
    offer: Offer,
    plain: Sequence[Thunk],
    donors: Sequence[Sequence[Variable]],
    storage: Cells,
    computed: Cells,
) -> list[Thunk]:
    """Thunks in the place of the `plain` ones, which run only if the offer is declined."""
    compute, inputs = offer.compute, [storage[x] for x in offer.inputs]
    outputs = [(storage[x], computed[x]) for x in offer.outputs]
    candidates = [[storage[x] for x in variables] for variables in donors]
    is_done = False

    def first() -> None:
        nonlocal is_done
        spare = [*map(_take_one, candidates)]
        results = compute([cell[0] for cell in inputs], spare)
        is_done = results is not None
        if results is None:
            plain[0]()
            return
        for (cell, flag), result in zip(outputs, results, strict=True):
            cell[0], flag[0] = result, True

    def later(thunk: Thunk) -> Thunk:
        return lambda: None if is_done else thunk()

    return [first, *map(later, plain[1:])]


def _take_one(cells: Sequence[list[Any]]) -> np.ndarray | None:
    """Once taken, an array is shared, and so it is not taken again."""
    for cell in cells:
        if buffers.is_unshared(cell):
            return cell[0]
    return None
