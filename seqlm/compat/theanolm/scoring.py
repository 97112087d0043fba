"""`TextScorer` and `TextSampler`, which also take a network of the caller's own."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from seqlm import scoring
from seqlm.compat.theanolm.own_network import OwnNetwork, is_own, predictor_of
from seqlm.core.errors import ArgumentError
from seqlm.scoring.reader import Reader
from seqlm.scoring.subwords import merge_subwords

__all__ = ["TextSampler", "TextScorer", "_merge_subwords"]


class TextSampler(scoring.TextSampler):
    def __init__(self, network: Any, *args: Any, **options: Any) -> None:
        super().__init__(predictor_of(network), *args, **options)


class TextScorer(scoring.TextScorer):
    def __init__(
        self,
        network: Any,
        use_shortlist: bool = True,
        exclude_unk: bool = False,
        profile: bool = False,
        **options: Any,
    ) -> None:
        if not is_own(network):
            super().__init__(network, use_shortlist, exclude_unk, profile, **options)
        elif options.get("stream"):
            raise ArgumentError("only a theanolm.Network can carry its state along a stream")
        else:
            super().__init__(OwnNetwork(network, profile), use_shortlist, exclude_unk, **options)
            self.reader = _OfWholeSentences(**vars(self.reader))


class _OfWholeSentences(Reader):
    """A network for mini-batches keeps its states to itself, and may read the words that follow."""

    def _class_logprobs(self, sentences: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([*map(cast(OwnNetwork, self.predictor).sentence_logprobs, sentences)])


def _merge_subwords(
    subwords: Sequence[str], subword_logprobs: Sequence[float | None], marking: str | None
) -> tuple[Sequence[Any], Sequence[float | None]]:
    """Each word as a list of its parts, and the scores, which are None if not predicted."""
    if marking is None:
        return subwords, subword_logprobs
    words, logprobs = merge_subwords(subwords, np.array(subword_logprobs, float), marking)
    scores = [None if np.isnan(logprob) else logprob for logprob in logprobs.tolist()]
    return [word.split(" ") for word in words], scores
