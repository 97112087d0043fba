"""N-best lists, as SRILM and Kaldi write them."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

from seqlm.core.errors import InputError
from seqlm.lattice.kaldi import word_label, word_labels
from seqlm.lattice.parsing import index, number, parse_lines, score, shown
from seqlm.lattice.transcripts import Hypothesis, without_tags
from seqlm.text.files import Source

NBestLists = dict[str, dict[str, Hypothesis]]
"""For each utterance id, the hypotheses by their keys, such as `utterance-1`."""

_LOG_10 = math.log(10)
_BYTELOG = 1024 * math.log(1.0001)
_SUFFIXES = re.compile(r"(\.(score|nbest|txt|gz|bz2|xz))+$")
_PAUSE = "-pau-"


def read_srilm_nbest(source: Source, *, encoding: str | None = None) -> NBestLists:
    """Read one utterance's list, named after its file, or lines that each begin with their id."""
    parser = _SRILMParser()
    name = parse_lines(source, parser.add, encoding)
    if not parser.entries:
        raise InputError(f"{name}: there are no hypotheses here")
    lists: NBestLists = {}
    for utterance_id, hypothesis in parser.entries:
        utterance_id = utterance_id or _SUFFIXES.sub("", Path(name).name).replace(" ", "_")
        hypotheses = lists.setdefault(utterance_id, {})
        hypotheses[f"{utterance_id}-{len(hypotheses) + 1}"] = hypothesis
    return lists


def read_kaldi_nbest(
    words: Source,
    ac_costs: Source | None = None,
    lm_costs: Source | None = None,
    word_to_id: Mapping[str, int] | None = None,
    *,
    encoding: str | None = None,
) -> NBestLists:
    """Join the text tables of `nbest-to-linear` by key. With `word_to_id`, the words are ids."""
    labels = None if word_to_id is None else word_labels(word_to_id)
    tables = {
        kind: None if source is None else _read_costs(source, encoding)
        for kind, source in (("acoustic", ac_costs), ("LM", lm_costs))
    }
    lists: NBestLists = {}

    def add(fields: list[str]) -> None:
        key, *sentence = fields
        utterance_id, _, rank = key.rpartition("-")
        if not utterance_id or not rank.isdigit():
            raise InputError(f"expected a key such as UTTERANCE-1, but found {shown(key)}")
        if key in lists.setdefault(utterance_id, {}):
            raise InputError(f"the key {key} occurs twice")
        if labels is not None:
            sentence = [word for text in sentence if (word := word_label(labels, text))]
        for kind, table in tables.items():
            if table is not None and key not in table:
                raise InputError(f"{key} is missing from the {kind} costs")
        acoustic, language = (0.0 if table is None else table[key] for table in tables.values())
        lists[utterance_id][key] = _hypothesis(sentence, acoustic, language)

    name = parse_lines(words, add, encoding)
    keys = {key for hypotheses in lists.values() for key in hypotheses}
    for kind, table in tables.items():
        if extra := (table or {}).keys() - keys:
            raise InputError(f"{name}: {min(extra)} is missing, though the {kind} costs have it")
    return lists


def _read_costs(source: Source, encoding: str | None) -> dict[str, float]:
    logprobs: dict[str, float] = {}

    def add(fields: list[str]) -> None:
        if len(fields) != 2:
            raise InputError(f"expected a key and a cost, but found {shown(' '.join(fields))}")
        if fields[0] in logprobs:
            raise InputError(f"the key {fields[0]} occurs twice")
        logprobs[fields[0]] = score("a cost", fields[1], sign=-1.0)

    parse_lines(source, add, encoding)
    return logprobs


def _hypothesis(words: list[str], acoustic: float, language: float) -> Hypothesis:
    return Hypothesis(without_tags(words), acoustic, language, 0.0, language)


class _SRILMParser:
    """The first line decides the form of all."""

    def __init__(self) -> None:
        self.entries: list[tuple[str | None, Hypothesis]] = []
        self.form: str | None = None

    def add(self, fields: list[str]) -> None:
        if self.form is None:
            if fields[0] in ("NBestList1.0", "NBestList2.0"):
                self.form = fields[0]
                return
            self.form = "with ids" if _fit(fields[1:]) > _fit(fields) else "plain"
        utterance_id = fields.pop(0) if self.form == "with ids" else None
        if self.form == "NBestList1.0":
            words, acoustic, language = fields[1:], _composite(fields[0]), 0.0
        elif self.form == "NBestList2.0":
            words, acoustic, language = _timed(fields)
        else:
            words, acoustic, language = _plain(fields)
        words = [word for word in words if word != _PAUSE]
        self.entries.append((utterance_id, _hypothesis(words, acoustic, language)))


def _plain(fields: list[str]) -> tuple[list[str], float, float]:
    if len(fields) < 3:
        raise InputError("expected [ID] ACOUSTIC LM COUNT WORDS, but the line is too short")
    acoustic, language = score("the acoustic score", fields[0]), score("the LM score", fields[1])
    count, words = index("the word count", fields[2]), fields[3:]
    if count > len(words):  # SRILM may leave tags, pauses and noise uncounted
        raise InputError(f"the line promises {count} words, but has {len(words)}")
    return words, acoustic * _LOG_10, language * _LOG_10


def _fit(fields: list[str]) -> int:
    """How well the fields read as a plain line. An id may look like a score."""
    try:
        words = _plain(fields)[0]
    except InputError:
        return 0
    return 2 if int(fields[2]) in (len(words), len(without_tags(words))) else 1


def _composite(text: str) -> float:
    if not (text.startswith("(") and text.endswith(")")):
        raise InputError(f"expected a score in parentheses, but found {shown(text)}")
    return score("the score", text[1:-1]) * _BYTELOG


def _timed(fields: list[str]) -> tuple[list[str], float, float]:
    """Units of `WORD ( st: START et: END g: LM a: ACOUSTIC )`. Phones lie inside their word."""
    _composite(fields[0])
    words, acoustic, language, word_end = [], 0.0, 0.0, -math.inf
    for first in range(1, len(fields), 11):
        word, *unit = fields[first : first + 11]
        if unit[:1] + unit[1::2] != ["(", "st:", "et:", "g:", "a:", ")"]:
            raise InputError(f"expected ( st: et: g: a: ) with values after {shown(word)}")
        start, end, unit_lm, unit_acoustic = (number("a value", text) for text in unit[2::2])
        if start >= word_end:
            words.append(word)
            acoustic, language, word_end = acoustic + unit_acoustic, language + unit_lm, end
    return words, acoustic * _BYTELOG, language * _BYTELOG
