"""The scoring contract on a network's graph. Each small part is compiled when first needed."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import aesara.tensor as at
import numpy as np
from aesara.compile.function.types import Function
from aesara.compile.profiling import ProfileStats

from seqlm import inference
from seqlm.engine.compilation import function
from seqlm.engine.variables import Tensor
from seqlm.model.architecture import resolve
from seqlm.network.network import Network

_CLASSES_AT_ONCE, _PAIRS_AT_ONCE = 64, 8192


class GraphPredictor(inference.Predictor):
    """Scores with the network's present weights.

    With `dropout`, every call of `run` has masks of its own. With `profile`, `profiles` collects
    Aesara's timings.
    """

    def __init__(
        self,
        network: Network,
        exclude_unk: bool | None = None,
        *,
        dropout: bool = False,
        profile: bool = False,
    ) -> None:
        exclude_unk = network.exclude_unk if exclude_unk is None else exclude_unk
        layers = resolve(network.architecture, network.vocabulary)
        super().__init__(network.vocabulary, network.params.dtype, layers, exclude_unk)
        self.network, self._dropout = network, dropout
        self._head = network.predicting_layer(self.exclude_unk)
        self.profiles = [] if profile or network.profile else None
        self._bounds = np.cumsum([0, *network.recurrent_state_size]).tolist()

    def _run(
        self, states: np.ndarray, word_ids: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        parts = [states[:, a:b] for a, b in pairwise(self._bounds)]
        class_ids = self.vocabulary.word_id_to_class_id[word_ids]
        features, *final = self._forward(word_ids, class_ids, mask, *parts)
        return features, np.concatenate([states[:, :0], *final], axis=1)

    def _normalizers(self, features: np.ndarray) -> np.ndarray:
        return self._log_normalizer(features)

    def _score(
        self, features: np.ndarray, normalizers: np.ndarray, rows: np.ndarray, class_ids: np.ndarray
    ) -> np.ndarray:
        logprobs, order = np.empty(len(rows)), np.argsort(class_ids)
        # Pairs with few distinct classes are one small product, which reads each column once.
        changes = np.flatnonzero(np.diff(class_ids[order], prepend=-1))
        cuts = {*changes[::_CLASSES_AT_ONCE].tolist(), *range(0, len(rows), _PAIRS_AT_ONCE)}
        for start, end in pairwise([*sorted(cuts), len(rows)]):
            pairs = order[start:end]
            some, row_places = np.unique(rows[pairs], return_inverse=True)
            classes, places = np.unique(class_ids[pairs], return_inverse=True)
            arrays = features[some], normalizers[some], classes, row_places, places
            logprobs[pairs] = self._pair_logprobs(*arrays)
        return logprobs

    def _distribution(self, features: np.ndarray) -> np.ndarray:
        return self._all_logprobs(features)

    @cached_property
    def _forward(self) -> Function:
        words, classes, mask = at.lmatrix("words"), at.lmatrix("classes"), at.matrix("mask", "bool")
        state = [at.matrix("state", self.dtype) for _ in self.network.recurrent_state_size]
        features, final = self.network.forward(words, classes, mask, state, self._dropout)
        return self._compile("run", [words, classes, mask, *state], [features, *final])

    @cached_property
    def _log_normalizer(self) -> Function:
        features = at.matrix("features", self.dtype)
        return self._compile("normalize", [features], self._head.log_normalizer(features))

    @cached_property
    def _pair_logprobs(self) -> Function:
        inputs = [at.matrix(dtype=self.dtype), at.vector(dtype=self.dtype), *at.lvectors(3)]
        return self._compile("score", inputs, self._head.pair_logprobs(*inputs))

    @cached_property
    def _all_logprobs(self) -> Function:
        features = at.matrix("features", self.dtype)
        return self._compile("distribution", [features], self._head.all_logprobs(features))

    def _compile(
        self, name: str, inputs: Sequence[Tensor], outputs: Tensor | list[Tensor]
    ) -> Function:
        profile = None
        if self.profiles is not None:
            self.profiles.append(profile := ProfileStats(atexit_print=False, message=name))
        return function(inputs, outputs, name=name, on_unused_input="ignore", profile=profile)


class Stepper(GraphPredictor):
    """Extends many histories by a word at a time, for searches of your own.

    A history is one row of a NumPy matrix, so rows can be picked, stacked and cached freely.
    Threads may share a stepper.

    Args:
        network: The model, whose present weights are used. It must not be bidirectional.
        exclude_unk: Whether the other words share the probability of `<unk>`. By default, as the
            network says.

    >>> import seqlm
    >>> vocabulary = seqlm.Vocabulary(["rain", "snow"])
    >>> stepper = Stepper(seqlm.Network(seqlm.Architecture.from_package("lstm300"), vocabulary))
    >>> histories = stepper.advance(stepper.start(), [vocabulary.sos_id])
    >>> stepper.logprobs(histories, [0, 0], vocabulary.words_to_ids(["rain", "snow"])).shape
    (2,)
    """

    def __init__(self, network: Network, exclude_unk: bool | None = None) -> None:
        super().__init__(network, exclude_unk)
        self.require_causal()
