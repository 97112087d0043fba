"""What Kaldi's text and binary forms share: the table of words, and the way to a `Lattice`."""

import math
from collections.abc import Mapping

from seqlm.core.errors import InputError
from seqlm.lattice.graph import Lattice, Link
from seqlm.lattice.parsing import index, parse_lines, shown
from seqlm.text.files import Source
from seqlm.text.sentences import END, START

Labels = Mapping[int, str | None]
FINAL = -1  # a final weight is a link to this, until the states are counted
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


def is_dead_end(link: Link) -> bool:
    """An infinite final weight is how Kaldi says that a state is not final."""
    return link.end == FINAL and -math.inf in (link.ac_logprob, link.lm_logprob)


def assemble(key: str, initial: int, links: list[Link], hint: str = "") -> Lattice:
    if not links:
        raise InputError(f"the lattice of {key} is empty{hint}")
    states = {initial}.union(*(link[:2] for link in links))
    if FINAL not in states:
        raise InputError(f"the lattice of {key} has no final state{hint}")
    nodes = {state: node for node, state in enumerate([*sorted(states - {FINAL}), FINAL])}
    links = [Link(nodes[link.start], nodes[link.end], *link[2:]) for link in links]
    return Lattice(links, [None] * len(nodes), nodes[initial], frozenset([nodes[FINAL]]), key)
