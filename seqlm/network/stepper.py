"""Apply a network to arrays. Each small graph is compiled when it is first needed."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import aesara.tensor as at
import numpy as np

from seqlm.backend.compilation import function
from seqlm.backend.errors import InputError
from seqlm.network.network import Network
from seqlm.ops.base import expect_ids, expect_shape

_PAIR_ELEMENTS = 1 << 17  # so that the gathered rows stay in the cache


class Predictor:
    """Runs stretches of words from given states, and scores words that follow the results.

    A state is one row of `state_size`. With `dropout`, every call of `run` has masks of its own.
    """

    def __init__(
        self,
        network: Network,
        exclude_unk: bool | None = None,
        *,
        dropout: bool = False,
        profile: Any = None,
    ) -> None:
        self.network, self.vocabulary, self.dtype = (
            network,
            network.vocabulary,
            network.params.dtype,
        )
        self.state_size = sum(network.recurrent_state_size)
        self.feature_size = network.output_layer.input_size
        self._head, self._dropout = network.predicting_layer(exclude_unk), dropout
        self._profile = profile or network.profile or None
        self._bounds = np.cumsum([0, *network.recurrent_state_size]).tolist()

    def run(
        self, states: np.ndarray, word_ids: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """From (time, batch) words to the features (time, batch, feature_size) and new states."""
        word_ids = self.vocabulary.to_shortlist(word_ids)
        parts = [states[:, a:b] for a, b in zip(self._bounds, self._bounds[1:], strict=False)]
        class_ids = self.vocabulary.word_id_to_class_id[word_ids]
        features, *final = self._run(word_ids, class_ids, mask, *parts)
        return features, np.concatenate([states[:, :0], *final], axis=1)

    def normalizers(self, features: np.ndarray) -> np.ndarray:
        """The costly part of scoring, once for each row."""
        return self._normalize(features)

    def score(
        self, features: np.ndarray, normalizers: np.ndarray, rows: Any, word_ids: Any
    ) -> np.ndarray:
        """The log-probability of each word after its row, with that within its class."""
        rows = np.asarray(rows, "int64")
        class_ids, memberships = self.vocabulary.get_class_memberships(word_ids)
        expect_shape("the words", class_ids, rows.shape)
        expect_ids("the rows", rows, len(features))
        with np.errstate(divide="ignore"):
            logprobs = np.log(memberships)
        # In the order of the classes, the weights' columns are read from the same cache lines.
        order, count = np.argsort(class_ids), max(1, _PAIR_ELEMENTS // self.feature_size)
        for first in range(0, len(order), count):
            pairs = order[first : first + count]
            some = rows[pairs]
            logprobs[pairs] += self._score(features[some], normalizers[some], class_ids[pairs])
        return logprobs

    @cached_property
    def _run(self) -> Any:
        inputs = [at.lmatrix("words"), at.lmatrix("classes"), at.matrix("mask", "bool")]
        state = [at.matrix("state", self.dtype) for _ in self.network.recurrent_state_size]
        features, final = self.network.forward(*inputs, state, self._dropout)
        return self._compile("run", [*inputs, *state], [features, *final])

    @cached_property
    def _normalize(self) -> Any:
        features = at.matrix("features", self.dtype)
        return self._compile("normalize", [features], self._head.log_normalizer(features))

    @cached_property
    def _score(self) -> Any:
        inputs = [at.matrix(dtype=self.dtype), at.vector(dtype=self.dtype), at.lvector()]
        return self._compile("score", inputs, self._head.logprobs_given(*inputs))

    def _compile(self, name: str, inputs: Sequence[Any], outputs: Any) -> Any:
        return function(inputs, outputs, name=name, on_unused_input="ignore", profile=self._profile)


class Stepper(Predictor):
    """Extends many histories by a word at a time.

    A history is one row of `width`, which holds all that is needed to score or read any next word.
    """

    def __init__(self, network: Network, exclude_unk: bool | None = None) -> None:
        network.require_causal()
        super().__init__(network, exclude_unk)
        self.width = self.state_size + self.feature_size + 1

    def start(self, count: int = 1) -> np.ndarray:
        """Empty histories. Advance them by `<s>` before they predict."""
        return np.zeros((count, self.width), self.dtype)

    def advance(self, histories: np.ndarray, word_ids: Any) -> np.ndarray:
        """New histories, each longer by its word."""
        word_ids = np.asarray(word_ids)
        if word_ids.ndim != 1:
            raise InputError(f"expected a word for each history, found shape {word_ids.shape}")
        expect_shape("the histories", histories, (len(word_ids), self.width))
        mask = np.ones((1, len(word_ids)), bool)
        (features,), states = self.run(histories[:, : self.state_size], word_ids[None], mask)
        return np.concatenate([states, features, self.normalizers(features)[:, None]], axis=1)

    def logprobs(self, histories: np.ndarray, rows: Any, word_ids: Any) -> np.ndarray:
        """log p(word_ids[k] | histories[rows[k]]). A word outside the shortlist is `<unk>`."""
        return self.score(histories[:, self.state_size : -1], histories[:, -1], rows, word_ids)

    def class_logprobs(self, histories: np.ndarray) -> np.ndarray:
        """The log-probability of every class after each history."""
        return self._distribution(histories[:, self.state_size : -1])

    @cached_property
    def _distribution(self) -> Any:
        features = at.matrix("features", self.dtype)
        return self._compile("distribution", [features], self._head.all_logprobs(features))
