"""A node of a loop's step, for many steps at once. A block has the steps as its first axis."""

from collections.abc import Callable, Sequence

from seqlm.engine.runtime import arrays
from seqlm.engine.runtime.arithmetic import broadcast, product
from seqlm.engine.runtime.arrays import ALL, as_matrix, iota, part, reshape, swapped, with_axes
from seqlm.engine.runtime.control import Loop
from seqlm.engine.runtime.program import Node, Shape, Value, remade

VIEWS = ("transpose", "sliced", "reshape", "broadcast")
_ANY_INPUTS = "elementwise cast concatenate gather reduction argmax softmax log_softmax".split()


def can_vectorize(node: Node, loop: Loop) -> bool:
    varying = [place for place, x in enumerate(node.inputs) if loop.varies(x)]
    if any(loop.varies(n) for x in (*node.inputs, *node.outputs) for n in x.shape):
        return False
    if node.name == "sliced" and node["pattern"] == (None,):
        return len(varying) == 1
    if node.name in VIEWS:
        return varying == [0]
    if node.name == "matmul":
        return len(varying) == 2 or node.outputs[0].ndim == 2
    return node.name in _ANY_INPUTS


def vectorized(
    node: Node, block_of: Callable[[Value], Value | None], count: Value
) -> Sequence[Value]:
    """A node's results for `count` steps, from the blocks of its inputs that vary."""
    inputs, blocks, result = node.inputs, [*map(block_of, node.inputs)], node.outputs[0]

    def aligned(place: int, ndim: int) -> Value:
        x, block = inputs[place], blocks[place]
        if block is None:
            return with_axes(x, 1) if x.ndim else x
        return with_axes(block, after=ndim - x.ndim)

    def whole(place: int) -> Value:
        return blocks[place] or broadcast(aligned(place, 0), count, *inputs[place].shape)

    first = blocks[0]
    match node.name:
        case "elementwise" | "cast":
            return remade(node, [aligned(place, result.ndim) for place in range(len(inputs))])
        case "broadcast":
            return [broadcast(aligned(0, result.ndim), count, *result.shape)]
        case "reshape":
            return [reshape(whole(0), count, *result.shape)]
        case "transpose":
            order = (None if axis is None else axis + 1 for axis in node["order"])
            return [arrays.transpose(whole(0), order=(0, *order))]
        case "sliced" if first:
            return [part(first, [ALL, *arrays.joined(node["pattern"], inputs[1:])])]
        case "sliced":
            return [arrays.gather(inputs[0], whole(1))]
        case "gather":
            ndim = max(index.ndim for index in inputs[1:])
            indices = [aligned(place, ndim) for place in range(1, len(inputs))]
            indices = [with_axes(iota(count), after=ndim), *indices] if first else indices
            return [arrays.gather(first or inputs[0], *indices, wraps=node["wraps"])]
        case "concatenate":
            return [arrays.concatenate(*map(whole, range(len(inputs))), axis=node["axis"] + 1)]
        case "reduction":
            axes = tuple(axis + 1 for axis in node["axes"])
            return [
                arrays.reduction(whole(0), function=node["function"], axes=axes, dtype=result.dtype)
            ]
        case "matmul":
            return [_product(inputs, blocks, count, result.shape)]
    return remade(node, [whole(0)])


def _product(inputs: Shape, blocks: list[Value | None], count: Value, shape: Shape) -> Value:
    a, b = blocks
    if a and b:
        left, right = (reshape(x, product(x.shape[:-2]), *x.shape[-2:]) for x in (a, b))
        return reshape(arrays.matmul(left, right), count, *shape)
    if a:
        return reshape(arrays.matmul(as_matrix(a), inputs[1]), count, *shape)
    assert b
    turned = arrays.matmul(as_matrix(swapped(b)), swapped(inputs[0]))
    return swapped(reshape(turned, count, *shape[::-1]))
