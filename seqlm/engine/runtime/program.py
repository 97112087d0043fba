"""The one form of a graph that every back end reads.

A program is a graph of primitives. Each value has a dtype and a shape, whose lengths are values
too. Equal nodes are one object, so nothing is computed twice.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from aesara.graph import Apply, FunctionGraph
from numpy.typing import ArrayLike

OBJECT = "object"
"""The dtype of what is no array, such as a random generator or a sparse matrix."""

Shape = tuple["Value", ...]
Kind = tuple[str, Sequence["Value | None"]]
"""A dtype and a shape. None is a length that is known only once the array exists."""

Builder = TypeVar("Builder", bound=Callable[..., Any])


class Origin(NamedTuple):
    """The Aesara node that a primitive was lowered from, for errors and profiles."""

    graph: FunctionGraph
    node: Apply


class Node:
    """A primitive, applied to `inputs`. `scopes` are the loops with whose steps it changes."""

    __slots__ = ("__weakref__", "attributes", "inputs", "name", "origin", "outputs", "scopes")

    name: str
    inputs: tuple["Value", ...]
    attributes: dict[str, Any]
    outputs: tuple["Value", ...]
    origin: Origin | None
    scopes: frozenset[object]

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]


class Value:
    """One result of a node."""

    __slots__ = ("dtype", "ndim", "node", "serial", "shape")

    node: Node
    dtype: str
    ndim: int
    shape: Shape
    serial: int  # later values have higher ones

    def made_by(self, name: str) -> Node | None:
        return self.node if self.node.name == name else None

    @property
    def number(self) -> Any:
        """The Python number, if this is a constant scalar."""
        return self.node["data"].item() if self.node.name == "scalar" else None

    def __repr__(self) -> str:
        return f"<{self.node.attributes.get('function', self.node.name)} {self.dtype}:{self.ndim}>"


_nodes: WeakValueDictionary[Hashable, Node] = WeakValueDictionary()
_builders: dict[str, Callable[..., Any]] = {}
_origin: ContextVar[Origin | None] = ContextVar("origin", default=None)
_serials = count()


def emit(name: str, inputs: Iterable[Value], *kinds: Kind, **attributes: object) -> Shape:
    """The results of a node, one of each of the `kinds`. An equal node is used again."""
    inputs = tuple(inputs)
    # Serials, since a key that held the inputs would keep a whole program from being collected.
    key = (name, *(x.serial for x in inputs), *attributes.values())
    if (node := _nodes.get(key)) is None:
        node = _nodes[key] = _new_node(name, inputs, kinds, attributes)
    return node.outputs


def _new_node(name: str, inputs: Shape, kinds: Sequence[Kind], attributes: dict[str, Any]) -> Node:
    node = Node()
    node.name, node.inputs, node.attributes, node.origin = name, inputs, attributes, _origin.get()
    node.scopes = frozenset().union(*(x.node.scopes for x in inputs))
    if (scope := attributes.get("scope")) is not None:  # a loop closes what its placeholders open
        node.scopes = node.scopes - {scope} if name == "loop" else node.scopes | {scope}
    node.outputs = tuple(Value() for _ in kinds)
    for value, (dtype, shape) in zip(node.outputs, kinds, strict=True):
        value.node, value.dtype, value.ndim, value.serial = node, dtype, len(shape), next(_serials)
        value.shape = tuple(
            length or emit("size", [value], ("int64", ()), axis=axis)[0]
            for axis, length in enumerate(shape)
        )
    return node


def primitive(builder: Builder) -> Builder:
    """Declare the function that makes a primitive: from its inputs, and its attributes by name."""
    _builders[builder.__name__] = builder
    return builder


def remade(node: Node, inputs: Sequence[Value]) -> Shape:
    """The results of the same primitive for other inputs."""
    if all(new is old for new, old in zip(inputs, node.inputs, strict=True)):
        return node.outputs
    results = _builders[node.name](*inputs, **node.attributes)
    return (results,) if isinstance(results, Value) else tuple(results)


@contextmanager
def coming_from(origin: Origin | None) -> Iterator[None]:
    token = _origin.set(origin)
    try:
        yield
    finally:
        _origin.reset(token)


def scalar(number: ArrayLike, dtype: str = "int64") -> Value:
    data = np.array(number).astype(dtype)
    key = ("scalar", dtype, data.tobytes())
    if (node := _nodes.get(key)) is None:
        node = _nodes[key] = _new_node("scalar", (), [(dtype, ())], {"data": data})
    return node.outputs[0]


ZERO, ONE, MINUS_ONE = scalar(0), scalar(1), scalar(-1)


def constant(data: Any, dtype: str) -> Value:
    """An array or another object, which is not copied."""
    shape = () if dtype == OBJECT else tuple(map(scalar, data.shape))
    return _new_node("constant", (), [(dtype, shape)], {"data": data}).outputs[0]


@primitive
def size(x: Value, *, axis: int) -> Value:
    return x.shape[axis]


def new_placeholder(dtype: str, shape: Sequence[Value | None], scope: object = None) -> Value:
    """An input of the program or, with a `scope`, of a loop's step."""
    known = tuple(length is not None for length in shape)
    return placeholder(*filter(None, shape), dtype=dtype, known=known, scope=scope, key=object())


@primitive
def placeholder(
    *lengths: Value, dtype: str, known: tuple[bool, ...], scope: object, key: object
) -> Value:
    given = iter(lengths)
    kind = dtype, [next(given) if is_known else None for is_known in known]
    return emit("placeholder", lengths, kind, dtype=dtype, known=known, scope=scope, key=key)[0]


def nodes_for(
    results: Iterable[Value], inputs_of: Callable[[Node], Iterable[Value]] = lambda n: n.inputs
) -> list[Node]:
    """The nodes that `results` need, each after its inputs."""
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[tuple[Node | None, Iterator[Value]]] = [(None, iter(results))]
    while path:
        for value in path[-1][1]:
            if value.node not in seen:
                seen.add(value.node)
                path.append((value.node, iter(inputs_of(value.node))))
                break
        else:
            if done := path.pop()[0]:
                order.append(done)
    return order


def users_of(nodes: Iterable[Node], results: Iterable[Value]) -> dict[Value, list[Node | None]]:
    """For each value, the nodes that read it, once for each time. None stands for the caller."""
    users: dict[Value, list[Node | None]] = {}
    for node in nodes:
        for value in node.inputs:
            users.setdefault(value, []).append(node)
    for value in results:
        users.setdefault(value, []).append(None)
    return users


Rule = Callable[[Node, Shape], Sequence[Value] | None]
"""Gives the results of a node from its rewritten inputs, or None to keep its primitive."""


def rewritten(
    results: Sequence[Value],
    rule: Rule = lambda *_: None,
    given: dict[Value, Value] | None = None,
    scope: object = None,
) -> list[Value]:
    """A program built again, through a `rule` and with the `given` replacements, which it extends.

    With a `scope`, only that loop's step is visited.
    """
    new = {} if given is None else given

    def is_kept(node: Node) -> bool:
        return (scope is not None and scope not in node.scopes) or node.outputs[0] in new

    for node in nodes_for(results, lambda node: () if is_kept(node) else node.inputs):
        if not is_kept(node):
            inputs = tuple(new.get(x, x) for x in node.inputs)
            with coming_from(node.origin):
                made = rule(node, inputs) or remade(node, inputs)
            for old, value in zip(node.outputs, made, strict=True):
                new.setdefault(old, value)
    return [new.get(value, value) for value in results]
