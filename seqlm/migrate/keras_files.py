"""Where each release of Keras keeps a layer's weights and settings."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from seqlm.core.store import as_text
from seqlm.migrate.checkpoint import Checkpoint, natural_order

Node = dict[str, Any]
"""A layer in a model's config, with its `class_name` and its own `config`."""

_NUMBERED = re.compile(r"((?:_layer_checkpoint_dependencies|layers)/[^/]+)/(.*/)?vars/\d+")


def release_of(checkpoint: Checkpoint) -> tuple[int, ...]:
    """The weight files of Keras 1 and 3 do not record it."""
    unrecorded = "3" if any(map(_NUMBERED.fullmatch, checkpoint.arrays)) else "1"
    recorded = checkpoint.attributes.get("", {}).get("keras_version", unrecorded)
    return tuple(map(int, re.findall(r"\d{1,4}", as_text(recorded))[:2]))


def model_config(checkpoint: Checkpoint) -> Node | None:
    try:
        config = json.loads(as_text(checkpoint.attributes.get("", {}).get("model_config")))
    except (ValueError, RecursionError):
        return None
    return config if isinstance(config, dict) else None


def layers_of(model: Node) -> list[Node]:
    """Before 2.2.3, a Sequential's config was the bare list."""
    config = model.get("config")
    nodes = config.get("layers") if isinstance(config, dict) else config
    if not isinstance(nodes, list):
        return []
    return [n for n in nodes if isinstance(n, dict) and isinstance(n.get("config"), dict)]


def weight_groups(checkpoint: Checkpoint) -> Iterator[tuple[str, dict[str, str]]]:
    """Each layer's name, with its weights in Keras's order, from their names to their paths."""
    arrays = checkpoint.arrays
    for group in _in_layer_order(checkpoint):
        attributes = checkpoint.attributes[group]
        if "weight_names" in attributes and group != "optimizer_weights":
            names = [as_text(name) for name in np.ravel(attributes["weight_names"])]
        elif isinstance(attributes.get("nb_params"), np.integer):
            names = [f"param_{n}" for n in range(min(attributes["nb_params"], len(arrays)))]
        else:
            continue
        paths = {name: name[1:] if name.startswith("/") else f"{group}/{name}" for name in names}
        yield group.rpartition("/")[2], {name: p for name, p in paths.items() if p in arrays}
    numbered: dict[str, dict[str, str]] = defaultdict(dict)
    for path in sorted(arrays, key=natural_order):
        if match := _NUMBERED.fullmatch(path):
            numbered[match[1].partition("/")[2]][path.removeprefix(match[1])] = path
    given_names = _names_by_group(checkpoint)
    for group, paths in numbered.items():
        yield given_names.get(group, group), paths


def _in_layer_order(checkpoint: Checkpoint) -> list[str]:
    listed = [
        f"{group}/{as_text(name)}".removeprefix("/")
        for group, attributes in checkpoint.attributes.items()
        for name in np.ravel(attributes.get("layer_names", ()))
    ]
    groups = dict.fromkeys([*listed, *sorted(checkpoint.attributes, key=natural_order)])
    return [group for group in groups if group in checkpoint.attributes]


def _names_by_group(checkpoint: Checkpoint) -> dict[str, str]:
    """Keras 3 names a group after the layer's class, and numbers the repeats."""
    names: dict[str, str] = {}
    seen: Counter[str] = Counter()
    for node in layers_of(model_config(checkpoint) or {}):
        words = re.sub(
            r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", str(node.get("class_name"))
        )
        group = words.lower()
        names[f"{group}_{seen[group]}" if seen[group] else group] = str(node["config"].get("name"))
        seen[group] += 1
    return names
