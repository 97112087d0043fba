"""What differs in the files of TheanoLM 0.8 to 1.2.3. Only the weights tell which wrote one."""

from collections.abc import Mapping, Sequence

import h5py
import numpy as np

from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import MemoryFile
from seqlm.core.store import State, Store
from seqlm.model import groups, paths
from seqlm.model.elements import Element, read_elements, write_elements

SUMMING_TYPES = ("tanh", "softmax")
"""Up to release 0.8 these had weights for each input, and the others read their first alone."""


def upgrade_layers(layers: list[Element], store: Store) -> None:
    """Change stored layers so that they say what their release did."""
    is_release_08 = any(_per_input_groups(layer, store) for layer in layers)
    for layer in layers:
        filters = store.arrays.get(f"{_path(layer)}/{paths.SEPARATE_FILTERS[0]}")
        if layer.get("type") == "glu" and filters is not None:
            layer["release"] = "1.2.0" if filters.ndim == 4 else "1.2.3"
        if is_release_08 and layer.get("type") not in SUMMING_TYPES:
            del layer["inputs"][1:]


def needs_upgrade(store: Store) -> bool:
    return any(_per_input_groups(layer, store) for layer in read_elements(store))


def upgrade(store: Store) -> list[str]:
    """Bring a store in memory from release 0.8 to today's layout. Return notes for its owner."""
    layers, rate = read_elements(store), f"{groups.OPTIMIZER}/learning_rate"
    if layers and rate in store.arrays:
        store.annotate(groups.OPTIMIZER, {"learning_rate": store.arrays.pop(rate)[()]})
    if not needs_upgrade(store):
        return []
    notes = []
    upgrade_layers(layers, store)
    write_elements(store, layers)
    for layer in layers:
        owners, path = _per_input_groups(layer, store), _path(layer)
        try:
            inputs = [{n: store.arrays[f"{o}/{n}"] for n in store.members(o)} for o in owners]
            joined = _join_inputs(inputs) if inputs else {}
        except (KeyError, TypeError, ValueError) as error:
            raise IncompatibleStateError(
                f"{store.name}: {path}: its inputs' weights do not fit together: {error}"
            ) from None
        for owner in owners:
            store.discard(owner)
        store.arrays.update({f"{path}/input/{name}": array for name, array in joined.items()})
        if len(owners) > 1:
            notes.append(f"{path}/{paths.BIAS} is the sum of the layer's {len(owners)} biases")
    return notes


def upgraded(state: State) -> State:
    """`state` or, for release 0.8, a file in memory that has the same in today's layout."""
    if not needs_upgrade(Store.of(state)):
        return state
    store = Store.of(state).copy()
    upgrade(store)
    copy = h5py.File(MemoryFile(store.name), "w")
    store.write_to(Store.of(copy))
    return copy


def _join_inputs(inputs: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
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


def _per_input_groups(layer: Element, store: Store) -> list[str]:
    path = f"{_path(layer)}/input"
    if layer.get("type") not in SUMMING_TYPES or f"{path}0/W" not in store.arrays or path in store:
        return []
    return [f"{path}{index}" for index in range(len(layer["inputs"]))]


def _path(layer: Element) -> str:
    return groups.layer_path(str(layer.get("name")))
