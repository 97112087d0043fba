"""The outputs of `seqlm score`. The first three are in TheanoLM's format."""

import csv
import json
import math
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np

from seqlm.scoring.subwords import merge_subwords
from seqlm.scoring.totals import Totals
from seqlm.text import Vocabulary

_SHOWN_HISTORY = 3


class Report:
    """Takes the sentences one at a time, and writes to `file`."""

    def __init__(
        self, file: TextIO, vocabulary: Vocabulary, log_base: float | None, subwords: str | None
    ) -> None:
        self.file, self.vocabulary = file, vocabulary
        self.log_base, self.subwords = log_base, subwords
        self.scale = 1.0 if log_base is None else math.log(log_base)
        self.totals = Totals()
        self.sentences = self.words = self.tokens = self.line_number = 0

    def start(self) -> None:
        """Write what comes before the first sentence."""

    def add(self, tokens: Sequence[str], logprobs: np.ndarray, line_number: int) -> None:
        words, self.line_number, tokenizer = tokens, line_number, self.vocabulary.tokenizer
        if tokenizer.cuts_units:
            tokens = [token for word in words for token in tokenizer.spell(word)]
        if self.subwords:
            words, logprobs = merge_subwords(tokens, logprobs, self.subwords)
        self.sentences += 1
        self.words += len(words)
        self.tokens += len(tokens)
        self.totals.add(logprobs)
        self._write_sentence(words, logprobs)

    def finish(self) -> None:
        """Write what follows the last sentence."""

    def _write_sentence(self, words: Sequence[str], logprobs: np.ndarray) -> None:
        pass


class UtteranceScores(Report):
    def _write_sentence(self, words: Sequence[str], logprobs: np.ndarray) -> None:
        self.file.write(f"{float(logprobs[~np.isnan(logprobs)].sum()) / self.scale}\n")


class Perplexity(Report):
    def finish(self) -> None:
        totals = self.totals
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
            if self.log_base is not None:
                lines[f"Cross entropy (base {self.log_base:g})"] = totals.cross_entropy / self.scale
            lines["Perplexity"] = totals.perplexity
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
        totals = Totals().add(logprobs)
        write(f"Sentence perplexity: {totals.perplexity if totals.predicted else math.nan}\n\n")

    def _parts(self, word: str) -> list[str]:
        tokenizer = self.vocabulary.tokenizer
        return word.split(" ") if self.subwords else tokenizer.spell(word, first=True)

    def _with_status(self, token: str) -> str:
        word_id = self.vocabulary.word_to_id.get(token)
        if word_id is None:
            return f"{token}:OOV"
        return f"{token}:{'shortlist' if self.vocabulary.in_shortlist(word_id) else 'OOS'}"


class _Rows(Report):
    """A row for each word. Its surprisal is in bits, whatever the base of its log-probability."""

    COLUMNS = ("line", "position", "token", "logprob", "surprisal")

    def _rows(self, words: Sequence[str], logprobs: np.ndarray) -> Iterator[tuple[object, ...]]:
        for position, logprob in enumerate(logprobs.tolist(), 1):
            scores = logprob / self.scale, -logprob / math.log(2)
            yield self.line_number, position, words[position], *scores


class Table(_Rows):
    def start(self) -> None:
        self._writer = csv.writer(self.file, "excel-tab", lineterminator="\n")
        self._writer.writerow(self.COLUMNS)

    def _write_sentence(self, words: Sequence[str], logprobs: np.ndarray) -> None:
        self._writer.writerows(self._rows(words, logprobs))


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
