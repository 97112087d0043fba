"""The recurrent layers of Keras. Only a whole model's file records their settings."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from seqlm.migrate.cells.layer import BACKWARDS, Layer, count_gates, join, join_gates, kind_of
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.keras_files import Node, model_config, recorded, release_of, weight_groups

_FUSED_ORDERS = {"lstm": "ifgo", "gru": "Zrn", "rnn": "h"}
_SEPARATE_ORDERS = {4: ("lstm", "igfo"), 3: ("gru", "Zrn")}
_CHANGED_DEFAULTS = {"gate_activation": ("hard_sigmoid", "sigmoid"), "reset_after": (False, True)}
_RECURRENT_CLASSES = re.compile(r"(CuDNN)?(LSTM|GRU|SimpleRNN)(Cell)?")
# What is left of a weight's name tells which layer, within a wrapper or a model, owns it.
_WEIGHT = re.compile(
    r"(/?(recurrent_kernel|kernel|bias)|_[WUb](_[ifcozrh])?|^param_\d+|(/cell)?/vars/\d+)(:0)?$"
)


def find_keras(checkpoint: Checkpoint) -> Iterator[Layer]:
    version, configs = release_of(checkpoint), _configs(model_config(checkpoint))
    for outer, weights in weight_groups(checkpoint):
        is_earliest = "param_0" in weights
        owners = _graph_layers(checkpoint, weights) if is_earliest else _by_owner(weights)
        for owner, paths in owners.items():
            if layer := layer_of([checkpoint.arrays[path] for path in paths]):
                inner = owner.removeprefix("/").split("/")
                inner = [name for name in inner if name != outer and "_cell" not in name]
                layer.name = "/".join([outer, *inner] if len(owners) > 1 else [outer])
                layer.sources = paths
                names = [re.sub("^(for|back)ward_", "", name) for name in reversed(inner)]
                config = next((configs[name] for name in (*names, outer) if name in configs), None)
                _configure(layer, config, version)
                # TensorFlow 1.13 to 2.1 all wrote this, and 2.0 changed the defaults.
                if recorded(checkpoint, "keras_version") == "2.2.4-tf":
                    doubts = _CHANGED_DEFAULTS.keys() & layer.assumed.keys()
                    layer.doubts = {name: _CHANGED_DEFAULTS[name] for name in sorted(doubts)}
                if is_earliest and layer.kind != "lstm":
                    layer.remarks.append("had activation='sigmoid' by default before Keras 0.3.3")
                yield layer


def _by_owner(weights: dict[str, str]) -> dict[str, list[str]]:
    owners = defaultdict(list)
    for name, path in weights.items():
        owners[_WEIGHT.sub("", name)].append(path)
    return owners


def _graph_layers(checkpoint: Checkpoint, weights: dict[str, str]) -> dict[str, list[str]]:
    """A `Graph` of Keras 0.3 has all its layers' weights in one list."""
    names, paths = list(weights), list(weights.values())
    owners, start = {}, 0
    while start < len(paths):
        gates = count_gates([checkpoint.arrays[path] for path in paths[start : start + 64]])
        count = 3 * (gates if gates < 3 else 3 if gates % 3 == 0 and gates % 4 else 4) or 1
        owners[names[start]] = paths[start : start + count]
        start += count
    return owners


def layer_of(arrays: list[np.ndarray]) -> Layer | None:
    """From a layer's arrays in the order of any release."""
    gates = count_gates(arrays)
    if gates in _SEPARATE_ORDERS and len(arrays) == 3 * gates:
        kind, order = _SEPARATE_ORDERS[gates]
        return Layer("", kind, [], settings={"reset_after": False}).fill(order, *join_gates(arrays))
    return fused_layer(arrays)


def fused_layer(arrays: list[np.ndarray]) -> Layer | None:
    """From a kernel, a recurrent kernel and any bias."""
    if len(arrays) not in (2, 3) or arrays[0].ndim != 2 or not (kind := kind_of(arrays[1])):
        return None
    layer, order = Layer("", kind, []), _FUSED_ORDERS[kind]
    kernels, bias = arrays[:2], arrays[2] if len(arrays) == 3 else None
    width = arrays[1].shape[1]
    if bias is not None and bias.shape == (2 * width,) and arrays[0].shape[1] == width:
        layer.settings |= {"cudnn": True, "activation": "tanh", "gate_activation": "sigmoid"}
        kernels, bias = [_from_cudnn(k, len(order)) for k in kernels], bias.reshape(2, width)
    two_biases = bias is not None and bias.ndim == 2 and len(bias) == 2
    if bias is not None:
        layer.settings["reset_after"] = two_biases
    biases = list(bias) if bias is not None and two_biases else [bias]
    return layer.fill(order, kernels[0], kernels[1], *biases)


def _from_cudnn(kernel: np.ndarray, gates: int) -> np.ndarray:
    """cuDNN reads each gate's block, row by row, as a matrix of (units, inputs)."""
    return join([block.reshape(block.shape[::-1]).T for block in np.split(kernel, gates, axis=1)])


def _configure(layer: Layer, config: dict[str, Any] | None, version: tuple[int, ...]) -> None:
    if "backward_" in layer.name or (config and config.get("go_backwards")):
        layer.remarks.append(BACKWARDS)
    if layer.settings.get("cudnn"):
        return
    defaults: dict[str, Any] = {"activation": "tanh"}
    if layer.kind != "rnn":
        defaults["gate_activation"] = "hard_sigmoid" if version < (2, 3) else "sigmoid"
    if layer.kind == "gru" and "reset_after" not in layer.settings:
        defaults["reset_after"] = version >= (2, 4)
    if config is None:
        layer.assumed = defaults
        return
    gate = config.get("recurrent_activation", config.get("inner_activation"))
    known = config | {"gate_activation": gate, "reset_after": config.get("reset_after", False)}
    layer.settings |= {
        name: activation_name(known.get(name) or False, version) for name in defaults
    }


def activation_name(name: Any, version: tuple[int, ...]) -> Any:
    """seqlm's name for a function in the config of that release."""
    return "hard_sigmoid_sixth" if name == "hard_sigmoid" and version >= (3,) else name


def _configs(model: Node | None) -> dict[str, dict[str, Any]]:
    """The settings of each recurrent layer, by its name and by that of a wrapper round it."""
    pending: list[tuple[Any, list[str]]] = [(model, [])]
    configs: dict[str, dict[str, Any]] = {}
    while pending:
        node, wrappers = pending.pop()
        if isinstance(node, list):
            pending += [(item, []) for item in node]
        elif isinstance(node, dict) and isinstance(config := node.get("config"), dict):
            names = [*wrappers, str(config.get("name"))]
            if _RECURRENT_CLASSES.fullmatch(str(node.get("class_name"))):
                configs |= dict.fromkeys(names, config)
            pending += [(value, names) for value in config.values()]
        elif isinstance(node, dict):
            pending.append((node.get("config"), []))
    return configs
