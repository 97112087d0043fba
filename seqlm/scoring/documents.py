"""Read text as one stream, in which each sentence goes on from the state that the last one left."""

from collections.abc import Sequence

import numpy as np

from seqlm.inference import Predictor
from seqlm.scoring.adaptation import Adaptation
from seqlm.scoring.cache import NO_TOKEN
from seqlm.scoring.columns import checked, score_columns

_CACHED_AT_ONCE = 512  # each is compared with all the others


class Document:
    """How far a stream has got, and what the model has learned from it."""

    def __init__(self, predictor: Predictor, adaptation: Adaptation, samples: int | None) -> None:
        self._predictor, self._samples, self.cache = predictor, samples, adaptation.empty_cache()
        self._states = np.zeros((samples or 1, predictor.state_size), predictor.dtype)
        self._lesson = None
        if adaptation.learner:
            from seqlm.scoring.dynamic import Lesson

            settings = adaptation.dynamic_rate, adaptation.dynamic_decay, adaptation.dynamic_steps
            self._lesson = Lesson(adaptation.learner, *settings)

    def read(self, sentences: Sequence[np.ndarray], within_class: np.ndarray) -> np.ndarray:
        """The scores of all the sentences' targets in a row, given those within their classes."""
        if self._samples:  # each sentence has dropout masks of its own
            return np.concatenate([*map(self._read_with_dropout, sentences)]) + within_class
        vocabulary, step = self._predictor.vocabulary, self._predictor.token_budget
        step = min(step, _CACHED_AT_ONCE) if self.cache else step
        words = vocabulary.to_shortlist(np.concatenate([ids[:-1] for ids in sentences]))
        targets = vocabulary.to_shortlist(np.concatenate([ids[1:] for ids in sentences]))
        scores = []
        for now in (slice(first, first + step) for first in range(0, len(words), step)):
            logprobs, features = self._run(words[now], vocabulary.word_id_to_class_id[targets[now]])
            scores.append(
                self._cached(checked(logprobs) + within_class[now], features, targets[now])
            )
        return np.concatenate(scores)

    def _run(self, words: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._lesson:
            return self._lesson.read(words, classes)
        predictor, mask = self._predictor, np.ones((len(words), 1), bool)
        features, self._states = predictor.run(self._states, words[:, None], mask)
        rows = features[:, 0]
        return predictor.score(rows, predictor.normalizers(rows), range(len(rows)), classes), rows

    def _cached(self, logprobs: np.ndarray, features: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        if (cache := self.cache) is None:
            return logprobs
        tokens = for_cache(self._predictor, tokens)
        self.cache = cache.extended(features, tokens)
        return cache.mix(logprobs, features, tokens)

    def _read_with_dropout(self, ids: np.ndarray) -> np.ndarray:
        column, mask = ids[:, None], np.ones((len(ids) - 1, 1), bool)
        logprobs, self._states = score_streams(
            self._predictor, column[:-1], column[1:], mask, self._states, self._samples
        )
        return logprobs[:, 0]


def for_cache(predictor: Predictor, tokens: np.ndarray) -> np.ndarray:
    """An excluded `<unk>` must get no probability from the cache either."""
    is_excluded = predictor.exclude_unk & (tokens == predictor.vocabulary.unk_id)
    return np.where(is_excluded, NO_TOKEN, tokens)


def score_streams(
    predictor: Predictor,
    words: np.ndarray,
    targets: np.ndarray,
    mask: np.ndarray,
    states: np.ndarray | None,
    samples: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Like `score_columns`. Every dropout sample has a state of its own, and so a column."""
    samples = samples or 1
    words, targets, mask = (np.repeat(a, samples, axis=1) for a in (words, targets, mask))
    logprobs, states = score_columns(predictor, words, targets, mask, states)
    logprobs = checked(logprobs).reshape(len(words), -1, samples)
    return np.logaddexp.reduce(logprobs, axis=2) - np.log(samples), states
