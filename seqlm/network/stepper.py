"""Apply a network to arrays. Each small graph is compiled when it is first needed."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import aesara.tensor as at
import numpy as np
from aesara.compile.profiling import ProfileStats

from seqlm.core.errors import InputError
from seqlm.engine.compilation import function, mode_for
from seqlm.engine.linker import NumpyLinker
from seqlm.kernels.arrays import expect_ids, expect_shape
from seqlm.network.network import Network

_CLASSES_AT_ONCE, _PAIRS_AT_ONCE = 64, 8192


class Predictor:
    """Runs stretches of words from given states, and scores words that follow the results.

    A state is one row of `state_size`. With `dropout`, every call of `run` has masks of its own.
    With `profile`, `profiles` collects Aesara's timings.
    """

    def __init__(
        self,
        network: Network,
        exclude_unk: bool | None = None,
        *,
        dropout: bool = False,
        profile: bool = False,
    ) -> None:
        self.network, self.vocabulary = network, network.vocabulary
        self.dtype = network.params.dtype
        self.state_size = sum(network.recurrent_state_size)
        self.feature_size = network.output_layer.input_size
        self._head, self._dropout = network.predicting_layer(exclude_unk), dropout
        self.profiles: list[ProfileStats] | None = [] if profile or network.profile else None
        self._bounds = np.cumsum([0, *network.recurrent_state_size]).tolist()

    def run(
        self, states: np.ndarray, word_ids: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """From (time, batch) words to the features (time, batch, feature_size) and new states."""
        word_ids = self.vocabulary.to_shortlist(word_ids)
        parts = [states[:, a:b] for a, b in pairwise(self._bounds)]
        class_ids = self.vocabulary.word_id_to_class_id[word_ids]
        features, *final = self._run(word_ids, class_ids, mask, *parts)
        return features, np.concatenate([states[:, :0], *final], axis=1)

    def normalizers(self, features: np.ndarray) -> np.ndarray:
        """The costly part of scoring, once for each row."""
        return self._normalize(features)

    def score(
        self, features: np.ndarray, normalizers: np.ndarray, rows: Any, class_ids: np.ndarray
    ) -> np.ndarray:
        """The log-probability of each class after its row, in float64."""
        rows = np.asarray(rows, "int64")
        expect_shape("the words", class_ids, (rows.size,))
        expect_ids("the rows", rows, len(features))
        logprobs, order = np.empty(len(rows)), np.argsort(class_ids)
        # Pairs with few distinct classes are one small product, which reads each column once.
        changes = np.flatnonzero(np.diff(class_ids[order], prepend=-1))
        cuts = {*changes[::_CLASSES_AT_ONCE].tolist(), *range(0, len(rows), _PAIRS_AT_ONCE)}
        for start, end in pairwise([*sorted(cuts), len(rows)]):
            pairs = order[start:end]
            some, row_places = np.unique(rows[pairs], return_inverse=True)
            classes, places = np.unique(class_ids[pairs], return_inverse=True)
            arrays = features[some], normalizers[some], classes, row_places, places
            logprobs[pairs] = self._score(*arrays)
        return logprobs

    @cached_property
    def _run(self) -> Any:
        words, classes, mask = at.lmatrix("words"), at.lmatrix("classes"), at.matrix("mask", "bool")
        state = [at.matrix("state", self.dtype) for _ in self.network.recurrent_state_size]
        features, final = self.network.forward(words, classes, mask, state, self._dropout)
        return self._compile("run", [words, classes, mask, *state], [features, *final])

    @cached_property
    def _normalize(self) -> Any:
        features = at.matrix("features", self.dtype)
        return self._compile("normalize", [features], self._head.log_normalizer(features))

    @cached_property
    def _score(self) -> Any:
        inputs = [at.matrix(dtype=self.dtype), at.vector(dtype=self.dtype), *at.lvectors(3)]
        return self._compile("score", inputs, self._head.pair_logprobs(*inputs))

    def _compile(self, name: str, inputs: Sequence[Any], outputs: Any) -> Any:
        profile = None
        if self.profiles is not None:
            self.profiles.append(profile := ProfileStats(atexit_print=False, message=name))
        mode = mode_for(outputs)
        if isinstance(mode.linker, NumpyLinker):
            mode = mode.excluding("ShapeOpt")  # which takes seconds, and spares no work here
        return function(inputs, outputs, mode, name=name, on_unused_input="ignore", profile=profile)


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
        class_ids, memberships = self.vocabulary.get_class_memberships(word_ids)
        logprobs = self.score(histories[:, self.state_size : -1], histories[:, -1], rows, class_ids)
        with np.errstate(divide="ignore"):
            return logprobs + np.log(memberships)

    def class_logprobs(self, histories: np.ndarray) -> np.ndarray:
        """The log-probability of every class after each history."""
        return self._distribution(histories[:, self.state_size : -1])

    @cached_property
    def _distribution(self) -> Any:
        features = at.matrix("features", self.dtype)
        return self._compile("distribution", [features], self._head.all_logprobs(features))
