"""The outputs of `seqlm score`, and the joining of subwords into the words that they count."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TextIO

import numpy as np

from seqlm.scoring.reader import Reader
from seqlm.scoring.totals import WORD_BOUNDARY, Evaluation, Totals
from seqlm.text.sentences import UNKNOWN

Span = tuple[list[str], int, int]
"""A word's parts, and the range of the tokens whose scores are its own."""
_SHOWN_HISTORY = 3
_FORMULA = re.compile(r"'*[-=+@\t\r\uff0d\uff1d\uff0b\uff20]")  # full-width signs count too
# A spreadsheet may also split at commas, semicolons and spaces, unless the cell is quoted.
_NEEDS_QUOTES = re.compile(r'["\t\r\n]|[,; ][-=+@]')


def _between_boundaries(tokens: Sequence[str]) -> Iterator[Span]:
    """A boundary belongs to the word before it. One that follows no word is not scored."""
    start = 1
    for end in (*(i for i in range(1, len(tokens)) if tokens[i] == WORD_BOUNDARY), len(tokens)):
        if parts := list(tokens[start:end]):
            yield [UNKNOWN] if UNKNOWN in parts else parts, start, end + 1
        start = end + 1


def _by_plus_signs(tokens: Sequence[str]) -> Iterator[Span]:
    """`cat+ +s` is one word."""
    later = range(2, len(tokens))
    starts = [i for i in later if not (tokens[i - 1].endswith("+") and tokens[i].startswith("+"))]
    for start, end in pairwise([1, *starts, len(tokens)]):
        yield list(tokens[start:end]), start, end


MARKINGS: dict[str, Callable[[Sequence[str]], Iterator[Span]]] = {
    "word-boundary": _between_boundaries,
    "prefix-affix": _by_plus_signs,
}


def merge_subwords(
    tokens: Sequence[str], logprobs: np.ndarray, marking: str
) -> tuple[list[str], np.ndarray]:
    """The words, with spaces between their parts, and the scores of all but the first."""
    spans, scores = list(MARKINGS[marking](tokens)), logprobs.tolist()
    words = [tokens[0], *(" ".join(parts) for parts, _, _ in spans)]
    return words, np.array([sum(scores[start - 1 : end - 1]) for _, start, end in spans])


@dataclass(frozen=True)
class Style:
    """`theanolm_totals` gives one perplexity, and calls it so even for a bidirectional model."""

    log_base: float | None = None
    subwords: str | None = None
    skip_impossible: bool = False
    theanolm_totals: bool = False


class Report:
    """Takes the sentences one at a time, and writes to `file`."""

    def __init__(self, file: TextIO, reader: Reader, style: Style) -> None:
        self.file, self.vocabulary, self.style = file, reader.lexicon.vocabulary, style
        self.scale = 1.0 if style.log_base is None else math.log(style.log_base)
        is_pseudo = not (reader.predictor.causal or style.theanolm_totals)
        self.measure = "pseudo-perplexity" if is_pseudo else "perplexity"

        def knows_parts(word: str) -> bool:
            return all(map(reader.knows, word.split(" ")))

        knows = knows_parts if style.subwords else reader.knows
        self.evaluation = Evaluation(knows, style.skip_impossible)
        self.sentences = self.words = self.tokens = self.line_number = 0

    def start(self) -> None:
        """Write what comes before the first sentence."""

    def add(self, tokens: Sequence[str], logprobs: np.ndarray, line_number: int) -> None:
        words, self.line_number = tokens, line_number
        if self.vocabulary.tokenizer.cuts_units:
            tokens = [token for word in words for token in self.vocabulary.spell(word)]
        if self.style.subwords:
            words, logprobs = merge_subwords(tokens, logprobs, self.style.subwords)
        self.sentences += 1
        self.words += len(words)
        self.tokens += len(tokens)
        self.evaluation.add(words, logprobs)
        self._write_sentence(words, logprobs)

    def add_marker(self) -> None:
        """Take a line that parts two documents."""

    def finish(self) -> None:
        """Write what follows the last sentence."""

    def _write_sentence(self, words: Sequence[str], logprobs: np.ndarray) -> None:
        pass


