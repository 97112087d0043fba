"""The fields of a layer's line, and what their values may be."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from seqlm.core.errors import InputError
from seqlm.kernels.activations import ACTIVATIONS, HARD_SLOPES
from seqlm.model.functions import FUNCTIONS

MAX_SIZE = 1 << 24
MAX_FILTER_SIZE = 1 << 10

DROPOUT_RATES = ("dropout_rate", "drop_words", "drop_inputs", "drop_states", "drop_outputs")
TRAINING_ONLY = (
    *(*DROPOUT_RATES, "variational", "per_gate", "shared_masks"),
    *("frozen", "init", "bias_init", "vectors", "tied_to"),
)
"""The fields that do not change what a layer computes from its weights."""
STRUCTURE = ("type", "name", "inputs", "devices")
"""What every layer has beside its fields. A description says `input=` and `device=`."""

BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


class Field(NamedTuple):
    """`parse` raises ValueError, with what it expected, for a text that will not do.

    `version` is the first format version in which the field has an effect.
    """

    parse: Callable[[str], Any]
    default: Any = None
    version: int = 1


def _count(maximum: int, minimum: int = 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and minimum <= int(text) <= maximum):
            raise ValueError(f"an integer from {minimum} to {maximum}")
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


def _real(minimum: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not minimum <= _number(text) < 1e30:
            raise ValueError(f"a number of at least {minimum:g}")
        return float(text)

    return parse


def _cutoffs(text: str) -> tuple[int, ...]:
    parts = text.split(",")
    ids = [int(part) for part in parts if part.isdecimal() and len(part) < 20]
    if len(ids) < len(parts) or ids != sorted(ids):
        raise ValueError("ids in rising order, with commas between")
    return tuple(ids)


def _rate(text: str) -> float:
    if not 0 <= _number(text) < 1:
        raise ValueError("a number in [0, 1)")
    return float(text)


def _capped_rate(text: str) -> float:
    return 0.9999 if _number(text) == 1 else _rate(text)


def _switch(text: str) -> bool:
    if text.lower() not in BOOLEANS:
        raise ValueError("true or false")
    return BOOLEANS[text.lower()]


def _peepholes(text: str) -> bool | str:
    if text.lower() not in (*BOOLEANS, "outside"):
        raise ValueError("true or false or outside")
    return BOOLEANS.get(text.lower(), "outside")


def _initializer(*plain: str) -> Callable[[str], tuple[str, float]]:
    def parse(text: str) -> tuple[str, float]:
        kind, _, scale = text.partition(":")
        if text in plain:
            return text, 1.0
        if kind not in ("uniform", "normal") or not 0 < _number(scale) < 1e30:
            raise ValueError(" or ".join(["uniform:LIMIT", "normal:DEVIATION", *plain]))
        return kind, float(scale)

    return parse


_activation = _one_of(*ACTIVATIONS)

FIELDS = {
    "size": Field(_count(MAX_SIZE)),
    "activation": Field(_activation, "tanh"),
    "candidate_activation": Field(_activation, "tanh"),
    "gate_activation": Field(_activation, "sigmoid", version=2),
    "peepholes": Field(_peepholes, False, version=2),
    "reset_after": Field(_switch, True, version=2),
    "recurrent_bias": Field(_switch, False, version=2),
    "learn_initial_state": Field(_switch, False, version=2),
    "reverse_time": Field(_switch, False),
    "dropout_rate": Field(_capped_rate, 0.5),
    "variational": Field(_switch, False),
    "drop_words": Field(_rate, 0.0),
    "drop_inputs": Field(_rate, 0.0),
    "drop_states": Field(_rate, 0.0),
    "drop_outputs": Field(_rate, 0.0),
    "per_gate": Field(_switch, False),
    "shared_masks": Field(_switch, False),
    "vectors": Field(str),
    "tied_to": Field(str),
    "frozen": Field(_switch, False),
    "init": Field(_initializer("default", "glorot", "orthogonal"), ("default", 1.0)),
    "bias_init": Field(_initializer("default", "zero")),
    "filter_size": Field(_count(MAX_FILTER_SIZE), 5),
    "function": Field(_one_of(*FUNCTIONS), "tanh", version=3),
    "slope": Field(_real(-100), version=3),
    "epsilon": Field(_real(0), 1e-5, version=3),
    "center": Field(_switch, True, version=3),
    "cutoffs": Field(_cutoffs, (0,), version=3),
    "window": Field(_count(MAX_FILTER_SIZE), version=3),
    "padding": Field(_count(MAX_SIZE, 0), version=3),
    "skip_start": Field(_switch, False, version=3),
    # Earlier releases of TheanoLM had other layers under the name glu.
    "release": Field(_one_of("1.2.0", "1.2.3")),
    "kernel_size": Field(_count(MAX_FILTER_SIZE), 5),
    "depth": Field(_count(MAX_FILTER_SIZE), 1),
}
SWITCHES = {name for name, field in FIELDS.items() if field.parse in (_switch, _peepholes)}


def parse_field(name: str, value: object) -> Any:
    try:
        return FIELDS[name].parse(str(value))
    except ValueError as error:
        raise InputError(f"{name} must be {error}, not {value!r:.40}") from None


def version_of_value(name: str, value: object) -> int:
    """The format version that a file needs if a field has this parsed value."""
    if name.endswith("activation") and value in HARD_SLOPES:
        return 2
    return 1 if value == FIELDS[name].default else FIELDS[name].version
