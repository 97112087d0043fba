"""A whole language model as plain arrays, and its way into and out of a model file."""

from collections.abc import Callable, Iterable, Mapping

import h5py
import numpy as np
from numpy.typing import DTypeLike

from seqlm.core.errors import IncompatibleStateError, InputError
from seqlm.core.state import stamp_version, version_of
from seqlm.core.store import State, Store
from seqlm.model import groups, legacy, paths, shards
from seqlm.model.architecture import Architecture, resolve
from seqlm.model.elements import Element
from seqlm.model.layers import Layer
from seqlm.text import Vocabulary

UNLIKELY = 40.0
"""How far the bias of a mark that a converted model lacks is below all the others."""


class Model:
    """An architecture, its vocabulary, and `weights` by whole path, checked against the table."""

    def __init__(
        self, architecture: Architecture, vocabulary: Vocabulary, weights: Mapping[str, np.ndarray]
    ) -> None:
        self.architecture, self.vocabulary, self.weights = architecture, vocabulary, dict(weights)
        self.layers = resolve(architecture, vocabulary)
        self.output = self.layers[architecture.output_layer]
        self.causal = all(layer.causal for layer in self.layers.values())
        shapes = parameter_shapes(self.layers)
        for path in shapes | self.weights:
            found = weights[path].shape if path in weights else None
            if found != shapes.get(path):
                raise InputError(
                    f"{path}: expected shape {shapes.get(path, 'none')}, found {found or 'none'}"
                )
        self.dtype = np.result_type(*{array.dtype for array in weights.values()}).name

    @classmethod
    def read(cls, state: State, dtype: DTypeLike | None = None) -> "Model":
        """From a file of any release from TheanoLM 0.8 on, by default in its own precision."""
        store = Store.of(state)
        vocabulary, precision = Vocabulary.from_state(state), stored_precision(store)
        architecture = Architecture.from_state(store)
        if legacy.needs_upgrade(store):
            legacy.upgrade(store := store.copy())
        orders, weights = shards.stored_orders(store), {}
        for path, shape in parameter_shapes(resolve(architecture, vocabulary)).items():
            parts = shards.datasets(store, path, orders=orders)
            weights[path] = shards.read(store, path, parts, shape, dtype or precision)
        return cls(architecture, vocabulary, weights)

    def write(self, state: State) -> None:
        """Write an ordinary model file, without training state."""
        for layer in self.layers.values():
            for path, shape in layer.parameters.items():
                devices = layer.devices if shards.is_splittable(path, len(shape)) else ()
                shards.write(state, path, self.weights[path], shards.Layout(devices))
        write_description(state, self.architecture, self.vocabulary, self.weights.__getitem__)

    def weights_of(self, layer: Layer) -> dict[str, np.ndarray]:
        """By their paths within the layer. A tied softmax has the embedding's, transposed."""
        weights = {path: self.weights[f"{layer.path}/{path}"] for path in layer.shapes}
        if tied_to := layer.options.get("tied_to"):
            weights[paths.WEIGHTS] = self.weights_of(self.layers[tied_to])[paths.EMBEDDING].T
        return weights


def write_description(
    state: State,
    architecture: Architecture,
    vocabulary: Vocabulary,
    value_of: Callable[[str], np.ndarray],
) -> None:
    """Write all of a model but its parameters, which `value_of` gives by path."""
    store, layers = Store.of(state), resolve(architecture, vocabulary)
    vocabulary.get_state(state)
    architecture.get_state(store)
    for number, element in enumerate(architecture.inputs):
        size = layers[element["name"]].size
        store.annotate(f"{groups.ARCHITECTURE_INPUTS}/{number}", {"size": size})
    for copy, embedding in tied_copies(architecture.layers).items():
        store.arrays[copy] = value_of(embedding).T


def tied_copies(layers: Iterable[Element]) -> dict[str, str]:
    """TheanoLM knows no tying, so a file has a transposed copy of each of these embeddings."""
    return {
        f"{groups.layer_path(layer['name'])}/{paths.WEIGHTS}": (
            f"{groups.layer_path(layer['tied_to'])}/{paths.EMBEDDING}"
        )
        for layer in layers
        if layer["type"] == "softmax" and "tied_to" in layer
    }


def parameter_shapes(layers: Mapping[str, Layer]) -> dict[str, tuple[int, ...]]:
    return {path: shape for layer in layers.values() for path, shape in layer.parameters.items()}


def require_model(store: Store, purpose: str) -> None:
    if not all(group in store for group in groups.MODEL):
        raise InputError(
            f"{purpose} needs a whole language model, with its architecture and vocabulary, "
            "and the source gives only arrays"
        )


def has_weights(state: State) -> bool:
    """TheanoLM writes the vocabulary when training starts, and the weights only later."""
    return groups.LAYERS in Store.of(state)


def stored_precision(state: State) -> str:
    """That of a model file's weights, which must be there."""
    store = Store.of(state)
    if not store.members(groups.LAYERS):
        raise IncompatibleStateError(
            f"{store.name} has no weights: its training stopped before the first save"
        )
    first = next((path for path in store.arrays if groups.is_within(path, groups.LAYERS)), None)
    return "float64" if first and store.arrays[first].dtype.itemsize == 8 else "float32"


def copy_model(old: h5py.File, new: h5py.File) -> None:
    """Copy a file, but for the groups that a trainer writes anew at every save."""
    own = [f"{groups.OWN}/{name}" for name in old.get(groups.OWN, ())]
    for path in (*old, *own):
        if path not in (groups.OWN, groups.LATEST, groups.RECORD, groups.HISTORY):
            new.copy(old[path], path)
    stamp_version(new, version_of(old))
