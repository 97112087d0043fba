"""Find the arrays in a pickle, and name each by the most readable route to it."""

import heapq
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np

from seqlm.core.errors import InputError
from seqlm.core.state import as_text
from seqlm.migrate.checkpoint import Checkpoint, Module
from seqlm.migrate.limits import Allowance
from seqlm.migrate.readers.pickled_arrays import UNSUPPORTED, rebuild, unwrap
from seqlm.migrate.readers.pickled_tensors import rebuild_tensor
from seqlm.migrate.readers.routes import Member, Route, children, is_module, module_settings
from seqlm.migrate.readers.unpickling import PERSISTENT_ID, Name, Placeholder, Steps, attribute
from seqlm.migrate.readers.word_lists import word_list

Fetch = Callable[[Any], tuple[np.ndarray, str | None]]
"""Gives the array, and any name of it, that a file keeps beside the pickle under an id."""

_GRAPH_LIBRARIES = ("theano.", "aesara.", "pytensor.")
_MOST_LOOSE_VALUES = 10_000
_LONGEST_LIST_OF_SETTINGS = 32


def add_pickled(
    value: Any,
    checkpoint: Checkpoint,
    allowance: Allowance,
    *,
    name: str | None = None,
    fetch: Fetch | None = None,
) -> None:
    """Add the arrays of an unpickled value, under `name` if there is one."""
    _Search(checkpoint, allowance, fetch or _absent).run(value, Route().then(name))


def _absent(identifier: Any) -> tuple[np.ndarray, None]:
    raise InputError("the pickle's arrays are kept outside it; give the whole archive")


class _Search:
    """Visits each object once: by the route with the fewest positions, then the shortest."""

    def __init__(self, checkpoint: Checkpoint, allowance: Allowance, fetch: Fetch) -> None:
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
            # Tied weights: an array that one container has twice, or that two modules have.
            elif isinstance(route.step, Member) or (
                first.parent is route.parent and first.step != route.step
            ):
                self._visit(node, route, again=True)

    def _visit(self, node: Any, route: Route, again: bool) -> None:
        self.steps.spend(route.depth // 10)  # for spelling out its path
        unwrapped = unwrap(node)
        value, name = unwrapped or (node, None)
        self.values.add(id(value))
        if again and (isinstance(node, list | tuple) or (name and isinstance(route.step, int))):
            return
        if isinstance(value, Placeholder) and value.name == PERSISTENT_ID:
            value, member = self.fetch(value.args[0])
            name = name or member
        value = rebuild_tensor(value, lambda key: self.fetch(key)[0], self.allowance)
        value = rebuild(value, self.allowance)
        array = value if isinstance(value, np.ndarray) else self._numbers(value, bool(unwrapped))
        if array is not None:
            self.checkpoint.add(route.path(name), array)
        elif value is UNSUPPORTED:
            self.checkpoint.leave_out(
                "records, dates, or sparse or quantized tensors", route.path(name)
            )
        elif again:
            self._note_modules(node, route)
        elif value is not node:
            self._push(value, route.then(name if isinstance(route.step, int) else None))
        elif isinstance(node, Placeholder) and node.name.startswith(_GRAPH_LIBRARIES):
            self.graphs.append(node)
            self.checkpoint.leave_out("Theano graphs and functions", route.path())
        else:
            self._enter(node, route)

    def _enter(self, node: Any, route: Route) -> None:
        is_object = isinstance(node, Placeholder)
        self._note_modules(node, route)
        pairs = node.entries() if is_object else enumerate(node)
        if tokens := word_list((self._atom(key), self._atom(value)) for key, value in pairs):
            self.steps.spend(len(tokens))
            self.checkpoint.word_lists[route.path()] = tokens
            if len(tokens) > _LONGEST_LIST_OF_SETTINGS:
                self._list_as_left_out(route.then(0))
                return
        for step, child in children(node):
            self._push(child, route.then(step))

    def _note_modules(self, node: Any, route: Route) -> None:
        modules = self.checkpoint.modules
        if is_module(node):
            self.steps.spend(len(node.state.pairs))
            modules[route.path() if route.depth else ""] = Module(node.name, module_settings(node))
        elif isinstance(listed := attribute(node, "_metadata"), Placeholder):
            self.steps.spend(len(listed.entries()))
            names = (as_text(name) for name, _ in listed.entries() if isinstance(name, str | bytes))
            modules |= {route.then(name).path(): Module() for name in names if name}

    def _atom(self, item: Any) -> Any:
        """A NumPy scalar as Python's."""
        is_scalar = isinstance(item, Placeholder) and _is_number(item)
        value = rebuild(item, self.allowance) if is_scalar else item
        return value.item() if isinstance(value, np.ndarray) else value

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
        self._list_as_left_out(route)

    def _list_as_left_out(self, route: Route) -> None:
        """A vocabulary is listed once, and not word by word."""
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
                parts = [child for _, child in children(node)]
                self.steps.spend(len(parts))
                pending += reversed(parts)
            elif id(unwrapped[0]) not in self.values:
                yield node


def _is_number(item: Any) -> bool:
    if isinstance(item, Placeholder):
        return item.name.endswith("multiarray.scalar")
    return isinstance(item, float) or (isinstance(item, int) and abs(item) < 2**63)
