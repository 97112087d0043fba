"""N-best lists, as SRILM and Kaldi write them."""

import math
import re
from collections.abc import Container, Mapping

from seqlm.core.errors import InputError
from seqlm.lattice.files import id_of_file
from seqlm.lattice.kaldi.entries import word_label, word_labels
from seqlm.lattice.parsing import ErrorHandler, index, number, parse_lines, score, shown
from seqlm.lattice.transcripts import Hypothesis, without_tags
from seqlm.text.files import Source

NBestLists = dict[str, dict[str, Hypothesis]]
"""For each utterance id, the hypotheses by their keys, such as `utterance-1`."""

_LOG_10 = math.log(10)
_BYTELOG = 1024 * math.log(1.0001)
_PAUSE = "-pau-"
_HMM_STATE = re.compile(r"-\d$")


def read_srilm_nbest(
    *sources: Source, encoding: str | None = None, on_error: ErrorHandler | None = None
) -> NBestLists:
    """Read SRILM's n-best lists into a dict: for each utterance id, its hypotheses by their keys.

    A file holds one utterance's list, which is named after it, or lines that each begin with their
    id. The arguments are as in `read_slf`.

    >>> lists = read_srilm_nbest(["one -70 -3 1 hello", "one -75 -2 1 hollow"])
    >>> {key: hypothesis.words for key, hypothesis in lists["one"].items()}
    {'one-1': ('hello',), 'one-2': ('hollow',)}
    """
    lists: NBestLists = {}
    for source in sources:
        try:
            lists |= _read_srilm(source, encoding, lists)
        except (InputError, OSError) as error:
            if on_error is None:
                raise
            on_error(error)
    return lists


def _read_srilm(source: Source, encoding: str | None, earlier: Container[str]) -> NBestLists:
    parser = _SRILMParser()
    name = parse_lines(source, parser.add, encoding)
    if not parser.entries:
        raise InputError(f"{name}: there are no hypotheses here")
    lists: NBestLists = {}
    file_id = "_".join(id_of_file(name).split())
    for given_id, hypothesis in parser.entries:
        if (utterance_id := given_id or file_id) in earlier:
            raise InputError(f"{name}: an earlier file has the utterance {utterance_id} too")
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
    """Join the text tables of Kaldi's `nbest-to-linear`, into a dict like `read_srilm_nbest`'s.

    Args:
        words: Lines of `ID-RANK WORDS`.
        ac_costs, lm_costs: Lines of `ID-RANK COST`, in any order. Without one, the costs are 0.
        word_to_id: From `read_kaldi_vocabulary`, if the words are given as ids.
        encoding: That of the text, if it is not UTF-8 or UTF-16.
    """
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
            found = (word_label(labels, index("a word id", text)) for text in sentence)
            sentence = list(filter(None, found))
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
        if fields[0].startswith("##"):  # a comment
            return
        if self.form is None:
            if fields[0] in ("NBestList1.0", "NBestList2.0"):
                self.form = fields[0]
                return
            self.form = _form(fields)
        utterance_id = fields.pop(0) if self.form == "with ids" else None
        if self.form == "NBestList1.0":
            words, acoustic, language = fields[1:], _composite(fields[0]), 0.0
        elif self.form == "NBestList2.0":
            words, acoustic, language = _timed(fields)
        else:
            words, acoustic, language = _plain(fields)
        words = [word for word in words if word != _PAUSE]
        self.entries.append((utterance_id, _hypothesis(words, acoustic, language)))


def _form(fields: list[str]) -> str:
    if _fit(fields[1:]) > _fit(fields):
        return "with ids"
    return "NBestList1.0" if fields[0].startswith("(") else "plain"  # its header is optional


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
    """Units of `WORD ( st: START et: END g: LM a: ACOUSTIC )`. Phones lie inside their word.

    END is when the last frame starts, so a word's last phone may start there too.
    """
    _composite(fields[0])
    words, acoustic, language, word_end = [], 0.0, 0.0, -math.inf
    has_phones = False
    for first in range(1, len(fields), 11):
        word, *unit = fields[first : first + 11]
        if unit[:1] + unit[1::2] != ["(", "st:", "et:", "g:", "a:", ")"]:
            raise InputError(f"expected ( st: et: g: a: ) with values after {shown(word)}")
        start, end, unit_lm, unit_acoustic = (number("a value", text) for text in unit[2::2])
        if start < word_end or end <= word_end:
            has_phones = True
        elif not (has_phones and _HMM_STATE.search(word)):  # Decipher misplaces some states
            words.append(word)
            acoustic, language, word_end = acoustic + unit_acoustic, language + unit_lm, end
    return words, acoustic * _BYTELOG, language * _BYTELOG
