"""A caller's own network, which has only TheanoLM's symbolic variables, as a predictor."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from seqlm.core.differences import THEANOLM_DEFAULTS
from seqlm.engine.compilation import function
from seqlm.inference import Predictor
from seqlm.model.layers import Layer
from seqlm.network import Network
from seqlm.network.opening import as_predictor


def is_own(network: object) -> bool:
    return not isinstance(network, Network | Predictor)


def predictor_of(network: Any, profile: bool = False) -> Predictor:
    if is_own(network):
        return OwnNetwork(network, profile)
    predictor = as_predictor(network, profile=profile)
    if predictor is not network:
        predictor.renormalize_hsoftmax = THEANOLM_DEFAULTS["score"]["renormalize_hsoftmax"]
    return predictor


class OwnNetwork(Predictor):
    """Such a graph reads a word and scores the next in one go.

    So the features are only what it needs for that: the state before the word, and the word.
    Each part of the graph is compiled when it is first needed, as the others may be missing.
    """

    def __init__(self, network: Any, profile: bool = False) -> None:
        self._network, self._profile = network, profile
        self._bounds = np.cumsum([0, *getattr(network, "recurrent_state_size", ())]).tolist()
        size = self._bounds[-1]
        whole = Layer("network", "rnn", size + 1, [Layer("words", "word", 1)], state={"all": size})
        output = Layer("output", "softmax", network.vocabulary.num_classes(), [whole])
        super().__init__(network.vocabulary, "float64", {"": whole, "output": output}, False)

    def sentence_logprobs(self, word_ids: np.ndarray) -> np.ndarray:
        """For a network that was built for mini-batches: the score of every class but the first."""
        words = self.vocabulary.to_shortlist(word_ids)[:, None]
        classes = self.vocabulary.to_classes(words)
        mask = np.ones_like(words[1:], self._network.mask.dtype)
        return _log(self._over_time(words[:-1], classes[:-1], classes[1:], mask)[:, 0])

    def _run(
        self, states: np.ndarray, word_ids: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        features = []
        for words, present in zip(word_ids, mask, strict=True):
            features.append(np.column_stack([states, words]))
            parts = self._next_states(*self._arguments(features[-1]))
            after = np.concatenate([states[None, :, :0], *parts], 2)[0]
            states = np.where(present[:, None], after, states)
        return np.array(features), states

    def _normalizers(self, features: np.ndarray) -> np.ndarray:
        return np.zeros(len(features))

    def _score(
        self, features: np.ndarray, normalizers: np.ndarray, rows: np.ndarray, class_ids: np.ndarray
    ) -> np.ndarray:
        return _log(self._target_probs(*self._arguments(features[rows]), class_ids[None])[0])

    def _distribution(self, features: np.ndarray) -> np.ndarray:
        return _log(self._output_probs(*self._arguments(features))[0])

    def _arguments(self, features: np.ndarray) -> list[np.ndarray]:
        words = features[None, :, -1].astype("int64")
        bounds = zip(pairwise(self._bounds), self._network.recurrent_state_input, strict=True)
        states = [features[None, :, a:b].astype(variable.dtype) for (a, b), variable in bounds]
        return [words, self.vocabulary.word_id_to_class_id[words], *states]

    @cached_property
    def _next_states(self) -> Callable[..., list[np.ndarray]]:
        network = self._network
        return self._compile(network.recurrent_state_input, list(network.recurrent_state_output))

    @cached_property
    def _target_probs(self) -> Callable[..., np.ndarray]:
        network = self._network
        inputs = [*network.recurrent_state_input, network.target_class_ids]
        return self._compile(inputs, network.target_probs())

    @cached_property
    def _output_probs(self) -> Callable[..., np.ndarray]:
        return self._compile(self._network.recurrent_state_input, self._network.output_probs())

    @cached_property
    def _over_time(self) -> Callable[..., np.ndarray]:
        network = self._network
        return self._compile([network.target_class_ids, network.mask], network.target_probs())

    def _compile(self, further_inputs: list[Any], outputs: Any) -> Any:
        network = self._network
        return function(
            [network.input_word_ids, network.input_class_ids, *further_inputs],
            outputs,
            givens=[(network.is_training, np.int8(0))],
            on_unused_input="ignore",
            profile=self._profile,
        )


def _log(probs: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(probs, dtype="float64")
