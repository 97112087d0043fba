"""Kaldi's table of words."""

from collections.abc import Mapping

from seqlm.core.errors import InputError
from seqlm.lattice.parsing import index, parse_lines, shown
from seqlm.text.files import Source
from seqlm.text.sentences import END, START

Labels = Mapping[int, str | None]
_NOT_WORDS = frozenset(["<eps>", "#0", START, END])


def read_kaldi_vocabulary(source: Source, *, encoding: str | None = None) -> dict[str, int]:
    """Read Kaldi's `words.txt`, where a line has a word and its id.

    >>> read_kaldi_vocabulary(["<eps> 0", "hello 1"])
    {'<eps>': 0, 'hello': 1}
    """
    word_to_id: dict[str, int] = {}
    id_to_word: dict[int, str] = {}

    def add(fields: list[str]) -> None:
        if len(fields) != 2:
            raise InputError(f"expected a word and its id, but found {shown(' '.join(fields))}")
        word, word_id = fields[0], index("a word id", fields[1])
        if word_to_id.setdefault(word, word_id) != word_id:
            raise InputError(f"{shown(word)} already has the id {word_to_id[word]}")
        if id_to_word.setdefault(word_id, word) != word:
            raise InputError(f"the id {word_id} already belongs to {shown(id_to_word[word_id])}")

    name = parse_lines(source, add, encoding)
    if not word_to_id:
        raise InputError(f"{name}: the Kaldi vocabulary is empty")
    return word_to_id


def word_labels(word_to_id: Mapping[str, int]) -> Labels:
    """The word of each id, or None for the symbols that are not words."""
    labels = {key: None if word in _NOT_WORDS else word for word, key in word_to_id.items()}
    return {**labels, 0: None}


def word_label(labels: Labels, word_id: int) -> str | None:
    if word_id not in labels:
        raise InputError(f"the word id {word_id} is not in the Kaldi vocabulary")
    return labels[word_id]
