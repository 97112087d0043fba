"""What differs in the files of TheanoLM's early releases. Only the weights tell which wrote one."""

from collections.abc import Mapping, Sequence
from typing import Any

import h5py
import numpy as np

from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import MemoryFile, file_name
from seqlm.model.description import Element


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
    """`state` or, for release 0.8, a copy in memory of its weights and optimizer as today's."""
    inputs = {f"layers/{layer['name']}": _per_input_weights(layer, state) for layer in layers}
    if not any(inputs.values()):
        return state
    copy = h5py.File(MemoryFile(file_name(state)), "w")
    for name in {"layers", "optimizer", "seqlm"} & set(state):
        state.copy(name, copy)
    for path, groups in inputs.items():
        try:
            for name, array in join_inputs(groups).items() if groups else ():
                copy[f"{path}/input/{name}"] = array
        except (KeyError, TypeError, ValueError) as error:
            raise IncompatibleStateError(f"{file_name(state)}: {path}: {error}") from None
        for index in range(len(groups)):
            del copy[f"{path}/input{index}"]
    if isinstance(rate := copy.get("optimizer/learning_rate"), h5py.Dataset):
        copy["optimizer"].attrs["learning_rate"] = rate[()]
    return copy


def join_inputs(inputs: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """The sum of a product for each input is one product with the inputs side by side.

    Each mapping has an input's "W" and "b", and any optimizer's arrays, such as "W_velocity".
    """
    joined = {}
    for name in inputs[0]:
        first, *rest = (np.asarray(arrays[name]) for arrays in inputs)
        if name.startswith("W"):
            joined[name] = np.concatenate([first, *rest])
        else:  # the biases all had the same gradient, and so the same optimizer state
            joined[name] = sum(rest, first) if name == "b" else first
    return joined


def _per_input_weights(layer: Element, state: Any) -> list[Any]:
    path = f"layers/{layer.get('name')}/input"
    if layer.get("type") not in ("tanh", "softmax") or path in state or f"{path}0" not in state:
        return []
    return [state.get(f"{path}{index}") for index in range(len(layer.get("inputs", ())))]
