"""A vocabulary as a text file lists it."""

from collections.abc import Sequence
from typing import Any

from seqlm.core.checks import choose
from seqlm.text.files import Source, TextFile, open_text
from seqlm.text.vectors import vector_format

FORMATS = {
    "words": ("word",),
    "classes": ("word", "class"),
    "srilm-classes": ("class", "probability", "word"),
}


def read_word_list(
    source: Source, input_format: str, encoding: str | None
) -> tuple[list[str], list[int], list[float]]:
    """The words, their classes as numbered by first appearance, and their weights in those."""
    columns = choose("the vocabulary format", input_format, FORMATS)
    lines: dict[str, int] = {}
    class_ids: dict[Any, int] = {}
    classes, weights = [], []
    with open_text(source, encoding) as file:
        if file.source and (kind := vector_format(file.source.head)):
            raise file.error(
                f"this is a {kind} file of word vectors, not a list of words. Name it with "
                "vectors=FILE on the projection layer of the --architecture file"
            )
        for line in file:
            if not (fields := line.split()):
                continue
            if len(fields) != len(columns):
                raise file.error(_wrong_columns(columns, fields))
            entry = dict(zip(columns, fields, strict=True))
            word = entry["word"]
            if lines.setdefault(word, file.line_number) != file.line_number:
                raise file.error(f"{word!r} is already on line {lines[word]}")
            label: int | str = entry.get("class", word)
            if input_format == "classes":
                label = _class_label(entry["class"])
            classes.append(class_ids.setdefault(label, len(class_ids)))
            weights.append(_probability(file, entry.get("probability", "1")))
        if not lines:
            raise file.error("the vocabulary has no words")
    return list(lines), classes, weights


def _class_label(text: str) -> int | str:
    """Labels that are numbers compare as numbers, so 07 and 7 are one class."""
    try:
        return int(text)
    except ValueError:
        return text


def _probability(file: TextFile, text: str) -> float:
    try:
        if 0 <= float(text) < 1e100:
            return float(text)
    except ValueError:
        pass
    raise file.error(f"expected a probability, found {text!r:.40}")


def _wrong_columns(columns: Sequence[str], fields: Sequence[str]) -> str:
    fitting = [name for name, other in FORMATS.items() if len(other) == len(fields)]
    advice = f"; is --vocabulary-format {fitting[0]} meant?" if fitting else ""
    return f"expected {' '.join(columns).upper()}, found {' '.join(fields)!r:.60}{advice}"
