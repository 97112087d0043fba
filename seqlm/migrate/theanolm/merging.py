"""Up to TheanoLM 0.8, a layer kept in several arrays what it later kept in one."""

import numpy as np

from seqlm.core.errors import InputError
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.theanolm.description import Fields, layer_fields, store_fields, with_state
from seqlm.model.legacy import join_inputs

_RECURRENT_PATHS = {"W": "layer_input/W", "b": "layer_input/b", "U": "step_input/W"}


def merge_parameters(checkpoint: Checkpoint) -> None:
    layers, merged = layer_fields(checkpoint), False
    if layers and (rate := checkpoint.arrays.pop("optimizer/learning_rate", None)) is not None:
        earlier = checkpoint.attributes.get("optimizer", {})
        checkpoint.attributes["optimizer"] = earlier | {"learning_rate": rate[()]}
    for layer in layers:
        prefix = f"layers/{layer['name']}"
        if layer["type"] in ("lstm", "gru"):
            for part, path in _RECURRENT_PATHS.items():
                pieces = [f"{prefix}/gates/{part}", f"{prefix}/candidate/{part}"]
                _concatenate(checkpoint, pieces, f"{prefix}/{path}")
        elif layer["type"] in ("tanh", "softmax"):
            merged |= _merge_inputs(checkpoint, layer, prefix)
    # In those releases the other layers read their first input alone.
    others = [layer for layer in layers if layer["type"] not in ("tanh", "softmax")]
    if merged and any(len(layer["inputs"]) > 1 for layer in others):
        for layer in others:
            del layer["inputs"][1:]
        store_fields(checkpoint, layers)


def _merge_inputs(checkpoint: Checkpoint, layer: Fields, prefix: str) -> bool:
    arrays = checkpoint.arrays
    owners = [f"{prefix}/input{index}" for index in range(len(layer["inputs"]))]
    if f"{prefix}/W" in arrays:
        owners = [prefix]
    if not owners or f"{owners[0]}/W" not in arrays:
        return False
    names = [part + end for part in "Wb" for end in with_state(checkpoint, f"{owners[0]}/{part}")]
    inputs = [{name: _take(checkpoint, f"{owner}/{name}") for name in names} for owner in owners]
    arrays |= {f"{prefix}/input/{name}": array for name, array in join_inputs(inputs).items()}
    if len(owners) > 1:
        checkpoint.notes.append(f"{prefix}/input/b is the sum of the layer's {len(owners)} biases")
    return True


def _concatenate(checkpoint: Checkpoint, pieces: list[str], whole: str) -> None:
    for suffix in with_state(checkpoint, pieces[0]):
        parts = [_take(checkpoint, piece + suffix) for piece in pieces]
        checkpoint.arrays[whole + suffix] = np.concatenate(parts, axis=-1)


def _take(checkpoint: Checkpoint, path: str) -> np.ndarray:
    if path not in checkpoint.arrays:
        raise InputError(f"{path} is missing")
    return checkpoint.arrays.pop(path)
