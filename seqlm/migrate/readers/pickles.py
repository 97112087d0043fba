"""Find the arrays in a pickle, and name each by the most readable route to it."""

import heapq
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, BinaryIO, NamedTuple, Optional

import numpy as np

from seqlm.core.errors import InputError
from seqlm.core.state import as_text
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.limits import MAX_NAME_LENGTH, Allowance, check_nesting
from seqlm.migrate.readers.pickled_arrays import UNSUPPORTED, rebuild, unwrap
from seqlm.migrate.readers.unpickling import (
    DICT,
    PERSISTENT_ID,
    Name,
    Placeholder,
    Steps,
    load_pickles,
)

Fetch = Callable[[str], tuple[np.ndarray, str]]
"""Gives the array, and its name, that an archive keeps beside the pickle under an id."""

_GRAPH_LIBRARIES = ("theano.", "aesara.", "pytensor.")
_MOST_LOOSE_VALUES = 10_000


class Route(NamedTuple):
    """The keys, attribute names and list positions that lead to a value."""

    parent: Optional["Route"] = None
    step: str | int = ""
    depth: int = 0
    positions: int = 0
    first_step: str | int = ""

    def then(self, step: str | int | None) -> "Route":
        if step is None:
            return self
        check_nesting(self.depth + 1)
        positions = self.positions + isinstance(step, int)
        return Route(self, step, self.depth + 1, positions, self.first_step if self.depth else step)

    def path(self, name: str | None = None) -> str:
        """A variable's own name replaces its position in a list."""
        steps, route = [], self
        while route.parent:
            steps.append(route.step)
            route = route.parent
        if name and not (steps and isinstance(steps[0], str)):
            while steps and isinstance(steps[0], int):
                del steps[0]
            steps.insert(0, name)
        if not steps or isinstance(steps[-1], int):
            steps[-1:] = [f"arr_{steps[-1] if steps else 0}"]
        return "/".join(str(step) for step in reversed(steps))


def read_pickles(
    file: BinaryIO,
    checkpoint: Checkpoint,
    allowance: Allowance,
    *,
    name: str | None = None,
    fetch: Fetch | None = None,
) -> None:
    """Add the arrays of one or more consecutive pickles, under `name` if there is one."""
    data = file.read()
    if b"numpy\r\n" in data and data.count(b"\n") == data.count(b"\r\n"):
        data = data.replace(b"\r\n", b"\n")  # Python 2 wrote it in text mode on Windows
    dumps = load_pickles(data)
    del data
    root = dumps[0] if len(dumps) == 1 else tuple(dumps)
    _Search(checkpoint, allowance, fetch).run(root, Route().then(name))


