"""What differs in the files of TheanoLM's early releases. Only the weights tell which wrote one."""

from collections import ChainMap
from typing import Any

import h5py
import numpy as np

from seqlm.backend.errors import IncompatibleStateError
from seqlm.backend.state import file_name
from seqlm.network.description import Element


def upgrade_layers(layers: list[Element], state: Any) -> None:
    """Change stored layers so that they say what their release did."""
    is_release_08 = any(_per_input_weights(layer, state) for layer in layers)
    for layer in layers:
        filters = state.get(f"layers/{layer.get('name')}/linear/W")
        if layer.get("type") == "glu" and isinstance(filters, h5py.Dataset):
            layer["release"] = "1.2.0" if filters.ndim == 4 else "1.2.3"
        if is_release_08 and layer.get("type") not in ("tanh", "softmax"):
            layer["inputs"] = layer.get("inputs", [])[:1]  # it read no others


def upgrade_weights(layers: list[Element], state: Any) -> Any:
    """`state`, with the matrix and bias that release 0.8 had for each input joined into one."""
    joined = {}
    for layer in layers:
        if groups := _per_input_weights(layer, state):
            path = f"layers/{layer['name']}"
            try:
                joined[f"{path}/input/W"] = np.vstack([group["W"][()] for group in groups])
                joined[f"{path}/input/b"] = np.sum([group["b"][()] for group in groups], axis=0)
            except (KeyError, TypeError, ValueError) as error:
                raise IncompatibleStateError(f"{file_name(state)}: {path}: {error}") from None
    return ChainMap(joined, state) if joined else state


def _per_input_weights(layer: Element, state: Any) -> list[Any]:
    path = f"layers/{layer.get('name')}/input"
    if layer.get("type") not in ("tanh", "softmax") or path in state or f"{path}0" not in state:
        return []
    return [state.get(f"{path}{index}") for index in range(len(layer.get("inputs", ())))]
