"""From the fields of a recurrent layer to the keyword arguments of its cell in `nn`, and back."""

from collections.abc import Mapping
from typing import Any

from seqlm.kernels.cells import CELLS, Recurrence
from seqlm.model.fields import FIELDS, parse_field
from seqlm.model.layers import Layer

_COMMON = {name: name for name in ("recurrent_bias", "learn_initial_state")}
_GATED = _COMMON | {"activation": "candidate_activation", "gate_activation": "gate_activation"}
_FIELDS_BY_ARGUMENT = {
    # To TheanoLM, an LSTM's activation is the function on the memory's way out.
    "lstm": _GATED | {"output_activation": "activation", "peepholes": "peepholes"},
    "gru": _GATED | {"reset_after": "reset_after"},
    "rnn": _COMMON | {"activation": "activation"},
}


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
