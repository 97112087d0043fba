"""References, and the word error rate against them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein

from seqlm.core.errors import InputError
from seqlm.core.messages import warn
from seqlm.lattice.labels import plain_words
from seqlm.lattice.options import DecodingOptions
from seqlm.lattice.transcripts import one_word_id, without_tags
from seqlm.text.files import Source, open_text
from seqlm.text.sentences import split_words, warn_of_normal_forms

MAX_WORDS = 300_000
_EXACT_SPLIT_CELLS = 2 * 10**8
_TRN_LINE = re.compile(r"(?P<words>.*)\((?P<id>[^()]+)\)")


@dataclass(frozen=True)
class WordErrors:
    """The edits that turn references of `words` words into hypotheses. Counts add up with `+`."""

    words: int = 0
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0

    @property
    def errors(self) -> int:
        """All the edits."""
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float:
        """Errors per reference word."""
        if self.words:
            return self.errors / self.words
        return math.inf if self.errors else 0.0

    def __add__(self, other: "WordErrors") -> "WordErrors":
        return WordErrors(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        return (
            f"%WER {100 * self.rate:.2f} [ {self.errors} / {self.words}, {self.insertions} ins, "
            f"{self.deletions} del, {self.substitutions} sub ]"
        )


def word_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> WordErrors:
    """Align two lists of words with the fewest edits and, among those, the fewest substitutions.

    Past 14,000 words, the edits are still the fewest, but may hold more substitutions. A list may
    have 300,000 words at most.

    >>> print(word_errors(["the", "red", "sky"], ["a", "sky"]))
    %WER 66.67 [ 2 / 3, 0 ins, 1 del, 1 sub ]
    """
    if max(len(reference), len(hypothesis)) > MAX_WORDS:
        raise InputError(f"the error rate takes utterances of {MAX_WORDS} words at most")
    if len(reference) * len(hypothesis) <= _EXACT_SPLIT_CELLS:
        edit = len(reference) + 1  # more than there are substitutions, so one sum orders by both
        cost = Levenshtein.distance(reference, hypothesis, weights=(edit, edit, edit + 1))
        errors, substitutions = divmod(cost, edit)
    else:  # without weights the library takes 64 words at a step
        edits = [edit.tag for edit in Levenshtein.editops(reference, hypothesis)]
        errors, substitutions = len(edits), edits.count("replace")
    deletions = (errors - substitutions + len(reference) - len(hypothesis)) // 2
    return WordErrors(len(reference), substitutions, deletions, errors - substitutions - deletions)


def read_references(source: Source, *, encoding: str | None = None) -> dict[str, tuple[str, ...]]:
    """Read the words of each utterance from lines that are all `WORDS (ID)` or all `ID WORDS`.

    Words are split as a model's text is, and sentence tags are left out.

    >>> read_references(["<s> red sky </s> (one)", "at night (two)"])
    {'one': ('red', 'sky'), 'two': ('at', 'night')}
    """
    with open_text(source, encoding) as file:
        lines = [line for line in map(str.strip, file) if line and not line.startswith(";;")]
    matches = [match for line in lines if (match := _TRN_LINE.fullmatch(line))]
    if len(matches) == len(lines):
        lines = [f"{one_word_id(match['id'])} {match['words']}" for match in matches]
    elif len(matches) > len(lines) / 2:
        odd = next(line for line in lines if not _TRN_LINE.fullmatch(line))
        warn(f"{file.name} is read as ID WORDS, because {odd!r:.60} does not end with (ID)")
    references: dict[str, tuple[str, ...]] = {}
    for utterance_id, *words in map(split_words, lines):
        if utterance_id in references:
            raise InputError(f"{file.name}: the utterance id {utterance_id!r} has two references")
        references[utterance_id] = without_tags(words)
    return references


class ErrorCounter:
    """Compares hypotheses with references, both as the options make them."""

    def __init__(self, references: Mapping[str, Sequence[str]], options: DecodingOptions) -> None:
        self._references, self._options = references, options
        self._used: set[str] = set()
        self._heard: set[str] = set()

    def words(self, labels: Iterable[str]) -> tuple[str, ...]:
        words = plain_words(split_words(" ".join(labels)), self._options)
        return tuple(map(str.casefold, words)) if self._options.fold_case else words

    def has(self, utterance_id: str) -> bool:
        """Warn if there is no reference."""
        if not (found := self._key(utterance_id) in self._references):
            warn(f"{utterance_id} has no reference")
        return found

    def reference(self, utterance_id: str) -> tuple[str, ...]:
        self._used.add(key := self._key(utterance_id))
        return self.words(self._references[key])

    def compare(self, utterance_id: str, hypothesis: Iterable[str]) -> WordErrors:
        words = self.words(hypothesis)
        self._heard.update(words)
        return word_errors(self.reference(utterance_id), words)

    def count(self, utterance_id: str, hypotheses: Iterable[Iterable[str]]) -> np.ndarray:
        """Only the number of errors of each, which is much faster."""
        reference = self.reference(utterance_id)
        return np.array([Levenshtein.distance(reference, self.words(each)) for each in hypotheses])

    def check(self) -> None:
        """In the end, warn of words that are only spelled otherwise."""
        if not self._used:
            raise InputError("no utterance id is found among the references")
        said = {word for key in self._used for word in self.words(self._references[key])}
        warn_of_normal_forms(sorted(self._heard), said, "the references")
        folded = set(map(str.casefold, said))
        if sum(word.casefold() in folded for word in self._heard - said) > len(self._heard) / 10:
            warn("many words differ from the references only by case; --fold-case ignores that")

    def summary(self, errors: WordErrors) -> str:
        unused, count = len(self._references) - len(self._used), len(self._references)
        return f"{errors} ({unused} of {count} references unused)" if unused else str(errors)

    def _key(self, utterance_id: str) -> str:
        return utterance_id if utterance_id in self._references else one_word_id(utterance_id)
