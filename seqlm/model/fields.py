"""The types of layer, the fields that each takes, and what their values may be."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from seqlm.core.errors import InputError

MAX_SIZE = 1 << 24
MAX_FILTER_SIZE = 1 << 10

LSTMS, GRUS = {"lstm", "blstm"}, {"gru", "bgru"}
RECURRENT = LSTMS | GRUS
ACTIVATED = {"fc", "tanh", "highway", "highwaytanh"}
OUTPUTS = {"softmax", "hsoftmax"}
WEIGHTED = RECURRENT | ACTIVATED | OUTPUTS | {"projection", "glu", "add"}
LAYER_TYPES = WEIGHTED | {"dropout"}
DROPOUT_RATES = ("dropout_rate", "drop_words", "drop_inputs", "drop_states", "drop_outputs")
STRUCTURE = ("type", "name", "inputs", "devices")
"""What every layer has beside its fields. A description says `input=` and `device=`."""


class Field(NamedTuple):
    """`parse` raises ValueError, with what it expected, for a text that will not do."""

    layer_types: set[str]
    parse: Callable[[str], Any]
    default: Any = None


def _count(maximum: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= maximum):
            raise ValueError(f"an integer from 1 to {maximum}")
        return int(text)

    return parse


def _one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError(" or ".join(choices))
        return text

    return parse


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _rate(text: str) -> float:
    if not 0 <= _number(text) < 1:
        raise ValueError("a number in [0, 1)")
    return float(text)


def _capped_rate(text: str) -> float:
    return 0.9999 if _number(text) == 1 else _rate(text)


def _switch(text: str) -> bool:
    return _one_of("true", "false")(text.lower()) == "true"


def _initializer(*plain: str) -> Callable[[str], tuple[str, float]]:
    def parse(text: str) -> tuple[str, float]:
        kind, _, scale = text.partition(":")
        if text in plain:
            return text, 1.0
        if kind not in ("uniform", "normal") or not 0 < _number(scale) < 1e30:
            raise ValueError(" or ".join(["uniform:LIMIT", "normal:DEVIATION", *plain]))
        return kind, float(scale)

    return parse


_activation = _one_of("tanh", "relu", "leakyrelu", "sigmoid", "linear")

FIELDS = {
    "size": Field(LAYER_TYPES, _count(MAX_SIZE)),
    "activation": Field(ACTIVATED | LSTMS, _activation, "tanh"),
    "candidate_activation": Field(RECURRENT, _activation, "tanh"),
    "reverse_time": Field(RECURRENT, bool, False),  # any text is true to TheanoLM
    "dropout_rate": Field({"dropout"}, _capped_rate, 0.5),
    "variational": Field({"dropout"}, _switch, False),
    "drop_words": Field({"projection"}, _rate, 0.0),
    "drop_inputs": Field(RECURRENT, _rate, 0.0),
    "drop_states": Field(RECURRENT, _rate, 0.0),
    "drop_outputs": Field(RECURRENT, _rate, 0.0),
    "per_gate": Field(RECURRENT, _switch, False),
    "vectors": Field({"projection"}, str),
    "tied_to": Field({"softmax"}, str),
    "frozen": Field(WEIGHTED, _switch, False),
    "init": Field(WEIGHTED, _initializer("default", "glorot", "orthogonal"), ("default", 1.0)),
    "bias_init": Field(WEIGHTED - {"projection", "add"}, _initializer("default", "zero")),
    "filter_size": Field({"glu"}, _count(MAX_FILTER_SIZE), 5),
    # Earlier releases of TheanoLM had other layers under the name glu.
    "release": Field({"glu"}, _one_of("1.2.0", "1.2.3")),
    "kernel_size": Field({"glu"}, _count(MAX_FILTER_SIZE), 5),
    "depth": Field({"glu"}, _count(MAX_FILTER_SIZE), 1),
}


def fields_of(layer_type: str) -> list[str]:
    return [name for name, field in FIELDS.items() if layer_type in field.layer_types]


def parse_field(name: str, value: Any) -> Any:
    try:
        return FIELDS[name].parse(str(value))
    except ValueError as error:
        raise InputError(f"{name} must be {error}, not {value!r:.40}") from None


def options_of(layer: Mapping[str, Any]) -> dict[str, Any]:
    """The value of every field that the layer's type takes."""
    return {
        name: parse_field(name, layer[name]) if name in layer else FIELDS[name].default
        for name in fields_of(layer["type"])
    }
