"""Hypotheses as lines of text, and their word error rate."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass

from seqlm.core.checks import choose
from seqlm.core.errors import InputError
from seqlm.lattice.parsing import parse_lines
from seqlm.text.files import Source
from seqlm.text.sentences import END, START

_STYLES = {"ref": "{id} {words}", "trn": "{words} ({id})", "full": "{id} {scores} {count} {words}"}


@dataclass(frozen=True)
class Hypothesis:
    """A sentence, without its tags, and its scores as natural logarithms.

    `graph_logprob` is the interpolated and scaled LM score plus the insertion penalties.
    """

    words: tuple[str, ...]
    ac_logprob: float
    lat_lm_logprob: float
    nn_lm_logprob: float
    graph_logprob: float

    @property
    def total_logprob(self) -> float:
        return self.ac_logprob + self.graph_logprob

    def format(
        self,
        utterance_id: str,
        style: str = "ref",
        *,
        log_base: float | None = None,
        sentence_tags: bool = True,
    ) -> str:
        """The line that `seqlm decode --output STYLE` prints."""
        words = (START, *self.words, END) if sentence_tags else self.words
        unit = 1.0 if log_base is None else math.log(log_base)
        logprobs = self.ac_logprob, self.graph_logprob, self.total_logprob
        scores = " ".join(str(logprob / unit) for logprob in logprobs)
        template = choose("style", style, _STYLES)
        line = template.format(
            id=utterance_id, scores=scores, count=len(words), words=" ".join(words)
        )
        return line.strip(" ")


@dataclass(frozen=True)
class WordErrors:
    """The edits that turn references of `words` words into hypotheses. Counts add up with `+`."""

    words: int = 0
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0

    @property
    def errors(self) -> int:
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
    """Align two lists of words with the fewest edits and, among those, the fewest substitutions."""
    # One integer orders by both, since there are fewer than `edit` substitutions.
    edit = len(reference) + 1
    row = [edit * length for length in range(len(hypothesis) + 1)]
    for right in reference:
        above, row = row, [row[0] + edit]
        for word, diagonal, upper in zip(hypothesis, above, above[1:], strict=False):
            aligned = diagonal if word == right else diagonal + edit + 1
            row.append(min(aligned, upper + edit, row[-1] + edit))
    errors, substitutions = divmod(row[-1], edit)
    deletions = (errors - substitutions + len(reference) - len(hypothesis)) // 2
    return WordErrors(len(reference), substitutions, deletions, errors - substitutions - deletions)


def read_references(source: Source, *, encoding: str | None = None) -> dict[str, tuple[str, ...]]:
    """Read the words of each utterance from lines that are all `WORDS (ID)` or all `ID WORDS`."""
    lines: list[list[str]] = []
    name = parse_lines(source, lines.append, encoding)
    if all(fields[-1].startswith("(") and fields[-1].endswith(")") for fields in lines):
        lines = [[fields[-1][1:-1], *fields[:-1]] for fields in lines]
    references: dict[str, tuple[str, ...]] = {}
    for utterance_id, *words in lines:
        if utterance_id in references:
            raise InputError(f"{name}: the utterance id {utterance_id!r} has two references")
        references[utterance_id] = without_tags(words)
    return references


def without_tags(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(word for word in words if word not in (START, END))
