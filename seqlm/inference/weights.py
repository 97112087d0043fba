"""A model's weights, each held once: as it was read, or packed."""

import numpy as np

from seqlm.kernels.packed import PackedAffine
from seqlm.model import paths
from seqlm.model.file import Model
from seqlm.model.layers import Layer


class Weights:
    """Takes over the arrays of `model`. With `int8`, matrices are rounded as they are packed."""

    def __init__(self, model: Model, int8: bool) -> None:
        self._model, self.dtype, self.int8 = model, model.dtype, int8
        self._by_layer = {
            part.name: model.weights_of(part)
            for layer in model.layers.values()
            for part in layer.halves or [layer]
        }
        self._packed: dict[str, PackedAffine] = {}

    def of(self, layer: Layer) -> dict[str, np.ndarray]:
        """Those that are not packed, by their paths within the layer."""
        return self._by_layer[layer.name]

    def pack(self, layer: Layer, name: str, bias: np.ndarray | None) -> PackedAffine:
        """Pack one of the layer's matrices, and let go of the array."""
        gates = len(paths.GATES[layer.kind]) if layer.kind in paths.GATES else 1
        logits = layer is self._model.output
        matrix, path = self.of(layer).pop(name), f"{layer.path}/{name}"
        packed = PackedAffine(matrix, bias, gates=gates, int8=self.int8, logits=logits)
        if self._model.weights.pop(path, None) is not None:  # a tied one is the embedding's
            self._packed[path] = packed
        return packed

    def unpacked(self) -> Model:
        """The model as it was given, if it was not rounded."""
        weights = self._model.weights | {path: w.unpacked() for path, w in self._packed.items()}
        return Model(self._model.architecture, self._model.vocabulary, weights)
