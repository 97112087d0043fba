"""A vocabulary as a text file lists it."""

import re
from collections.abc import Sequence

from seqlm.core.checks import choose
from seqlm.text.files import Source, TextFile, open_text
from seqlm.text.sentences import split_words
from seqlm.text.vectors import vector_format

FORMATS = {
    "words": ("word",),
    "classes": ("word", "class"),
    "srilm-classes": ("class", "probability", "word"),
}
_BROWN = re.compile(r"[01]+ \S+ \d+")  # the path to the word's cluster, the word, and its count
_NUMBER = re.compile(r"[-+]?([\d.,]+(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


def read_word_list(
    source: Source, input_format: str, encoding: str | None
) -> tuple[list[str], list[int], list[float]]:
    """The words, their classes as numbered by first appearance, and their weights in those."""
    columns = choose("the vocabulary format", input_format, FORMATS)
    lines: dict[str, int] = {}
    class_ids: dict[str, int] = {}
    classes, weights = [], []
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
            if len(fields) != len(columns):
                raise file.error(_wrong_columns(columns, fields))
            entry = dict(zip(columns, fields, strict=True))
            word = entry["word"]
            if lines.setdefault(word, file.line_number) != file.line_number:
                raise file.error(f"{word!r} is already on line {lines[word]}")
            classes.append(class_ids.setdefault(entry.get("class", word), len(class_ids)))
            weights.append(_probability(file, entry.get("probability", "1")))
        if not lines:
            raise file.error("the vocabulary has no words")
    return list(lines), classes, weights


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
    fitting = ["classes"] if _is_brown(fields) else fitting
    advice = f"; is --vocabulary-format {fitting[0]} meant?" if fitting else ""
    return f"expected {' '.join(columns).upper()}, found {' '.join(fields)!r:.60}{advice}"
