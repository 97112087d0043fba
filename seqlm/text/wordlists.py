"""A vocabulary as a text file lists it."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from seqlm.core.checks import choose
from seqlm.core.errors import InputError
from seqlm.text.files import Source, TextFile, open_text
from seqlm.text.sentences import SPECIAL_WORDS, split_words
from seqlm.text.vectors import vector_format

FORMATS = {
    "words": ("word",),
    "counts": ("word", "count"),
    "classes": ("word", "class"),
    "srilm-classes": ("class", "probability", "word"),
}
_BROWN = re.compile(r"[01]+ \S+ \d+")  # the path to the word's cluster, the word, and its count
_COUNT = re.compile(r"[0-9]{1,18}")
_NUMBER = re.compile(r"[-+]?([\d.,]+(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


class WordList(NamedTuple):
    words: list[str]
    classes: list[int]  # numbered by first appearance
    weights: list[float]  # within the class
    counts: dict[str, int]  # empty unless the file has them


def read_word_list(source: Source, input_format: str, encoding: str | None) -> WordList:
    """The format "words" also takes a file that plainly has counts, and not classes."""
    columns = choose("the vocabulary format", input_format, FORMATS)
    lines: dict[str, int] = {}
    class_ids: dict[str, int] = {}
    classes, weights, counts = [], [], {}
    with open_text(source, encoding) as file:
        if file.source and (kind := vector_format(file.source.head)):
            raise file.error(
                f"this is a {kind} file of word vectors, not a list of words. Name it with "
                "vectors=FILE on the projection layer of the --architecture file"
            )
        for fields in filter(None, map(split_words, file)):
            if input_format == "classes" and _is_brown(fields):
                fields = fields[1::-1]
            elif input_format == "srilm-classes":
                fields = _srilm_expansion(file, fields)
            elif input_format == "words" and not lines and _has_count(fields):
                columns = FORMATS["counts"]
            if len(fields) != len(columns):
                raise file.error(_wrong_columns(columns, fields))
            entry = dict(zip(columns, fields, strict=True))
            word = entry["word"]
            if lines.setdefault(word, file.line_number) != file.line_number:
                raise file.error(f"{word!r} is already on line {lines[word]}")
            classes.append(class_ids.setdefault(entry.get("class", word), len(class_ids)))
            weights.append(_probability(file, entry.get("probability", "1")))
            if "count" in entry:
                counts[word] = _count(file, entry["count"])
        if not lines:
            raise file.error("the vocabulary has no words")
        if input_format == "words" and counts and not _are_counts(counts):
            raise InputError(
                f"{file.name}: each word has a number, which may be its class or its count; give "
                "--vocabulary-format classes or --vocabulary-format counts"
            )
    return WordList(list(lines), classes, weights, counts)


def _has_count(fields: Sequence[str]) -> bool:
    return len(fields) == 2 and _COUNT.fullmatch(fields[1]) is not None


def _are_counts(numbers: dict[str, int]) -> bool:
    """Counts are listed from the largest down, and skip some numbers. Classes do not do both."""
    listed = [number for word, number in numbers.items() if word not in SPECIAL_WORDS]
    falls = all(a >= b for a, b in pairwise(listed))
    are_bits = all(set(str(number)) <= set("01") for number in listed)  # a cluster's path
    return falls and not are_bits and listed[0] - listed[-1] >= len(set(listed))


def _count(file: TextFile, text: str) -> int:
    if not _COUNT.fullmatch(text):
        raise file.error(f"expected a count, found {text!r:.40}")
    return int(text)


def _is_brown(fields: Sequence[str]) -> bool:
    return _BROWN.fullmatch(" ".join(fields)) is not None


def _srilm_expansion(file: TextFile, fields: list[str]) -> list[str]:
    """SRILM lets the probability be left out, and a class expand to several words."""
    if len(fields) > 1 and not _NUMBER.fullmatch(fields[1]):
        if _is_brown(fields):
            raise file.error("this is Brown clustering's output: use --vocabulary-format classes")
        fields = [fields[0], "1", *fields[1:]]
    if len(fields) > 3:
        raise file.error(
            f"the class {fields[0]} expands to several words, {' '.join(fields[2:])!r:.60}, but a "
            "network predicts one at a time; join them, here and in the text, or delete the line"
        )
    return fields


def _probability(file: TextFile, text: str) -> float:
    try:
        if 0 <= float(text) < 1e100:
            return float(text)
    except ValueError:
        pass
    raise file.error(f"expected a probability, found {text!r:.40}")


def _wrong_columns(columns: Sequence[str], fields: Sequence[str]) -> str:
    fitting = [name for name, other in FORMATS.items() if len(other) == len(fields)]
    fitting = ["classes"] if _is_brown(fields) else [name for name in fitting if name != "counts"]
    advice = f"; is --vocabulary-format {fitting[0]} meant?" if fitting else ""
    return f"expected {' '.join(columns).upper()}, found {' '.join(fields)!r:.60}{advice}"
