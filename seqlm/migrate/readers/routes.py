"""The parts of a pickled object, and the path that names each."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Optional

from seqlm.core.state import as_text
from seqlm.migrate.limits import MAX_NAME_LENGTH, check_nesting
from seqlm.migrate.readers.unpickling import DICT, Name, Placeholder, attribute, is_pair

_MODULE_TABLES = ("_parameters", "_buffers", "_modules")


class Member(str):
    """The name of a PyTorch parameter or submodule. Dots join these, as in a state dict."""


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
        path, in_module = "", False
        for step in reversed(steps):
            path += ("." if in_module and isinstance(step, Member) else "/") + str(step)
            in_module = isinstance(step, Member)
        return path[1:]


def children(node: Any) -> Iterator[tuple[str | int | None, Any]]:
    """Each part of an object, with the step that leads to it, or None if it needs no name."""
    if not isinstance(node, Placeholder):
        yield from enumerate(node)
        return
    if is_module(node):
        tables = [attribute(node, name) for name in _MODULE_TABLES]
        entries = (entry for table in tables for entry in table.entries())
        yield from ((Member(_key_name(key)), value) for key, value in entries)
        named = ((_key_name(key) or "", value) for key, value in node.state.pairs)
        yield from ((name, value) for name, value in named if not name.startswith("_"))
        return
    for position, (key, value) in enumerate(node.entries()):
        step = _key_name(key)
        yield position if step is None else step, value
        if step is None:
            yield position, key
    yield from enumerate(node.items)
    if is_pair(node.state) and all(_is_dict(part) for part in node.state if part):
        yield from ((None, part) for part in node.state)  # attributes, then slots
    elif node.state is not None:
        yield None, node.state
    if len(node.args) != 1:
        yield from enumerate(node.args)
    elif not node.takes_pairs():
        yield None, node.args[0]


def is_module(node: Any) -> bool:
    return all(isinstance(attribute(node, name), Placeholder) for name in _MODULE_TABLES)


def module_settings(node: Placeholder) -> dict[str, Any]:
    """A PyTorch module's plain attributes, the names of those that are code, and its `hooks`."""
    settings: dict[str, Any] = {"hooks": []}
    for key, value in node.state.pairs:
        name = _key_name(key) or "_"
        if name in ("_forward_hooks", "_forward_pre_hooks") and isinstance(value, Placeholder):
            settings["hooks"] += [getattr(hook, "name", hook) for _, hook in value.entries()]
        elif name.startswith("_") or name == "hooks":
            continue
        elif isinstance(value, Placeholder) and value.name.endswith(".getattr"):
            settings[name] = Name(".".join(part for part in value.args if isinstance(part, str)))
        elif isinstance(value, int | float | str | bytes):
            settings[name] = as_text(value) if isinstance(value, bytes) else value
    return settings


def _is_dict(node: Any) -> bool:
    return isinstance(node, Placeholder) and node.name == DICT


def _key_name(key: Any) -> str | None:
    if isinstance(key, str | bytes):
        return as_text(key[:MAX_NAME_LENGTH])
    if isinstance(key, float) or (isinstance(key, int) and abs(key) < 2**63):
        return str(key)
    return None
