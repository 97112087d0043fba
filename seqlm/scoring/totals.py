"""From words' log-probabilities to a perplexity, and whether the text fits the model at all."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np

from seqlm.core.errors import InputError
from seqlm.text import Vocabulary
from seqlm.text.sentences import END, START, UNKNOWN

Knows = Callable[[str], bool]
"""Whether a model scores a word as itself, and not as `<unk>`."""

WORD_BOUNDARY = "<w>"
_SUBWORD = re.compile(rf"^\+\w|\w\+$|\w@@$|^\u2581|^{WORD_BOUNDARY}$")
_PUNCTUATION = re.compile(r"^\W+|\W+$")
_WORDS_LOOKED_AT = 1000


@dataclass
class Totals:
    """Words that are not predicted (NaN) or have probability zero are counted apart.

    The latter make the perplexity infinite, unless `skip_impossible` leaves them out.
    """

    logprob: float = 0.0
    predicted: int = 0
    excluded: int = 0
    impossible: int = 0
    skip_impossible: bool = True

    def add(self, logprobs: np.ndarray) -> "Totals":
        finite, excluded = logprobs[np.isfinite(logprobs)], int(np.isnan(logprobs).sum())
        self.logprob += float(finite.sum())
        self.predicted += len(finite)
        self.excluded += excluded
        self.impossible += len(logprobs) - len(finite) - excluded
        return self

    def without(self, part: "Totals") -> "Totals":
        return Totals(
            self.logprob - part.logprob,
            self.predicted - part.predicted,
            self.excluded - part.excluded,
            self.impossible - part.impossible,
            self.skip_impossible,
        )

    @property
    def cross_entropy(self) -> float:
        if self.impossible and not self.skip_impossible:
            return math.inf
        if self.predicted == 0:
            raise InputError("the text has no word that the model predicts, so no perplexity")
        return -self.logprob / self.predicted

    @property
    def perplexity(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.cross_entropy))


class Evaluation:
    """The `totals` of a text, those of its `known` words alone, and its `word_counts`."""

    def __init__(self, knows: Knows, skip_impossible: bool) -> None:
        self.knows = cache(knows)
        self.totals, self._unknown = Totals(skip_impossible=skip_impossible), Totals()
        self.word_counts: Counter[str] = Counter()

    def add(self, words: Sequence[str], logprobs: np.ndarray) -> None:
        """A sentence, with the scores of all its words but the first."""
        self.totals.add(logprobs)
        self.word_counts.update(words)
        if not all(known := [*map(self.knows, words[1:])]):
            self._unknown.add(logprobs[np.logical_not(known)])

    @property
    def known(self) -> Totals:
        return self.totals.without(self._unknown)


class Coverage:
    """How many of a text's words a model does not know, and the likely reason."""

    def __init__(
        self, word_counts: Mapping[str, int], knows: Knows, vocabulary: Vocabulary
    ) -> None:
        words = {w: n for w, n in word_counts.items() if w not in (START, END, WORD_BOUNDARY)}
        self._knows, self._vocabulary = knows, vocabulary
        self._unknown = Counter({w: n for w, n in words.items() if w != UNKNOWN and not knows(w)})
        self.words = sum(words.values())
        self.unknown = self._unknown.total() + words.get(UNKNOWN, 0)
        self.share = self.unknown / max(self.words, 1)

    def __str__(self) -> str:
        news = f"{self.unknown} of {self.words} words ({self.share:.1%}) are unknown to the model"
        examples = ", ".join(f"{word!r:.40}" for word, _ in self._unknown.most_common(3))
        return f"{news}, such as {examples}" if examples else news

    def check(self, name: str) -> None:
        """Refuse a text that is mostly unknown. A written `<unk>` is no mistake, and passes."""
        if self._unknown.total() > self.words / 2:
            cause = self.cause() or "it may be in another language, or cut into other tokens"
            raise InputError(
                f"{name}: {self}, so its scores would say little; {cause}. To go on all the same, "
                "give --allow-unknown (in Python, allow_unknown=True)"
            )

    def cause(self) -> str | None:
        """What would make the most of them known, if it is a third at least."""
        commonest = Counter(dict(self._unknown.most_common(_WORDS_LOOKED_AT)))
        causes: Counter[str] = Counter()
        for word, count in commonest.items():
            if cause := next(self._causes(word), None):
                causes[cause] += count
        for cause, count in causes.most_common(1):
            if count >= commonest.total() / 3:
                return cause
        tokens = self._vocabulary.id_to_word[-_WORDS_LOOKED_AT:]
        if commonest and sum(bool(_SUBWORD.search(token)) for token in tokens) > len(tokens) / 5:
            return "the model's tokens are parts of words, so cut the text up as for training"
        return None

    def _causes(self, word: str) -> Iterator[str]:
        knows, bare = self._knows, _PUNCTUATION.sub("", word) or word
        if word in self._vocabulary:
            yield "they are outside the shortlist, and --shortlist gives each its own share"
        if knows(word.lower()):
            yield "the text has capitals, where the model's words are in lower case"
        if knows(word.upper()) or knows(word.capitalize()):
            yield "the model's words have capitals, and the text is in another letter case"
        if any(map(knows, (bare, bare.lower(), bare.upper()))):
            yield "punctuation clings to the words, so split it off as in the training text"
        for written, read in (("latin-1", "utf-8"), ("cp1252", "utf-8"), ("utf-8", "latin-1")):
            with suppress(UnicodeError):
                if knows(word.encode(written).decode(read)):
                    yield "this text or the training text was read with the wrong --encoding"
        if word.isdigit():
            yield "the words seem to be ids, so turn them back into words"
