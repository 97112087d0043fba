"""The layouts before TheanoLM 0.8, moved to the paths of that release."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from seqlm.core.errors import InputError
from seqlm.core.store import as_text
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.model import groups, legacy, paths
from seqlm.model.elements import Element, named_elements, write_elements
from seqlm.model.training_state import KNOWN_SUFFIX, with_slots

_CLASS_INPUT = "X"
_KNOWN_TYPES = ("projection", "lstm", "gru", "tanh", "softmax", "dropout")
_RECURRENT_PATHS = {"W": paths.INPUT_WEIGHTS, "b": paths.INPUT_BIAS, "U": paths.STEP_WEIGHTS}
_SIGNATURES = {
    "projection": paths.EMBEDDING,
    **dict.fromkeys(["lstm", "gru"], paths.STEP_WEIGHTS),
    **dict.fromkeys(legacy.SUMMING_TYPES, "input0/b"),
}
_NUMBERS_IN_ATTRIBUTES = re.compile(
    r"(trainer|iterator|optimizer)\.(epoch_number|update_number|next_line|learning_rate)"
)


def early_generation(checkpoint: Checkpoint) -> str | None:
    if "arch.hidden_layer_type" in checkpoint.arrays:
        return "0.1 to 0.4"
    if "arch.layers/data/0/type" in checkpoint.loose_values:
        return "0.5"
    return "0.6 or 0.7" if "arch/layers/0" in checkpoint.attributes else None


def early_layers(checkpoint: Checkpoint) -> list[Element]:
    """Raises `InputError` for a model that seqlm's layers cannot express."""
    if "arch.hidden_layer_type" in checkpoint.arrays:
        layers = _fixed_layers(checkpoint.arrays)
    else:
        layers = named_elements(checkpoint, "arch/layers") or _pickled_layers(
            checkpoint.loose_values
        )
    for layer in layers:
        if layer.get("type") not in _KNOWN_TYPES:
            raise InputError(f"TheanoLM later dropped its layer type {layer.get('type')}")
        if str(size := layer.pop("output", "Y")).isdecimal():
            layer["size"] = int(size)
        layer.pop("network_output", None)
    return layers


def move_to_current_paths(checkpoint: Checkpoint) -> None:
    layers, arrays, attributes = early_layers(checkpoint), checkpoint.arrays, checkpoint.attributes
    inputs = named_elements(checkpoint, "arch/inputs") or [{"type": "class", "name": _CLASS_INPUT}]
    output = attributes.get("arch", {}).get("output_layer", layers[-1]["name"])
    for path in [path for path in arrays | attributes if re.match(r"arch\b", path)]:
        arrays.pop(path, None)
        attributes.pop(path, None)
    if "arch.layers/..." in (unread := checkpoint.left_out.get("not arrays", [])):
        unread.remove("arch.layers/...")
    attributes[groups.ARCHITECTURE] = {"output_layer": as_text(output)}
    write_elements(checkpoint, inputs, groups.ARCHITECTURE_INPUTS)
    write_elements(checkpoint, layers)
    for path in list(arrays):
        array = arrays.pop(path)
        if match := _NUMBERS_IN_ATTRIBUTES.fullmatch(path):
            attributes.setdefault(match[1], {})[match[2]] = array[()]
        else:
            arrays[_current_path(path, [layer["name"] for layer in layers])] = array
    offsets = arrays.get(f"{groups.ITERATOR}/line_starts")  # of the lines, in their shuffled order
    if offsets is not None:
        order = np.unique(offsets, return_inverse=True)[1].astype(np.int64)
        arrays.setdefault(f"{groups.ITERATOR}/order", order)
    for layer in layers:
        _gather_parameters(checkpoint, groups.layer_path(layer["name"]), layer["type"])


def _gather_parameters(checkpoint: Checkpoint, prefix: str, kind: str) -> None:
    """The gates lay apart from the candidate, and a lone input's weights had no group."""
    sources = {}
    if kind in ("lstm", "gru"):
        sources = {
            new: [f"gates/{old}", f"candidate/{old}"] for old, new in _RECURRENT_PATHS.items()
        }
    elif kind in legacy.SUMMING_TYPES:
        sources = {f"input0/{name}": [name] for name in "Wb"}
    for path, pieces in sources.items():
        for suffix in with_slots(checkpoint, f"{prefix}/{pieces[0]}"):
            parts = [checkpoint.arrays.pop(f"{prefix}/{piece}{suffix}") for piece in pieces]
            checkpoint.arrays[f"{prefix}/{path}{suffix}"] = np.concatenate(parts, axis=-1)
    if kind in _SIGNATURES and (needed := f"{prefix}/{_SIGNATURES[kind]}") not in checkpoint.arrays:
        raise LookupError(f"found nothing for {needed}")


def _fixed_layers(arrays: dict[str, np.ndarray]) -> list[Element]:
    """The first releases had one architecture, with four settings."""
    embedding, kind, units, skip = (
        arrays[f"arch.{name}"].item()
        for name in (
            *("word_projection_dim", "hidden_layer_type"),
            *("hidden_layer_size", "skip_layer_size"),
        )
    )
    kind = as_text(kind)
    layers = [
        {"type": "projection", "name": "proj", "inputs": [_CLASS_INPUT], "size": embedding},
        {"type": kind, "name": kind, "inputs": ["proj"], "size": units},
    ]
    if skip:
        layers.append({"type": "tanh", "name": "skip", "inputs": [kind, "proj"], "size": skip})
    return [*layers, {"type": "softmax", "name": "output", "inputs": [layers[-1]["name"]]}]


def _pickled_layers(values: dict[str, Any]) -> list[Element]:
    layers: dict[int, Element] = defaultdict(lambda: {"inputs": []})
    for path, value in values.items():
        if match := re.fullmatch(r"arch\.layers/data/(\d+)/(\w+)(/\d+)?", path):
            value = as_text(value) if isinstance(value, bytes) else value
            if match[2] == "inputs":
                layers[int(match[1])]["inputs"].append(value)
            else:
                layers[int(match[1])][match[2]] = value
    return [layers[index] for index in sorted(layers)]


def _current_path(path: str, layer_names: list[str]) -> str:
    if re.fullmatch(r"(adam|optimizer)[./]timestep", path):
        return groups.TIMESTEP
    if re.match(r"(trainer|iterator|optimizer)\.", path):
        return path.replace(".", "/", 1)
    for name in sorted(layer_names, key=len, reverse=True):
        if path.startswith((f"{name}.", f"{name}/")):
            own = path[len(name) + 1 :]
            head, dot, tail = own.rpartition(".")
            if dot and KNOWN_SUFFIX.fullmatch(f"_{tail}"):
                own = f"{head}_{tail}"
            own = re.sub(r"^([WUb])_(gates|candidate)", r"\2/\1", own)
            own = re.sub(r"^([Wb])_in([1-9])", lambda m: f"input{int(m[2]) - 1}/{m[1]}", own)
            return f"{groups.layer_path(name)}/{own.replace('.', '/')}"
    return path
