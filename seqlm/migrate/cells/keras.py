"""The layers of Keras 0.3, 1 and 2. Only a whole model's file records their settings."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from seqlm.core.state import as_text
from seqlm.migrate.cells.layer import Layer, count_gates, join_gates, kind_of
from seqlm.migrate.checkpoint import Checkpoint

_FUSED_ORDERS = {"lstm": "ifgo", "gru": "Zrn", "rnn": "h"}
_SEPARATE_ORDERS = {4: ("lstm", "igfo"), 3: ("gru", "Zrn")}
_CLASSES = re.compile(r"(LSTM|GRU|SimpleRNN)(Cell)?")
# What is left of a weight's name tells which layer, within a wrapper or a model, owns it.
_WEIGHT = re.compile(r"(/?(recurrent_kernel|kernel|bias)|_[WUb](_[ifcozrh])?|^param_\d+)(:0)?$")


def find_keras(checkpoint: Checkpoint) -> Iterator[Layer]:
    root = checkpoint.attributes.get("", {})
    version = tuple(map(int, re.findall(r"\d{1,4}", as_text(root.get("keras_version", "1")))[:2]))
    configs = _configs(root.get("model_config"))
    for group, owners in _weights_by_owner(checkpoint):
        for owner, paths in owners.items():
            if layer := _layer([checkpoint.arrays[path] for path in paths]):
                outer, inner = group.rpartition("/")[2], owner.removeprefix("/").split("/")
                inner = [name for name in inner if name != outer and "_cell" not in name]
                layer.name = "/".join([outer, *inner] if len(owners) > 1 else [outer])
                layer.sources = paths
                names = [re.sub("^(for|back)ward_", "", name) for name in reversed(inner)]
                config = next((configs[name] for name in (*names, outer) if name in configs), None)
                _configure(layer, config, version)
                if "nb_params" in checkpoint.attributes[group] and layer.kind != "lstm":
                    layer.remarks.append("had activation='sigmoid' by default before Keras 0.3.3")
                yield layer


def _weights_by_owner(checkpoint: Checkpoint) -> Iterator[tuple[str, dict[str, list[str]]]]:
    for group, attributes in checkpoint.attributes.items():
        if "weight_names" in attributes and group != "optimizer_weights":
            names = [as_text(name) for name in np.ravel(attributes["weight_names"])]
        elif isinstance(attributes.get("nb_params"), np.integer):
            count = min(attributes["nb_params"], len(checkpoint.arrays))
            names = [f"param_{number}" for number in range(count)]
        else:
            continue
        owners = defaultdict(list)
        for name in names:
            path = name[1:] if name.startswith("/") else f"{group}/{name}"
            if path in checkpoint.arrays:
                owners[_WEIGHT.sub("", name)].append(path)
        yield group, owners


def _layer(arrays: list[np.ndarray]) -> Layer | None:
    gates = count_gates(arrays)
    if gates in _SEPARATE_ORDERS and len(arrays) == 3 * gates:
        kind, order = _SEPARATE_ORDERS[gates]
        return Layer("", kind, [], settings={"reset_after": False}).fill(order, *join_gates(arrays))
    if len(arrays) not in (2, 3) or arrays[0].ndim != 2 or not (fused := kind_of(arrays[1])):
        return None
    layer, bias = Layer("", fused, []), arrays[2] if len(arrays) == 3 else None
    if bias is not None and bias.shape == (2 * arrays[1].shape[1],):
        layer.problem = "it is a CuDNN layer; have Keras load it into a plain one and save that"
        return layer
    two_biases = bias is not None and bias.ndim == 2 and len(bias) == 2
    if bias is not None:
        layer.settings["reset_after"] = two_biases
    biases = list(bias) if bias is not None and two_biases else [bias]
    return layer.fill(_FUSED_ORDERS[fused], arrays[0], arrays[1], *biases)


def _configure(layer: Layer, config: dict[str, Any] | None, version: tuple[int, ...]) -> None:
    defaults: dict[str, Any] = {"activation": "tanh"}
    if layer.kind != "rnn":
        defaults["gate_activation"] = "hard_sigmoid" if version < (2, 3) else "sigmoid"
    if layer.kind == "gru" and "reset_after" not in layer.settings:
        defaults["reset_after"] = version >= (2, 4)
    if "backward_" in layer.name or (config and config.get("go_backwards")):
        layer.remarks.append("ran backwards in time, and the cell runs forwards")
    if config is None:
        layer.assumed = defaults
        return
    gate = config.get("recurrent_activation", config.get("inner_activation"))
    recorded = config | {"gate_activation": gate, "reset_after": config.get("reset_after", False)}
    layer.settings |= {name: recorded.get(name) or False for name in defaults}


def _configs(model_config: Any) -> dict[str, dict[str, Any]]:
    """The settings of each recurrent layer, by its name and by that of a wrapper round it."""
    try:
        pending: list[tuple[Any, list[str]]] = [(json.loads(as_text(model_config)), [])]
    except (ValueError, RecursionError):
        return {}
    configs: dict[str, dict[str, Any]] = {}
    while pending:
        node, wrappers = pending.pop()
        if isinstance(node, list):
            pending += [(item, []) for item in node]
        elif isinstance(node, dict) and isinstance(config := node.get("config"), dict):
            names = [*wrappers, str(config.get("name"))]
            if _CLASSES.fullmatch(str(node.get("class_name"))):
                configs |= dict.fromkeys(names, config)
            pending += [(value, names) for value in config.values()]
        elif isinstance(node, dict):
            pending.append((node.get("config"), []))
    return configs