class _Search:
    """Visits each object once: by the route with the fewest positions, then the shortest."""

    def __init__(self, checkpoint: Checkpoint, allowance: Allowance, fetch: Fetch | None) -> None:
        self.checkpoint, self.allowance, self.fetch = checkpoint, allowance, fetch
        self.queue: list[tuple[int, int, int, Route, Any]] = []
        self.order, self.steps = count(), Steps()
        self.seen: dict[int, Route] = {}
        self.values: set[int] = set()
        self.listed: set[str | int] = set()
        self.graphs: list[Placeholder] = []

    def run(self, root: Any, route: Route) -> None:
        self._push(root, route)
        self._drain()
        for position, variable in enumerate(self._variables_in_graphs()):
            self._push(variable, route.then("graph").then(position))
            self._drain()

    def _push(self, node: Any, route: Route) -> None:
        self.steps.spend(1)
        if isinstance(node, list | tuple | Placeholder):
            entry = route.positions, route.depth, next(self.order), route, node
            heapq.heappush(self.queue, entry)
        elif node is not None and not isinstance(node, Name):
            self._keep_loose(node, route)

    def _drain(self) -> None:
        while self.queue:
            *_, route, node = heapq.heappop(self.queue)
            if (first := self.seen.get(id(node))) is None:
                self.seen[id(node)] = route
                self._visit(node, route, again=False)
            # One container that has an array twice, as with tied weights, means both entries.
            elif first.parent is route.parent and first.step != route.step:
                self._visit(node, route, again=True)

    def _visit(self, node: Any, route: Route, again: bool) -> None:
        self.steps.spend(route.depth // 10)  # for spelling out its path
        unwrapped = unwrap(node)
        value, name = unwrapped or (node, None)
        self.values.add(id(value))
        if again and (isinstance(node, list | tuple) or (name and isinstance(route.step, int))):
            return
        if isinstance(value, Placeholder) and value.name == PERSISTENT_ID:
            value, member = self._fetched(value)
            name = name or member
        value = rebuild(value, self.allowance)
        array = value if isinstance(value, np.ndarray) else self._numbers(value, bool(unwrapped))
        if array is not None:
            self.checkpoint.add(route.path(name), array)
        elif value is UNSUPPORTED:
            self.checkpoint.leave_out("records or dates", route.path(name))
        elif again:
            return
        elif value is not node:
            self._push(value, route.then(name if isinstance(route.step, int) else None))
        elif isinstance(node, Placeholder) and node.name.startswith(_GRAPH_LIBRARIES):
            self.graphs.append(node)
            self.checkpoint.leave_out("Theano graphs and functions", route.path())
        else:
            for step, child in _children(node):
                self._push(child, route.then(step))

    def _fetched(self, reference: Placeholder) -> tuple[np.ndarray, str]:
        if self.fetch is None or not isinstance(reference.args[0], str | bytes):
            raise InputError("the pickle's arrays are kept outside it; give the whole archive")
        return self.fetch(as_text(reference.args[0]))

    def _numbers(self, value: Any, is_variable: bool) -> np.ndarray | None:
        """A list of numbers, such as a history of errors, is kept as one array."""
        if is_variable and isinstance(value, int | float):
            return np.array(value) if _is_number(value) else None
        if not (isinstance(value, list) and value and _is_number(value[0])):
            return None
        self.steps.spend(len(value))
        if not all(map(_is_number, value)):
            return None
        numbers = [rebuild(item, self.allowance) for item in value]
        if not all(np.asarray(number).dtype.kind in "biufc" for number in numbers):
            return None
        return np.array(numbers)

    def _keep_loose(self, value: Any, route: Route) -> None:
        loose = self.checkpoint.loose_values
        if len(loose) < _MOST_LOOSE_VALUES:
            loose[route.path()] = value
        # A vocabulary is listed once, and not word by word.
        if route.first_step not in self.listed:
            self.listed.add(route.first_step)
            entry = Route().then(route.first_step).path() + ("/..." if route.depth > 1 else "")
            self.checkpoint.leave_out("not arrays", entry)

    def _variables_in_graphs(self) -> Iterator[Any]:
        """Weights that only a graph or a compiled function holds."""
        pending: list[Any] = self.graphs[::-1]
        entered: set[int] = set()
        while pending:
            node = pending.pop()
            if not isinstance(node, list | tuple | Placeholder) or id(node) in entered:
                continue
            entered.add(id(node))
            if not (unwrapped := unwrap(node)):
                children = [child for _, child in _children(node)]
                self.steps.spend(len(children))
                pending += reversed(children)
            elif id(unwrapped[0]) not in self.values:
                yield node


def _is_number(item: Any) -> bool:
    if isinstance(item, Placeholder):
        return item.name.endswith("multiarray.scalar")
    return isinstance(item, float) or (isinstance(item, int) and abs(item) < 2**63)


def _children(node: Any) -> Iterator[tuple[str | int | None, Any]]:
    """Each part of an object, with the step that leads to it, or None if it needs no name."""
    if not isinstance(node, Placeholder):
        yield from enumerate(node)
        return
    pairs, args = node.pairs, node.args
    if node.name.endswith("OrderedDict") and len(args) == 1 and isinstance(args[0], list):
        # Python 2 passes the pairs to the constructor.
        pairs, args = [*(item if _is_pair(item) else (None, item) for item in args[0]), *pairs], ()
    for position, (key, value) in enumerate(pairs):
        step = _key_name(key)
        yield position if step is None else step, value
        if step is None:
            yield position, key
    yield from enumerate(node.items)
    if _is_pair(node.state) and all(_is_dict(part) for part in node.state if part):
        yield from ((None, part) for part in node.state)  # attributes, then slots
    elif node.state is not None:
        yield None, node.state
    if len(args) == 1:
        yield None, args[0]
    else:
        yield from enumerate(args)


def _is_pair(node: Any) -> bool:
    return isinstance(node, list | tuple) and len(node) == 2


def _is_dict(node: Any) -> bool:
    return isinstance(node, Placeholder) and node.name == DICT


def _key_name(key: Any) -> str | None:
    if isinstance(key, str | bytes):
        return as_text(key[:MAX_NAME_LENGTH])
    if isinstance(key, float) or (isinstance(key, int) and abs(key) < 2**63):
        return str(key)
    return None
