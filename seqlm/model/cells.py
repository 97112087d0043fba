"""How a file says what its recurrent cells compute.

A model has the fields of a layer in its architecture, and a script's state file has a `Setup` in an
attribute of the cell's group. Both stand for the keyword arguments of a cell in `nn`.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import stamp_version
from seqlm.core.store import Store, as_text
from seqlm.kernels.cells import CELLS, Recurrence
from seqlm.model import groups
from seqlm.model.elements import Element, named_elements
from seqlm.model.fields import FIELDS, parse_field
from seqlm.model.layers import Layer, options_of

SETUP_ATTRIBUTE = "seqlm_cell"

Option: TypeAlias = "str | float | bool | list[Option] | None"

_COMMON = {name: name for name in ("recurrent_bias", "learn_initial_state")}
_GATED = _COMMON | {"activation": "candidate_activation", "gate_activation": "gate_activation"}
_FIELDS_BY_ARGUMENT = {
    # To TheanoLM, an LSTM's activation is the function on the memory's way out.
    "lstm": _GATED | {"output_activation": "activation", "peepholes": "peepholes"},
    "gru": _GATED | {"reset_after": "reset_after"},
    "rnn": _COMMON | {"activation": "activation"},
}

# Before format version 3, a reader took a cell without an architecture to have these options.
_ONCE_ASSUMED = {
    **dict.fromkeys(["activation", "output_activation"], ("tanh",)),
    "gate_activation": ("sigmoid",),
    "reset_after": (True,),
    "peepholes": (False, True),
}


class Setup(NamedTuple):
    """A cell at `path`: "lstm", "gru" or "rnn", or else the name of its class.

    An option is None if it is a function without a name. A composite has `cells`, and an innermost
    cell lists the `composites` that begin with it.
    """

    path: str
    kind: str
    options: Mapping[str, Option] = {}
    cells: tuple["Setup", ...] = ()
    composites: tuple["Setup", ...] = ()

    @property
    def first_layer(self) -> "Setup":
        return self.cells[0].first_layer if self.cells else self

    def differences(self, stored: "Setup") -> list[str]:
        """The options for which `stored` is known to have another value."""
        pairs = {name: (stored.options.get(name), own) for name, own in self.options.items()}
        return [
            f"{self.path} was saved with {name}={found!r}, and the cell has {own!r}"
            for name, (found, own) in pairs.items()
            if found != own and None not in (found, own)
        ]


def write_setup(store: Store, setup: Setup) -> None:
    def plain(cell: Setup) -> dict[str, object]:
        lists = {"cells": cell.cells, "composites": cell.composites}
        nested = {name: [*map(plain, cells)] for name, cells in lists.items() if cells}
        return {"path": cell.path, "kind": cell.kind, "options": cell.options, **nested}

    store.annotate(setup.path, {SETUP_ATTRIBUTE: json.dumps(plain(setup))})
    assumed = [value in _ONCE_ASSUMED.get(name, (value,)) for name, value in setup.options.items()]
    stamp_version(store, 1 if setup.kind in CELLS and all(assumed) else 3)


def read_setup(store: Store, path: str) -> Setup | None:
    """What the file says of the cell at `path`, in its architecture or in the cell's group."""
    if line := line_of(store, path):
        kind = line["type"].removeprefix("b")
        return Setup(path, kind, arguments_of(kind, options_of(line)))
    if (text := store.attributes.get(path, {}).get(SETUP_ATTRIBUTE)) is None:
        return None

    def parsed(cell: Mapping[str, Any]) -> Setup:
        nested = (tuple(map(parsed, cell.get(name, ()))) for name in ("cells", "composites"))
        return Setup(str(cell["path"]), str(cell["kind"]), dict(cell["options"]), *nested)

    try:
        return parsed(json.loads(as_text(text)))._replace(path=path)  # it may have been moved
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise IncompatibleStateError(
            f"{store.name}: the attribute {SETUP_ATTRIBUTE} of {path} is damaged"
        ) from None


def line_of(store: Store, path: str) -> Element | None:
    """The architecture's line for the cell at `path`, which may be half of a layer."""
    recurrent = [line for line in named_elements(store) if line["type"].removeprefix("b") in CELLS]
    lines = {groups.layer_path(line["name"]): line for line in recurrent}
    return lines.get(path) or lines.get(path.rpartition("/")[0])


def cell_arguments(layer: Layer) -> dict[str, Any]:
    """The arguments that decide what the cell of an lstm, gru or rnn layer computes."""
    return arguments_of(layer.kind, layer.options)


def recurrence_of(layer: Layer) -> Recurrence:
    """The cell's equations, as the kernels take them."""
    return CELLS[layer.kind](**{k: v for k, v in cell_arguments(layer).items() if k not in _COMMON})


def arguments_of(kind: str, options: Mapping[str, Any]) -> dict[str, Any]:
    return {argument: options[name] for argument, name in _FIELDS_BY_ARGUMENT[kind].items()}


def cell_fields(kind: str, arguments: Mapping[str, Any]) -> dict[str, str]:
    """The fields of the line for such a cell, but for those at their defaults."""
    # An LSTMCell's activation serves its output too, unless that has its own.
    given = {"output_activation": arguments.get("activation", "tanh"), **arguments}
    names = _FIELDS_BY_ARGUMENT[kind]
    values = {names[a]: parse_field(names[a], value) for a, value in given.items() if a in names}
    return {name: str(v).lower() for name, v in values.items() if v != FIELDS[name].default}
