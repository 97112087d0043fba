"""What scorers, samplers and decoders know of a model: states and words in, scores out.

The caller holds every state, so threads may share a model.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from seqlm.core.errors import ArgumentError, InputError
from seqlm.kernels.arrays import expect_ids, expect_shape
from seqlm.model.fields import DROPOUT_RATES
from seqlm.model.layers import LAYER_TYPES, Layer
from seqlm.model.window import Window
from seqlm.text import Vocabulary

if TYPE_CHECKING:
    from aesara.compile.profiling import ProfileStats

PRECISIONS = {"float32": "float32", "float64": "float64", "int8": "float32"}
"""Each precision of the products, with the type of everything else."""

_FEATURES_AT_ONCE = 1 << 22


class Stepper(ABC):
    """Extends many histories by a word at a time.

    A history is one row of a matrix, which holds all that is needed to score or read any next
    word. So rows can be picked, stacked and cached freely.
    """

    vocabulary: Vocabulary

    @abstractmethod
    def start(self, count: int = 1) -> np.ndarray:
        """Empty histories, (count, width). Advance them by `<s>` before they predict."""

    @abstractmethod
    def advance(self, histories: np.ndarray, word_ids: ArrayLike) -> np.ndarray:
        """New histories, each longer by its word."""

    @abstractmethod
    def logprobs(self, histories: np.ndarray, rows: ArrayLike, word_ids: ArrayLike) -> np.ndarray:
        """log p(word_ids[k] | histories[rows[k]]). A word outside the shortlist is `<unk>`."""

    @abstractmethod
    def class_logprobs(self, histories: np.ndarray) -> np.ndarray:
        """The log-probability of every class after each history: (histories, classes)."""


class Predictor(Stepper):
    """A network that runs stretches of words from given states, and scores the words that follow.

    A state is one row of `state_size`, and starts from zeros. The output layer reads rows of
    `feature_size`. A history is a state, its features and their normalizer: `width` in all.
    """

    profiles: "list[ProfileStats] | None" = None
    renormalize_hsoftmax = True
    """Whether an hsoftmax shares out an excluded `<unk>`, as a softmax does."""

    def __init__(
        self, vocabulary: Vocabulary, dtype: str, layers: Mapping[str, Layer], exclude_unk: bool
    ) -> None:
        self.vocabulary, self.dtype, self.exclude_unk = vocabulary, dtype, exclude_unk
        self.excluded_class = int(vocabulary.to_classes(vocabulary.unk_id)) if exclude_unk else None
        computed = [layer for layer in layers.values() if layer.inputs]
        (output,) = (layer for layer in computed if LAYER_TYPES[layer.kind].is_output)
        self.num_classes, self.feature_size = output.size, output.input_size
        self._is_hierarchical = output.kind != "softmax"
        self.window = Window.of(layers, vocabulary)
        self._carried = sum(sum(layer.state.values()) for layer in computed)
        self.state_size = self.window.size if self.window else self._carried
        self.width = self.state_size + self.feature_size + 1
        self.causal = all(layer.causal for layer in computed)
        self.has_dropout = any(any(map(layer.options.get, DROPOUT_RATES)) for layer in computed)
        # Enough tokens in one call for fast products, in little memory.
        features = sum(layer.size for layer in computed if layer is not output)
        features *= self.window.size if self.window else 1
        self.token_budget = min(max(_FEATURES_AT_ONCE // features, 256), 4096)

    @property
    def renormalizes(self) -> bool:
        """Whether the excluded class is left in the output layer, and taken out afterwards."""
        return self.exclude_unk and self._is_hierarchical and self.renormalize_hsoftmax

    def run(
        self, states: np.ndarray, word_ids: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """From (time, batch) words to the features (time, batch, feature_size) and new states.

        `mask` is false on the padding that follows a sequence, where the features mean nothing.
        """
        word_ids, mask = self.vocabulary.to_shortlist(word_ids), np.asarray(mask, bool)
        if word_ids.ndim != 2:
            raise InputError(f"expected (time, batch) words, found shape {word_ids.shape}")
        expect_shape("the mask", mask, word_ids.shape)
        expect_shape("the states", states, (word_ids.shape[1], self.state_size))
        return self._run(states, word_ids, mask)

    def normalizers(self, features: np.ndarray) -> np.ndarray:
        """The costly part of scoring, once for each row of features."""
        self._check_features(features)
        normalizers = self._normalizers(features)
        if self.renormalizes:
            rows, classes = np.arange(len(features)), np.full(len(features), self.excluded_class)
            rest = _log_complement(self._score(features, normalizers, rows, classes))
            return normalizers + rest.astype(normalizers.dtype)
        return normalizers

    def score(
        self, features: np.ndarray, normalizers: np.ndarray, rows: ArrayLike, class_ids: ArrayLike
    ) -> np.ndarray:
        """The log-probability of each class after its row of features, in float64."""
        rows, class_ids = np.asarray(rows, "int64"), np.asarray(class_ids, "int64")
        self._check_features(features)
        expect_shape("the normalizers", normalizers, (normalizers.size,))
        expect_shape("the rows", rows, (rows.size,))
        expect_shape("the words", class_ids, rows.shape)
        expect_ids("the rows", rows, min(len(features), len(normalizers)))
        expect_ids("the classes", class_ids, self.num_classes)
        return self._excluding(self._score(features, normalizers, rows, class_ids), class_ids)

    def distribution(self, features: np.ndarray) -> np.ndarray:
        """The log-probability of every class after each row of features: (rows, classes)."""
        self._check_features(features)
        logprobs = self._distribution(features)
        if self.renormalizes:
            logprobs = logprobs - _log_complement(logprobs[:, self.excluded_class, None])
            logprobs[:, self.excluded_class] = -np.inf
        return logprobs

    def score_sequence(self, word_ids: ArrayLike) -> np.ndarray:
        """For one sentence, the log-probability of the class of every word but the first."""
        word_ids = self.vocabulary.to_shortlist(word_ids)
        expect_shape("the words", word_ids, (word_ids.size,))
        inputs, targets = word_ids[:-1, None], self.vocabulary.word_id_to_class_id[word_ids[1:]]
        states = np.zeros((1, self.state_size), self.dtype)
        features = self._run(states, inputs, np.ones(inputs.shape, bool))[0][:, 0]
        logprobs = self._score(
            features, self.normalizers(features), np.arange(len(targets)), targets
        )
        return self._excluding(logprobs, targets)

    def require_causal(self) -> None:
        """Raise `ArgumentError` if a layer reads the words that follow."""
        if not self.causal:
            raise ArgumentError(
                "the model has a bidirectional layer, which needs the whole sentence, so it can "
                "score sentences but cannot sample, decode or carry its state along a stream"
            )

    def start(self, count: int = 1) -> np.ndarray:
        """Empty histories, (count, width). Advance them by `<s>` before they predict."""
        self.require_causal()
        return np.zeros((count, self.width), self.dtype)

    def advance(self, histories: np.ndarray, word_ids: ArrayLike) -> np.ndarray:
        """New histories, each longer by its word. This computes their normalizers."""
        word_ids = np.asarray(word_ids)
        if word_ids.ndim != 1:
            raise InputError(f"expected a word for each history, found shape {word_ids.shape}")
        expect_shape("the histories", histories, (len(word_ids), self.width))
        mask = np.ones((1, len(word_ids)), bool)
        (features,), states = self.run(histories[:, : self.state_size], word_ids[None], mask)
        return np.concatenate([states, features, self.normalizers(features)[:, None]], axis=1)

    def logprobs(self, histories: np.ndarray, rows: ArrayLike, word_ids: ArrayLike) -> np.ndarray:
        """log p(word_ids[k] | histories[rows[k]]), cheaply. Outside the shortlist is `<unk>`."""
        class_ids, memberships = self.vocabulary.get_class_memberships(word_ids)
        logprobs = self.score(self.features_of(histories), histories[:, -1], rows, class_ids)
        with np.errstate(divide="ignore"):
            return logprobs + np.log(memberships)

    def class_logprobs(self, histories: np.ndarray) -> np.ndarray:
        """The log-probability of every class after each history: (histories, classes)."""
        return self.distribution(self.features_of(histories))

    def features_of(self, histories: np.ndarray) -> np.ndarray:
        return histories[..., self.state_size : -1]

    def _excluding(self, logprobs: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
        if self.renormalizes:
            logprobs[class_ids == self.excluded_class] = -np.inf
        return logprobs

    def _check_features(self, features: np.ndarray) -> None:
        expect_shape("the features", features, (len(features), self.feature_size))

    # An implementation gives these four, whose arguments have been checked.

    @abstractmethod
    def _run(
        self, states: np.ndarray, word_ids: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]: ...

    @abstractmethod
    def _normalizers(self, features: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _score(
        self, features: np.ndarray, normalizers: np.ndarray, rows: np.ndarray, class_ids: np.ndarray
    ) -> np.ndarray: ...

    @abstractmethod
    def _distribution(self, features: np.ndarray) -> np.ndarray: ...


def _log_complement(logprobs: np.ndarray) -> np.ndarray:
    """log(1 - p), kept finite where p has been rounded to one."""
    return np.log(-np.expm1(np.minimum(logprobs, -1e-12)))
