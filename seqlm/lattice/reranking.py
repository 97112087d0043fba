"""Give n-best lists the scores that the decoder would give the same paths."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from seqlm.lattice.nbest import NBestLists
from seqlm.lattice.options import DecodingOptions, Weights
from seqlm.lattice.transcripts import Hypothesis
from seqlm.lattice.unknown import WordRules
from seqlm.text import Vocabulary
from seqlm.text.sentences import END, START

SentenceScorer = Callable[[list[list[str]]], Sequence[np.ndarray]]
"""For sentences with their tags, the score of each word after `<s>`, unknown ones as `<unk>`."""


class Rescorer:
    def __init__(
        self, score: SentenceScorer, vocabulary: Vocabulary, options: DecodingOptions
    ) -> None:
        self._score, self._rule = score, WordRules(vocabulary, options)
        self._weights = Weights.of(options)

    def rescore(self, lists: NBestLists) -> NBestLists:
        sentences = [
            [START, *hypothesis.words, END]
            for entries in lists.values()
            for hypothesis in entries.values()
        ]
        totals = map(self._total, sentences, self._score(sentences))
        return {
            utterance_id: {key: self._rescored(old, next(totals)) for key, old in entries.items()}
            for utterance_id, entries in lists.items()
        }

    def cost(self, hypothesis: Hypothesis) -> float:
        """The interpolated LM score, unscaled, with Kaldi's sign."""
        return -float(
            self._weights.interpolate(hypothesis.nn_lm_logprob, hypothesis.lat_lm_logprob)
        )

    def _total(self, sentence: list[str], logprobs: np.ndarray) -> float:
        scored = zip(sentence[1:], logprobs.tolist(), strict=True)
        return sum(self._rule(word, None).score(logprob) for word, logprob in scored)

    def _rescored(self, old: Hypothesis, logprob: float) -> Hypothesis:
        graph = self._weights.graph_logprob(logprob, old.lat_lm_logprob, len(old.words) + 1)
        return replace(old, nn_lm_logprob=logprob, graph_logprob=float(graph))
