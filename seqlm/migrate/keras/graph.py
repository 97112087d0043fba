"""A network as a graph of plain operations with static shapes. It needs no Aesara."""

import graphlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int | None, ...]
"""None is a size that each call decides, such as that of the batch."""

Operand: TypeAlias = "Node | np.ndarray | float"


@dataclass(eq=False, repr=False)
class Node:
    """The result of `op`. `layer` is the path of the Keras layer that it is a part of."""

    op: str
    inputs: Sequence["Node"]
    shape: Shape
    options: dict[str, Any] = field(default_factory=dict)
    layer: str = ""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def axis(self, number: int) -> int:
        return range(self.ndim)[number]

    def __add__(self, other: Operand) -> "Node":
        return elementwise("add", self, other)

    def __sub__(self, other: Operand) -> "Node":
        return elementwise("subtract", self, other)

    def __mul__(self, other: Operand) -> "Node":
        return elementwise("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Node":
        return elementwise("divide", self, other)

    def __matmul__(self, matrix: "Node") -> "Node":
        agree(self.shape[-1], matrix.shape[0])
        return Node("product", [self, matrix], (*self.shape[:-1], matrix.shape[1]))


@dataclass
class Graph:
    """`states` pairs an input that a stateful layer starts from with the value that it ends on."""

    inputs: dict[str, Node]
    outputs: dict[str, Node]
    states: list[tuple[Node, Node]]
    has_named_outputs: bool
    sources: set[str]
    notes: list[str]


def in_order(results: Iterable[Node]) -> list[Node]:
    """All that the results are computed from, each after its own inputs."""
    inputs: dict[Node, Sequence[Node]] = {}
    pending = list(results)
    while pending:
        if (node := pending.pop()) not in inputs:
            inputs[node] = node.inputs
            pending += node.inputs
    return list(graphlib.TopologicalSorter(inputs).static_order())


def agree(*sizes: int | None) -> int | None:
    if len(known := {size for size in sizes if size is not None}) > 1:
        raise ValueError(f"the sizes {' and '.join(map(str, sorted(known)))} should be equal")
    return next(iter(known), None)


def resized(shape: Shape, axis: int, size: int | None) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def constant(value: Operand) -> Node:
    if isinstance(value, Node):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected a number, found {value!r:.40}")
    return Node("constant", [], array.shape, {"value": array})


def elementwise(function: str, *operands: Operand) -> Node:
    """`function` has NumPy's name, and broadcasts as NumPy does."""
    nodes = [*map(constant, operands)]
    axes = zip_longest(*(reversed(node.shape) for node in nodes), fillvalue=1)
    wide = [[size for size in sizes if size != 1] or [1] for sizes in axes]
    shape = tuple(agree(*sizes) for sizes in reversed(wide))
    return Node("elementwise", nodes, shape, {"function": function})


def where(condition: Node, chosen: Operand, otherwise: Operand) -> Node:
    return elementwise("where", condition, chosen, otherwise)


def reduced(function: str, x: Node, axes: Iterable[int], keep: bool = False) -> Node:
    axes = sorted({x.axis(axis) for axis in axes})
    shape = tuple(1 if i in axes else n for i, n in enumerate(x.shape) if keep or i not in axes)
    return Node("reduce", [x], shape, {"function": function, "axes": axes, "keep": keep})


def standardized(x: Node, axes: Iterable[int], epsilon: float) -> Node:
    options = {"axes": sorted(map(x.axis, axes)), "epsilon": float(epsilon)}
    return Node("standardize", [x], x.shape, options)


def transposed(x: Node, order: Sequence[int | None]) -> Node:
    """None in the order is a new axis of size 1."""
    if sorted(axis for axis in order if axis is not None) != [*range(x.ndim)]:
        raise ValueError(f"{list(order)} is no order of {x.ndim} axes")
    if list(order) == [*range(x.ndim)]:
        return x
    shape = tuple(1 if axis is None else x.shape[axis] for axis in order)
    return Node("transpose", [x], shape, {"order": order})


def moved(x: Node, old: int, new: int) -> Node:
    order = [axis for axis in range(x.ndim) if axis != x.axis(old)]
    order.insert(x.axis(new), x.axis(old))
    return transposed(x, order)


def expanded(x: Node, axis: int) -> Node:
    order: list[int | None] = [*range(x.ndim)]
    order.insert(range(x.ndim + 1)[axis], None)
    return transposed(x, order)


def sizes_of(x: Node) -> list[int | Node]:
    return [n or Node("size", [x], (), {"axis": axis}) for axis, n in enumerate(x.shape)]


def reshaped(x: Node, sizes: Sequence[int | Node]) -> Node:
    """One size may be -1, for the rest."""
    shape = tuple(None if isinstance(n, Node) or n == -1 else n for n in sizes)
    if sizes.count(-1) > 1 or not all(n is None or (type(n) is int and n > 0) for n in shape):
        raise ValueError(f"{shape} is no shape")
    return Node("reshape", [x, *map(constant, sizes)], shape)


def rows_reshaped(x: Node, sizes: Sequence[int]) -> Node:
    """Another shape for all the axes but the batch."""
    if None not in x.shape[1:]:
        count, given = math.prod(filter(None, x.shape[1:])), math.prod(sizes)
        sizes = [count // -given if size == -1 else size for size in sizes]
        agree(count, math.prod(sizes))
    return reshaped(x, [sizes_of(x)[0], *sizes])


def sliced(x: Node, axis: int, index: slice | int) -> Node:
    size = x.shape[axis := x.axis(axis)]
    kept = range(size or 2**31)[index]  # which also refuses an index of the wrong type or size
    if isinstance(kept, int):
        shape = x.shape[:axis] + x.shape[axis + 1 :]
    else:
        shape = resized(x.shape, axis, size and len(kept))
    return Node("slice", [x], shape, {"axis": axis, "index": index})


def in_reverse(x: Node) -> Node:
    return sliced(x, 1, slice(None, None, -1))


def padded(x: Node, axis: int, before: int, after: int) -> Node:
    size = x.shape[axis]
    shape = resized(x.shape, axis, size and size + before + after)
    return Node("pad", [x], shape, {"axis": axis, "margins": (before, after)})


def repeated(x: Node, axis: int, times: int, fill: bool = True) -> Node:
    """Each item `times` in a row or, without `fill`, once and then zeros."""
    x, sizes = expanded(x, axis + 1), sizes_of(x)
    pattern = np.ones(times) if fill else np.eye(1, times)[0]
    size = sizes[axis]
    sizes[axis] = size * times if isinstance(size, int) else -1
    return reshaped(x * pattern.reshape(-1, *[1] * (x.ndim - axis - 2)), sizes)


def concatenated(nodes: Sequence[Node], axis: int) -> Node:
    axis = nodes[0].axis(axis)
    columns = list(zip(*(node.shape for node in nodes), strict=True))
    total = None if None in columns[axis] else sum(columns[axis])
    shape = tuple(total if i == axis else agree(*sizes) for i, sizes in enumerate(columns))
    return Node("concatenate", nodes, shape, {"axis": axis})


def contracted(x: Node, y: Node, axes: Sequence[int]) -> Node:
    """For each row of the batch, the sum of products along one axis of each."""
    if 0 in (x.axis(axes[0]), y.axis(axes[1])):
        raise ValueError("a product cannot run along the batch")
    x, y = moved(x, axes[0], -1), moved(y, axes[1], 1)
    agree(x.shape[-1], y.shape[1])
    product = Node("contract", [x, y], (*x.shape[:-1], *y.shape[2:]))
    return product if product.ndim > 1 else expanded(product, 1)
