"""Lay the weights out as PyTorch's modules load them."""

import re
from typing import Any

import numpy as np

from seqlm.core.errors import InputError
from seqlm.migrate.cells import find_layers, resolve
from seqlm.migrate.cells.layer import Layer
from seqlm.migrate.cells.named import TORCH_ORDERS
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.edits import strip_training_state
from seqlm.migrate.theanolm.devices import join_devices
from seqlm.migrate.writers.theanolm import untie
from seqlm.model import groups
from seqlm.model.cells import SETUP_ATTRIBUTE
from seqlm.model.paths import GATES, INPUT_BIAS, INPUT_WEIGHTS, STEP_BIAS, STEP_WEIGHTS, reorder

_NAMES = {
    INPUT_WEIGHTS: "weight_ih_l0",
    STEP_WEIGHTS: "weight_hh_l0",
    INPUT_BIAS: "bias_ih_l0",
    STEP_BIAS: "bias_hh_l0",
}
_FIXED = {
    "gate_activation": "sigmoid",
    "activation": "tanh",
    "output_activation": "tanh",
    "reset_after": True,
    "peepholes": False,
    "learn_initial_state": False,
}


def to_torch_layout(checkpoint: Checkpoint, gate_activation: str | None) -> None:
    """Each recurrent layer becomes the state of a one-layer module, under the layer's name."""
    strip_training_state(checkpoint)
    join_devices(checkpoint)
    untie(checkpoint)
    layers, arrays = find_layers(checkpoint), checkpoint.arrays
    if not layers:
        raise InputError("--torch found no recurrent layer in a known layout")
    converted = {}
    for layer in layers:
        given = gate_activation if layer.kind != "rnn" else None
        settings, messages = resolve(layer, {"gate_activation": given} if given else {})
        _require_torch_cell(layer, settings)
        checkpoint.notes += messages
        weights = {STEP_BIAS: np.zeros_like(layer.weights[INPUT_BIAS])} | layer.weights
        prefix = f"{layer.name.replace('/', '.')}." if layer.name else ""
        for part, name in _NAMES.items():
            moved = reorder(weights[part], GATES[layer.kind], TORCH_ORDERS[layer.kind])
            converted[prefix + name] = moved.T
        for source in layer.sources:
            arrays.pop(source, None)
        if SETUP_ATTRIBUTE in checkpoint.attributes.get(layer.settings.get("path", ""), {}):
            del checkpoint.attributes[layer.settings["path"]]
        if settings.get("activation") == "relu":
            checkpoint.notes.append(f"layer {layer} is for torch.nn.RNN(nonlinearity='relu')")
    if groups.ARCHITECTURE in checkpoint:
        for path in [path for path in arrays if groups.is_within(path, groups.LAYERS)]:
            name, array = _feed_forward(path, arrays.pop(path))
            converted[name] = array
    checkpoint.arrays = converted | arrays


def _require_torch_cell(layer: Layer, settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        is_relu_rnn = layer.kind == "rnn" and value == "relu"
        if _FIXED.get(name, value) != value and not is_relu_rnn:
            assumed = name == "gate_activation" and name in layer.assumed
            hint = " (assumed; --gate-activation says otherwise)" if assumed else ""
            raise InputError(
                f"PyTorch cannot compute layer {layer}, which has {name}={value!r}{hint}; "
                "without --torch its arrays are exported as they are"
            )


def _feed_forward(path: str, array: np.ndarray) -> tuple[str, np.ndarray]:
    """The names and shapes of nn.Embedding, nn.Linear, nn.LayerNorm and nn.Conv1d."""
    owner, _, leaf = path.removeprefix(groups.layer_path("")).rpartition("/")
    name = re.sub("/(input|normalized)$", "", owner).replace("/", ".")
    is_product = leaf == "W" and re.search(r"/input\d*$", owner)
    return f"{name}.{'weight' if leaf == 'W' else 'bias'}", array.T if is_product else array
