"""Where each release of Keras keeps a layer's weights and settings."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from seqlm.core.errors import InputError
from seqlm.core.store import as_text
from seqlm.migrate.checkpoint import Checkpoint, natural_order

Node = dict[str, Any]
"""A layer in a model's config, with its `class_name` and its own `config`."""

# A subclassed model keeps a layer under the name of its attribute.
_NUMBERED = re.compile(
    r"((?:_layer_checkpoint_dependencies|layers)[/\\][^/]+|(?!optimizer/|metrics/)[^/]+)/(.*/)?vars/\d+"
)


def is_numbered(checkpoint: Checkpoint) -> bool:
    """Whether the weights are laid out as Keras 3 has them."""
    return any(map(_NUMBERED.fullmatch, checkpoint.arrays))


def is_keras(checkpoint: Checkpoint) -> bool:
    is_described = checkpoint.keras_config or "model_config" in checkpoint.attributes.get("", {})
    return bool(is_described) or any(weight_groups(checkpoint))


def recorded(checkpoint: Checkpoint, key: str) -> str:
    """The `keras_version` or the `backend`, as the weights or else their architecture have it."""
    beside = (checkpoint.keras_config or {}).get(key, "")
    return as_text(checkpoint.attributes.get("", {}).get(key, beside))


def release_of(checkpoint: Checkpoint) -> tuple[int, ...]:
    """The weight files of Keras 0.3, 1 and 3 do not record it."""
    is_earliest = "nb_layers" in checkpoint.attributes.get("", {}) or "graph/param_0" in checkpoint
    unrecorded = "3" if is_numbered(checkpoint) else "0.3" if is_earliest else "1"
    version = recorded(checkpoint, "keras_version") or unrecorded
    return tuple(map(int, re.findall(r"\d{1,4}", version)[:3]))


def model_config(checkpoint: Checkpoint) -> Node | None:
    """The architecture, unless there is none, or the model is subclassed."""
    text = checkpoint.attributes.get("", {}).get("model_config")
    try:
        config = checkpoint.keras_config or (None if text is None else json.loads(as_text(text)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"its model_config is damaged: {error!s:.120}") from None
    return config if has_layers(config) else None


def has_layers(model: Any) -> bool:
    """Keras 0.3 has no `config`, and before 2.2.3 a Sequential's was the bare list."""
    config = model.get("config", model) if isinstance(model, dict) else None
    if isinstance(config, dict):
        config = config.get("layers") or config.get("node_config")
    return isinstance(config, list) and bool(config) and isinstance(config[0], dict)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name).lower()


def weight_groups(checkpoint: Checkpoint) -> Iterator[tuple[str, dict[str, str]]]:
    """Each layer's name, with its weights in Keras's order, from their names to their paths."""
    arrays = checkpoint.arrays
    for group in _in_layer_order(checkpoint):
        attributes = checkpoint.attributes[group]
        if attributes.keys() & {"weight_names", "weight_names0"} and group != "optimizer_weights":
            names = _listed(attributes, "weight_names")
        elif isinstance(attributes.get("nb_params"), np.integer):
            names = [f"param_{n}" for n in range(min(attributes["nb_params"], len(arrays)))]
        else:
            continue
        paths = {name: name[1:] if name.startswith("/") else f"{group}/{name}" for name in names}
        yield group.rpartition("/")[2], {name: p for name, p in paths.items() if p in arrays}
    numbered: dict[str, dict[str, str]] = defaultdict(dict)
    for path in sorted(arrays, key=natural_order):
        if match := _NUMBERED.fullmatch(path):
            numbered[re.split(r"[/\\]", match[1])[-1]][path.removeprefix(match[1])] = path
    given_names = _names_by_group(checkpoint)
    for group, paths in numbered.items():
        yield given_names.get(group, group), paths


def _listed(attributes: dict[str, Any], key: str) -> list[str]:
    """Keras cuts a long list into attributes with numbers."""
    keys = sorted((k for k in attributes if re.fullmatch(rf"{key}\d*", k)), key=natural_order)
    return [as_text(name) for k in keys for name in np.ravel(attributes[k])]


def _in_layer_order(checkpoint: Checkpoint) -> list[str]:
    listed = [
        f"{group}/{name}".removeprefix("/")
        for group, attributes in checkpoint.attributes.items()
        for name in _listed(attributes, "layer_names")
    ]
    groups = dict.fromkeys([*listed, *sorted(checkpoint.attributes, key=natural_order)])
    return [group for group in groups if group in checkpoint.attributes]


def _names_by_group(checkpoint: Checkpoint) -> dict[str, str]:
    """Keras 3 names a group after the layer's class, and numbers the repeats."""
    names: dict[str, str] = {}
    seen: Counter[str] = Counter()
    config = (model_config(checkpoint) or {}).get("config")
    for node in config.get("layers", ()) if isinstance(config, dict) else ():
        if isinstance(node, dict) and isinstance(node.get("config"), dict):
            group = snake_case(str(node.get("class_name")))
            numbered = f"{group}_{seen[group]}" if seen[group] else group
            names[numbered] = str(node["config"].get("name"))
            seen[group] += 1
    return names
