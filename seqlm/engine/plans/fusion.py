"""Make one pass over memory of neighbouring element-wise nodes, such as those of an update."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from aesara.graph import Apply, FunctionGraph, Variable
from aesara.tensor.elemwise import Elemwise

from seqlm.engine.plans.scheduling import as_pass, in_order
from seqlm.engine.plans.spelling import spell, widest_real
from seqlm.engine.plans.values import Shape, Unsupported, Value, fresh, write
from seqlm.kernels import buffers, plans

_CALL_OF_NUMPY = 1 << 12  # in elements


def is_fusable(node: Apply) -> bool:
    """NumPy is quicker at the operations that the kernels do one element at a time."""
    if type(node.op) is not Elemwise or len(node.outputs) > 1 or all(node.out.broadcastable):
        return False
    real = widest_real([node])
    if node.out.dtype != real or node.out.ndim > plans.AXES:
        return False
    try:
        (result,) = spell(node.op.scalar_op, node, [fresh(()) for _ in node.inputs], real)
    except Unsupported:
        return False
    formulas: Sequence[Any] = in_order([write(result, fresh(()))])
    return all(formula.operation in plans.ON_VECTORS for formula in formulas)


def grouped(
    fgraph: FunctionGraph, order: Sequence[Apply], done: Container[Apply]
) -> list[tuple[Apply, ...]]:
    """The nodes that are not `done`, in an order to run them. A group can share a pass.

    A node's lead is the most other nodes between it and the end. Neighbours of one lead can be
    joined, as no path leaves such a group and comes back.
    """
    order = [node for node in order if node not in done]
    kind = {node: (node.out.dtype, node.out.broadcastable) for node in order if is_fusable(node)}
    orderings = fgraph.orderings()
    lead, group = dict.fromkeys(order, 0), {node: [node] for node in order}

    def is_like(node: Apply, earlier: Apply) -> bool:
        return node in kind and kind[node] == kind.get(earlier)

    def before(node: Apply) -> list[Apply]:
        earlier = [*(x.owner for x in node.inputs), *orderings.get(node, ())]
        return [other for other in earlier if other in lead]

    for node in reversed(order):
        for earlier in before(node):
            lead[earlier] = max(lead[earlier], lead[node] + (not is_like(node, earlier)))
    for node in order:
        for earlier in before(node):
            if is_like(node, earlier) and lead[node] == lead[earlier]:
                joined = list({*group[earlier], *group[node]})
                group.update(dict.fromkeys(joined, joined))

    members = defaultdict(list)
    for node in order:
        members[id(group[node])].append(node)
    # Updates come last: all that reads the old values has run, and an error leaves them unchanged.
    groups = sorted(members.values(), key=lambda nodes: nodes[0] in kind and lead[nodes[0]] == 0)
    return _sorted(groups, before)


def _sorted(
    groups: list[list[Apply]], before: Callable[[Apply], list[Apply]]
) -> list[tuple[Apply, ...]]:
    """Each after those that it needs, and otherwise as early as it is given."""
    place = {node: index for index, nodes in enumerate(groups) for node in nodes}
    needs = [{place[e] for n in nodes for e in before(n)} - {i} for i, nodes in enumerate(groups)]
    done: dict[int, None] = {}
    pending = list(reversed(range(len(groups))))
    while pending:
        if missing := sorted((i for i in needs[pending[-1]] if i not in done), reverse=True):
            pending += missing
        else:
            done[pending.pop()] = None
    return [tuple(groups[index]) for index in done]


class _Code(NamedTuple):
    lines: np.ndarray
    reads: list[int | np.ndarray]  # the position of an input, or a constant
    writes: list[int]  # positions of outputs


class FusedPass:
    """Computes `outputs`, those results of the nodes that are used elsewhere, from `inputs`."""

    def __init__(self, fgraph: FunctionGraph, nodes: Sequence[Apply]) -> None:
        self._nodes, self._real = nodes, np.dtype(nodes[0].out.dtype)
        inside = set(nodes)
        self.inputs = list(
            dict.fromkeys(x for n in nodes for x in n.inputs if x.owner not in inside)
        )
        self.outputs = [
            node.out
            for node in nodes
            if any(user not in inside for user, _ in fgraph.clients[node.out])
        ]
        self._shape = lru_cache(256)(self._common_shape)

    def __call__(self, inputs: Sequence[Any], spare: Sequence[np.ndarray | None]) -> Any:
        """`spare` has, for each output, an input that it may overwrite, or None."""
        shape = self._shape(*[array.shape for array in inputs])
        if shape is None or not all(map(_is_read_quickly, inputs)):
            return None
        outputs = [
            array
            if array is not None and array.shape == shape and array.dtype == self._real
            else buffers.empty(shape, self._real)
            for array in spare
        ]
        lines, reads, writes = self._code
        operands = [np.asarray(inputs[r] if isinstance(r, int) else r, self._real) for r in reads]
        plans.run_once("pass", operands, [outputs[index] for index in writes], lines)
        return outputs

    def _common_shape(self, *shapes: Shape) -> Shape | None:
        """That of all the outputs, if they have one and are worth a call."""
        found: dict[Variable, Shape] = dict(zip(self.inputs, shapes, strict=True))
        try:
            for node in self._nodes:
                found[node.out] = np.broadcast_shapes(*{found[x] for x in node.inputs})
        except ValueError:
            return None
        shape, *others = {found[output] for output in self.outputs}
        size = math.prod(shape)
        if others or not size:
            return None
        work = (size + min(16 * size, _CALL_OF_NUMPY)) * len(self._code.lines)
        return shape if plans.is_worth_a_call(work, self._real) else None

    @cached_property
    def _code(self) -> _Code:
        given, places = [fresh(()) for _ in self.inputs], [fresh(()) for _ in self.outputs]
        values: dict[Variable, Value] = dict(zip(self.inputs, given, strict=True))
        for node in self._nodes:
            operands = [values[x] for x in node.inputs]
            (values[node.out],) = spell(node.op.scalar_op, node, operands, self._real.name)
        results = [values[output] for output in self.outputs]
        formulas: Any = in_order([*map(write, results, places)])
        _, reads, writes, lines = as_pass(formulas)
        position = {view.memory: i for views in (given, places) for i, view in enumerate(views)}
        return _Code(
            np.array(lines, "int64"),
            [position.get(v.memory, np.asarray(v.memory.constant, self._real)) for v in reads],
            [position[view.memory] for view in writes],
        )


def _is_read_quickly(array: np.ndarray) -> bool:
    """NumPy walks a transposed array in the order of its memory."""
    return array.flags.aligned and (
        array.shape[-1] == 1 or array.strides[-1] in (0, array.itemsize)
    )