class UtteranceScores(Report):
    def add_marker(self) -> None:
        self.file.write("0.0\n")

    def _write_sentence(self, words: Sequence[str], logprobs: np.ndarray) -> None:
        self.file.write(f"{float(logprobs[~np.isnan(logprobs)].sum()) / self.scale}\n")


class Perplexity(Report):
    def finish(self) -> None:
        totals, log_base = self.evaluation.totals, self.style.log_base
        lines: dict[str, float] = {
            "Number of sentences": self.sentences,
            "Number of words": self.words,
            "Number of tokens": self.tokens,
            "Number of predicted probabilities": totals.predicted,
            "Number of excluded (OOV) words": totals.excluded,
            "Number of zero probabilities": totals.impossible,
        }
        if totals.predicted:
            lines["Cross entropy (base e)"] = totals.cross_entropy
            if log_base is not None:
                lines[f"Cross entropy (base {log_base:g})"] = totals.cross_entropy / self.scale
            name, known = self.measure.capitalize(), self.evaluation.known
            if known.predicted and not self.style.theanolm_totals:
                lines[f"{name} excluding unknown words"] = known.perplexity
            lines[name] = totals.perplexity
        self.file.writelines(f"{name}: {value}\n" for name, value in lines.items())


class WordScores(Perplexity):
    def _write_sentence(self, words: Sequence[str], logprobs: np.ndarray) -> None:
        write = self.file.write
        write(f"# Sentence {self.sentences}\n")
        for index, logprob in enumerate((logprobs / self.scale).tolist(), 1):
            history = " ".join(words[max(0, index - _SHOWN_HISTORY) : index])
            event = f"p({words[index]} | {'... ' if index > _SHOWN_HISTORY else ''}{history})"
            result = (
                f"{event} is not predicted" if math.isnan(logprob) else f"log({event}) = {logprob}"
            )
            write(f"{result}  [{' '.join(map(self._with_status, self._parts(words[index])))}]\n")
        totals = Totals(skip_impossible=self.style.skip_impossible).add(logprobs)
        perplexity = totals.perplexity if totals.predicted else math.nan
        write(f"Sentence {self.measure}: {perplexity}\n\n")

    def _parts(self, word: str) -> list[str]:
        return word.split(" ") if self.style.subwords else self.vocabulary.spell(word, first=True)

    def _with_status(self, token: str) -> str:
        word_id = self.vocabulary.word_to_id.find(token)
        if word_id is None:
            return f"{token}:OOV"
        return f"{token}:{'shortlist' if self.vocabulary.in_shortlist(word_id) else 'OOS'}"


class _Rows(Report):
    """A row for each word. Its surprisal is in bits, whatever the base of its log-probability."""

    COLUMNS = ("line", "position", "token", "logprob", "surprisal")

    def _rows(
        self, words: Sequence[str], logprobs: np.ndarray
    ) -> Iterator[tuple[int, int, str, float, float]]:
        for position, logprob in enumerate(logprobs.tolist(), 1):
            scores = logprob / self.scale, -logprob / math.log(2)
            yield self.line_number, position, words[position], *scores


class Table(_Rows):
    def start(self) -> None:
        print(*self.COLUMNS, sep="\t", file=self.file)

    def _write_sentence(self, words: Sequence[str], logprobs: np.ndarray) -> None:
        for line, position, token, logprob, surprisal in self._rows(words, logprobs):
            self.file.write(f"{line}\t{position}\t{_text_cell(token)}\t{logprob}\t{surprisal}\n")


def _text_cell(token: str) -> str:
    """An apostrophe keeps a spreadsheet from computing it."""
    token = f"'{token}" if _FORMULA.match(token) else token
    return '"{}"'.format(token.replace('"', '""')) if _NEEDS_QUOTES.search(token) else token


class JsonLines(_Rows):
    def _write_sentence(self, words: Sequence[str], logprobs: np.ndarray) -> None:
        for row in self._rows(words, logprobs):
            # JSON has no NaN and no infinity.
            plain = [None if isinstance(x, float) and not math.isfinite(x) else x for x in row]
            record = dict(zip(self.COLUMNS, plain, strict=True))
            self.file.write(json.dumps(record, ensure_ascii=False) + "\n")


REPORTS: dict[str, type[Report]] = {
    "perplexity": Perplexity,
    "utterance-scores": UtteranceScores,
    "word-scores": WordScores,
    "tsv": Table,
    "jsonl": JsonLines,
}
