"""Read text as one stream, and adapt to it: by the state, a cache or dynamic evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from seqlm.core.checks import check_integer, check_number, check_positive, check_rate
from seqlm.inference import Predictor
from seqlm.kernels.products import matmul
from seqlm.scoring.batching import checked, score_columns
from seqlm.scoring.ngram import mixed

if TYPE_CHECKING:
    from seqlm.scoring.dynamic import Learner

NO_TOKEN = -1
_CACHED_AT_ONCE = 512  # each is compared with all the others


@dataclass(frozen=True, eq=False)
class Cache:
    """The neural cache of Grave et al. (2017, arXiv:1612.04426). It never changes.

    It holds the last `size` `tokens`, and the `keys` that predicted them. A word is likelier where
    the network is in a state like those in which it last came. Likeness is the cosine here, and
    not the inner product, so that one sharpness suits networks of any width.
    """

    size: int
    weight: float
    sharpness: float
    keys: np.ndarray | None = None
    tokens: np.ndarray = field(default_factory=lambda: np.empty(0, "int64"))

    def extended(self, features: np.ndarray, tokens: np.ndarray) -> "Cache":
        keys, tokens = self._followed_by(features, tokens)
        return replace(self, keys=keys[-self.size :], tokens=tokens[-self.size :])

    def mix(self, logprobs: np.ndarray, features: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """The scores of a stretch of `tokens`, given the network's own."""
        return mixed(logprobs, self.scores(logprobs, features, tokens), self.weight)

    def scores(self, otherwise: np.ndarray, features: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """The cache's own scores. Each token sees only those before it, or `otherwise` none."""
        attention, held = self._attention(features, tokens)
        total = attention.sum(axis=1)
        attention *= held == tokens[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(total > 0, np.log(attention.sum(axis=1) / total), otherwise)

    def mix_distribution(self, logprobs: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Like `mix`, for every token that may follow one row of features."""
        (attention,), held = self._attention(features[None], np.array([NO_TOKEN]))
        if not attention.any():
            return logprobs
        shares = np.bincount(held.clip(0), attention, len(logprobs))
        with np.errstate(divide="ignore"):
            return mixed(logprobs, np.log(shares / shares.sum()), self.weight)

    def _attention(self, features: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keys, held = self._followed_by(features, tokens)
        likeness = matmul(keys[len(self.tokens) :], keys.T)
        now, then = np.arange(len(self.tokens), len(held))[:, None], np.arange(len(held))
        likeness[(then >= now) | (then < now - self.size) | (held == NO_TOKEN)] = -np.inf
        likeness -= likeness.max(axis=1, keepdims=True, initial=-1)
        return np.exp(likeness * self.sharpness), held

    def _followed_by(self, features: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, ...]:
        keys = features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-30)
        keys = np.ascontiguousarray(keys) if self.keys is None else np.vstack([self.keys, keys])
        return keys, np.append(self.tokens, tokens)


@dataclass(frozen=True)
class Adaptation:
    """The keywords of `seqlm.load`. There is a `learner` under dynamic evaluation."""

    cache: int | None = None
    cache_weight: float = 0.12
    cache_sharpness: float = 15.0
    learner: "Learner | None" = None
    dynamic_rate: float = 1.0
    dynamic_decay: float = 0.005
    dynamic_steps: int = 20
    document_marker: str | None = None

    def __post_init__(self) -> None:
        check_integer("cache", self.cache or 0, 0)
        check_rate("cache_weight", self.cache_weight)
        check_positive("cache_sharpness", self.cache_sharpness)
        check_number("dynamic_rate", self.dynamic_rate, 0)
        check_number("dynamic_decay", self.dynamic_decay, 0, 1)
        check_integer("dynamic_steps", self.dynamic_steps)

    def empty_cache(self) -> Cache | None:
        return Cache(self.cache, self.cache_weight, self.cache_sharpness) if self.cache else None

    def documents(self, lines: list[str]) -> list[list[str]]:
        """The stretches of lines before, between and after the markers."""
        if self.document_marker is None:
            return [lines]
        marker = self.document_marker.strip()
        cuts = [-1, *(n for n, line in enumerate(lines) if line.strip() == marker), len(lines)]
        return [lines[cut + 1 : end] for cut, end in pairwise(cuts)]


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
