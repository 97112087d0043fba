"""`TextScorer` and `TextSampler`, which also take a network of the caller's own."""

from collections.abc import Sequence
from typing import Protocol, cast

import numpy as np

from seqlm import scoring
from seqlm.compat.theanolm.own_network import OwnNetwork, is_own, predictor_of
from seqlm.core.differences import THEANOLM_DEFAULTS
from seqlm.core.errors import ArgumentError
from seqlm.network import Network
from seqlm.scoring.reader import Reader
from seqlm.scoring.reports import merge_subwords
from seqlm.text import Vocabulary

__all__ = ["TextSampler", "TextScorer", "_merge_subwords"]


_DEFAULTS = THEANOLM_DEFAULTS["score"]


class AnyNetwork(Protocol):
    """A `theanolm.Network`, or an object of the caller's with the same symbolic variables."""

    @property
    def vocabulary(self) -> Vocabulary: ...


class TextSampler(scoring.TextSampler):
    def __init__(
        self,
        network: AnyNetwork,
        seed: int | None = None,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        exclude_unk: bool = False,
    ) -> None:
        predictor = predictor_of(network)
        super().__init__(
            predictor, seed, temperature=temperature, top_k=top_k, exclude_unk=exclude_unk
        )


class TextScorer(scoring.TextScorer):
    def __init__(
        self,
        network: AnyNetwork,
        use_shortlist: bool = True,
        exclude_unk: bool = False,
        profile: bool = False,
        *,
        stream: bool = _DEFAULTS["stream"],
        mc_samples: int | None = None,
        allow_unknown: bool = _DEFAULTS["allow_unknown"],
        skip_impossible: bool = _DEFAULTS["skip_impossible"],
        ignore_unk: bool = False,
    ) -> None:
        if (own := is_own(network)) and stream:
            raise ArgumentError("only a theanolm.Network can carry its state along a stream")
        super().__init__(
            predictor_of(network, profile) if own else cast(Network, network),
            use_shortlist,
            exclude_unk or ignore_unk,
            profile and not own,
            stream=stream,
            mc_samples=mc_samples,
            allow_unknown=allow_unknown,
            skip_impossible=skip_impossible,
        )
        if own:
            self.reader = _OfWholeSentences(**vars(self.reader))
        if self.predictor is not network:
            self.predictor.renormalize_hsoftmax = _DEFAULTS["renormalize_hsoftmax"]


class _OfWholeSentences(Reader):
    """A network for mini-batches keeps its states to itself, and may read the words that follow."""

    def _class_logprobs(self, sentences: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([*map(cast(OwnNetwork, self.predictor).sentence_logprobs, sentences)])


def _merge_subwords(
    subwords: Sequence[str], subword_logprobs: Sequence[float | None], marking: str | None
) -> tuple[Sequence[str | list[str]], Sequence[float | None]]:
    """Each word as a list of its parts, and the scores, which are None if not predicted."""
    if marking is None:
        return subwords, subword_logprobs
    words, logprobs = merge_subwords(subwords, np.array(subword_logprobs, float), marking)
    scores = [None if np.isnan(logprob) else logprob for logprob in logprobs.tolist()]
    return [word.split(" ") for word in words], scores
