"""Leave only what TheanoLM 1.3 reads."""

import numpy as np

from seqlm.core.errors import InputError
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.theanolm.description import (
    Fields,
    layer_fields,
    require_model,
    store_fields,
    with_state,
)
from seqlm.migrate.theanolm.devices import join_devices

_FIELDS = {
    *("type", "name", "inputs", "devices", "size"),
    *("activation", "dropout_rate", "filter_size", "reverse_time"),
}
_ACTIVATIONS = {"activation": ("tanh", "relu", "leakyrelu"), "candidate_activation": ("tanh",)}
_MOST_INPUTS = 10


def to_theanolm_layout(checkpoint: Checkpoint) -> None:
    require_model(checkpoint, "--theanolm")
    checkpoint.remove(lambda path: f"{path}/".startswith("seqlm/"), "unknown to TheanoLM")
    untie(checkpoint)
    layers = layer_fields(checkpoint)
    for layer in layers:
        _require_known(layer, checkpoint)
        for name in sorted(set(layer) - _FIELDS):
            checkpoint.leave_out(
                "unknown to TheanoLM", f"{name}={layer.pop(name)} of {layer['name']}"
            )
    store_fields(checkpoint, layers)
    inputs = layer_fields(checkpoint, "architecture/inputs")
    if max(len(inputs), *(len(layer["inputs"]) for layer in layers)) > _MOST_INPUTS:
        checkpoint.notes.append("TheanoLM 1.3.2 fails to load a model with more than ten inputs")
    widths = {array.dtype for p, array in checkpoint.arrays.items() if p.startswith("layers/")}
    if np.dtype("float16") in widths:
        raise InputError("TheanoLM cannot compute in float16; add --dtype float32")
    optimizer = checkpoint.attributes.get("optimizer", {})
    if "learning_rate" in optimizer and widths == {np.dtype("float32")}:
        # Theano refuses to round a wider one, such as that of a model that --dtype narrowed.
        optimizer["learning_rate"] = np.float32(optimizer["learning_rate"])


def untie(checkpoint: Checkpoint) -> None:
    """Give a tied output layer its own copy of the embedding, and of the optimizer's arrays."""
    if not any("tied_to" in layer for layer in layer_fields(checkpoint)):
        return
    join_devices(checkpoint)
    layers, arrays = layer_fields(checkpoint), checkpoint.arrays
    for layer in layers:
        if "tied_to" in layer:
            embedding = f"layers/{layer.pop('tied_to')}/W"
            weights = f"layers/{layer['name']}/input/W"
            for suffix in with_state(checkpoint, embedding):
                arrays[weights + suffix] = arrays[embedding + suffix].T.copy()
            checkpoint.notes.append(f"{weights} is untied from {embedding}")
    store_fields(checkpoint, layers)


def _require_known(layer: Fields, checkpoint: Checkpoint) -> None:
    refusal = f"TheanoLM 1.3 cannot compute layer {layer['name']}"
    for name, known in _ACTIVATIONS.items():
        if layer.get(name, "tanh") not in known:
            raise InputError(f"{refusal}, which has {name}={layer[name]}")
    if layer["type"] == "glu" and f"layers/{layer['name']}/linear/W" in checkpoint.arrays:
        raise InputError(f"{refusal}, which is the different glu of releases 1.1.5 to 1.2.3")
