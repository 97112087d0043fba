"""References, and the word error rate against them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass

import numpy as np
from rapidfuzz.distance import Levenshtein

from seqlm.core.checks import choose
from seqlm.core.errors import InputError
from seqlm.core.messages import warn
from seqlm.lattice.transcripts import one_word_id, without_tags
from seqlm.lattice.words import WordRules, folded
from seqlm.text.files import Source, open_text
from seqlm.text.sentences import split_words

MAX_WORDS = 300_000
REFERENCE_FORMATS = ("ref", "trn")
_EXACT_SPLIT_CELLS = 2 * 10**8
_TRN_LINE = re.compile(r"(?P<words>.*)\((?P<id>[^()]+)\)")
_ENDS_IN_MARK = re.compile(r"\S\(\d\)$")  # word(2) is no id
_ALTERNATIVES = re.compile(r"(?<!\S)\{\s[^{}/]*/")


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

    A string is split into its words, and sentence tags do not count. Past 14,000 words, the edits
    are still the fewest, but may hold more substitutions. A list may have 300,000 words at most.

    >>> print(word_errors(["the", "red", "sky"], ["a", "sky"]))
    %WER 66.67 [ 2 / 3, 0 ins, 1 del, 1 sub ]
    """
    reference, hypothesis = _words_of(reference), _words_of(hypothesis)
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


def read_references(
    source: Source, *, encoding: str | None = None, style: str | None = None
) -> dict[str, tuple[str, ...]]:
    """Read the words of each utterance from lines that are all `WORDS (ID)` or all `ID WORDS`.

    Words are split as a model's text is, and sentence tags are left out. `style` is "trn" for the
    first form and "ref" for the second. Without it, the lines must show which they are.

    >>> read_references(["<s> red sky </s> (one)", "at night (two)"])
    {'one': ('red', 'sky'), 'two': ('at', 'night')}
    """
    with open_text(source, encoding) as file:
        lines = [line for line in map(str.strip, file) if line and not line.startswith(";;")]
    matches = [match for line in lines if (match := _TRN_LINE.fullmatch(line))]
    if style is None:
        is_trn = sum(not _ENDS_IN_MARK.search(match[0]) for match in matches) >= len(lines) / 2
    else:
        is_trn = choose("style", style, {"ref": False, "trn": True})
    if is_trn and len(matches) < len(lines):
        odd = next(line for line in lines if not _TRN_LINE.fullmatch(line))
        raise InputError(
            f"{file.name}: {odd!r:.60} does not end with (ID); if each line starts with its id, "
            "give --reference-format ref"
        )
    if is_trn:
        if choice := next(filter(_ALTERNATIVES.search, lines), None):
            raise InputError(
                f"{file.name}: {choice!r:.60} has sclite's {{ A / B }}, which is not supported; "
                "keep one of the alternatives"
            )
        lines = [f"{one_word_id(match['id'])} {match['words']}" for match in matches]
    references: dict[str, tuple[str, ...]] = {}
    for utterance_id, *words in map(split_words, lines):
        if utterance_id in references:
            raise InputError(f"{file.name}: the utterance id {utterance_id!r} has two references")
        references[utterance_id] = without_tags(words)
    return references


class ErrorCounter:
    """Compares hypotheses with references. The labels of both become words by the same rules.

    A reference that gets no hypothesis counts as deleted, unless the set is `partial`.
    """

    def __init__(
        self, references: Mapping[str, Sequence[str]], rules: WordRules, *, partial: bool = False
    ) -> None:
        self._references = {key: _words_of(said) for key, said in references.items()}
        self._rules, self._partial = rules, partial
        self._admitted: set[str] = set()

    def admit(self, utterance_id: str) -> bool:
        """Note an utterance, which may come only once, and say whether it has a reference."""
        if (key := self._key(utterance_id)) in self._admitted:
            raise InputError(
                f"the utterance {utterance_id} comes twice, so the error rate would count it twice"
            )
        self._admitted.add(key)
        if key not in self._references:
            warn(f"{utterance_id} has no reference, so the error rate leaves it out")
        return key in self._references

    def reference(self, utterance_id: str) -> Sequence[str]:
        return self._references[self._key(utterance_id)]

    def comparable(self, *sentences: Iterable[str]) -> list[list[str]]:
        """The sentences' words, spelled alike where they are to count as the same.

        Case tells two words apart only if the model has both as they stand.
        """
        rules = self._rules
        plain = [rules.plain_words(split_words(" ".join(labels))) for labels in sentences]
        words = {word for sentence in plain for word in sentence}
        caseless = {folded(word) for word in words if self._is_caseless(word)}
        spellings = {w: folded(w) if folded(w) in caseless else _composed(w) for w in words}
        return [[spellings[word] for word in sentence] for sentence in plain]

    def compare(self, utterance_id: str, hypothesis: Iterable[str]) -> WordErrors:
        return word_errors(*self.comparable(self.reference(utterance_id), hypothesis))

    def count(self, utterance_id: str, hypotheses: Iterable[Iterable[str]]) -> np.ndarray:
        """Only the number of errors of each, which is much faster."""
        reference = self.reference(utterance_id)
        return np.array([Levenshtein.distance(*self.comparable(reference, h)) for h in hypotheses])

    def missing(self) -> list[WordErrors]:
        """In the end, the errors of the references that had no hypothesis."""
        if self._admitted.isdisjoint(self._references):
            raise InputError("no utterance id is found among the references")
        if self._partial or not (absent := self._absent()):
            return []
        warn(
            f"{len(absent)} of {len(self._references)} references, such as {absent[0]}, have no "
            "hypothesis, so their words count as deleted; --partial leaves them out"
        )
        return [self.compare(key, ()) for key in absent]

    def summary(self, errors: WordErrors) -> str:
        if not (absent := self._absent()):
            return str(errors)
        fate = "unused" if self._partial else "not decoded"
        return f"{errors} ({len(absent)} of {len(self._references)} references {fate})"

    def _absent(self) -> list[str]:
        return [key for key in self._references if key not in self._admitted]

    def _is_caseless(self, word: str) -> bool:
        if (fold_case := self._rules.options.fold_case) is not None:
            return fold_case
        rule = self._rules(word)
        return not rule.known or _composed(rule.spelling) != _composed(word)

    def _key(self, utterance_id: str) -> str:
        return utterance_id if utterance_id in self._references else one_word_id(utterance_id)


def _words_of(sentence: Sequence[str]) -> tuple[str, ...]:
    return without_tags(split_words(sentence) if isinstance(sentence, str) else sentence)


def _composed(word: str) -> str:
    return unicodedata.normalize("NFC", word)
