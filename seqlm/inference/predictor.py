"""The scoring contract, straight on the kernels."""

import numpy as np

from seqlm.inference.contract import Predictor
from seqlm.inference.layers import HIDDEN_LAYERS, OUTPUT_LAYERS, Weights, joined, side_by_side
from seqlm.model.file import Model
from seqlm.model.layers import INPUT_TYPES


class KernelPredictor(Predictor):
    """Takes over the weights of `model`, and packs them. With `int8`, they must be float32."""

    def __init__(self, model: Model, *, exclude_unk: bool = False, int8: bool = False) -> None:
        super().__init__(model.vocabulary, model.dtype, model.layers, exclude_unk)
        self.weights = Weights(model, int8)
        self._inputs = [layer for layer in model.layers.values() if layer.kind in INPUT_TYPES]
        hidden = [layer for layer in model.layers.values() if layer.kind in HIDDEN_LAYERS]
        places = side_by_side([sum(layer.state.values()) for layer in hidden])
        self._hidden = [
            (layer, HIDDEN_LAYERS[layer.kind](layer, self.weights), place)
            for layer, place in zip(hidden, places, strict=True)
        ]
        self._features = [source.name for source in model.output.inputs]
        self._head = OUTPUT_LAYERS[model.output.kind](
            model.output, self.weights, self.excluded_class
        )

    def _run(
        self, states: np.ndarray, word_ids: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        states = np.array(states, self.dtype, order="C")
        if not self.window:
            return self._through_layers(states, word_ids, mask), states
        ids, lengths, states = self.window.slide(np, states, word_ids, mask.sum(axis=0))
        features = np.empty((len(lengths), self.feature_size), self.dtype)
        for first in range(0, len(lengths), self.token_budget):
            some = slice(first, first + self.token_budget)
            real = np.arange(len(ids))[:, None] < lengths[some]
            zeros = np.zeros((real.shape[1], self._carried), self.dtype)
            steps = self._through_layers(zeros, ids[:, some], real)
            features[some] = steps[np.maximum(lengths[some] - 1, 0), np.arange(len(zeros))]
        return features.reshape(*mask.shape, self.feature_size), states

    def _through_layers(
        self, states: np.ndarray, word_ids: np.ndarray, mask: np.ndarray
    ) -> np.ndarray:
        classes = self.vocabulary.word_id_to_class_id
        outputs = {
            x.name: classes[word_ids] if x.kind == "class" else word_ids for x in self._inputs
        }
        for layer, forward, place in self._hidden:
            inputs = [outputs[source.name] for source in layer.inputs]
            outputs[layer.name] = forward.run(inputs, mask, states[:, place])
            if self.window and layer.state:  # an empty window leaves zeros
                outputs[layer.name] = np.where(mask[..., None], outputs[layer.name], 0)
        return joined([outputs[name] for name in self._features])

    def _normalizers(self, features: np.ndarray) -> np.ndarray:
        return self._head.logits.normalizers(features)

    def _score(
        self, features: np.ndarray, normalizers: np.ndarray, rows: np.ndarray, class_ids: np.ndarray
    ) -> np.ndarray:
        return self._head.score(features, normalizers, rows, class_ids).astype("float64")

    def _distribution(self, features: np.ndarray) -> np.ndarray:
        return self._head.distribution(features)
