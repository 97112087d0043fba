"""A caller's own network, which has only TheanoLM's symbolic variables, as a predictor."""

from itertools import pairwise
from typing import Any

import numpy as np

from seqlm.engine.compilation import function
from seqlm.inference import Predictor
from seqlm.model.layers import Layer
from seqlm.network import Network
from seqlm.network.opening import as_predictor


def predictor_of(network: Any, profile: bool = False) -> Predictor:
    if isinstance(network, Network):
        return as_predictor(network, profile=profile)
    return OwnNetwork(network, profile)


class OwnNetwork(Predictor):
    """Such a graph reads a word and scores the next in one go.

    So the features are only what it needs for that: the state before the word, and the word.
    """

    def __init__(self, network: Any, profile: bool = False) -> None:
        self._bounds = np.cumsum([0, *network.recurrent_state_size]).tolist()
        size = self._bounds[-1]
        whole = Layer("network", "rnn", size + 1, [Layer("words", "word", 1)], state={"all": size})
        output = Layer("output", "softmax", network.vocabulary.num_classes(), [whole])
        super().__init__(network.vocabulary, "float64", {"": whole, "output": output}, False)
        words = [network.input_word_ids, network.input_class_ids, network.target_class_ids]
        self._state_inputs = network.recurrent_state_input
        self._function = function(
            [*words, *self._state_inputs],
            [network.target_probs(), *network.recurrent_state_output],
            givens=[(network.is_training, np.int8(0))],
            on_unused_input="ignore",
            profile=profile,
        )

    def _run(
        self, states: np.ndarray, word_ids: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        features = []
        for words, present in zip(word_ids, mask, strict=True):
            features.append(np.column_stack([states, words]))
            after = self._step(features[-1], np.zeros(len(words), "int64"))[1]
            states = np.where(present[:, None], after, states)
        return np.array(features), states

    def _normalizers(self, features: np.ndarray) -> np.ndarray:
        return np.zeros(len(features))

    def _score(
        self, features: np.ndarray, normalizers: np.ndarray, rows: np.ndarray, class_ids: np.ndarray
    ) -> np.ndarray:
        return self._step(features[rows], class_ids)[0]

    def _distribution(self, features: np.ndarray) -> np.ndarray:
        rows, class_ids = np.indices((len(features), self.num_classes)).reshape(2, -1)
        return self._step(features[rows], class_ids)[0].reshape(len(features), -1)

    def _step(self, features: np.ndarray, class_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        words = features[None, :, -1].astype("int64")
        bounds = zip(pairwise(self._bounds), self._state_inputs, strict=True)
        states = [features[None, :, a:b].astype(variable.dtype) for (a, b), variable in bounds]
        classes = self.vocabulary.word_id_to_class_id[words]
        probs, *states = self._function(words, classes, class_ids[None], *states)
        with np.errstate(divide="ignore"):
            logprobs = np.log(probs[0], dtype="float64")
        return logprobs, np.concatenate([features[None, :, :0], *states], 2)[0]
