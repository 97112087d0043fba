"""Kaldi's text archives of lattices, and its table of words."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TextIO

from seqlm.core.errors import InputError
from seqlm.lattice.graph import Lattice, Link
from seqlm.lattice.parsing import (
    ErrorHandler,
    LatticeParser,
    columns,
    index,
    parse_lines,
    read_lattices,
    score,
    shown,
)
from seqlm.text.files import Source
from seqlm.text.sentences import END, START

_NOT_WORDS = frozenset(["<eps>", "#0", START, END])
_FINAL = -1  # stands for the added final node until the states are counted


def read_kaldi_vocabulary(source: Source, *, encoding: str | None = None) -> dict[str, int]:
    """Read `words.txt`, where a line has a word and its id."""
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


def read_kaldi(
    source: Source,
    word_to_id: Mapping[str, int],
    *,
    encoding: str | None = None,
    on_error: ErrorHandler | None = None,
) -> Iterator[Lattice]:
    """Read compact or non-compact lattices. `source` and `on_error` are as in `read_slf`.

    A final state's weight becomes a null link to one added final node.
    """
    return read_lattices(source, partial(_KaldiParser, word_labels(word_to_id)), encoding, on_error)


def word_labels(word_to_id: Mapping[str, int]) -> dict[int, str | None]:
    """The word of each id, or None for the symbols that are not words."""
    labels = {key: None if word in _NOT_WORDS else word for word, key in word_to_id.items()}
    return {**labels, 0: None}


def word_label(labels: Mapping[int, str | None], text: str) -> str | None:
    word_id = index("a word id", text)
    if word_id not in labels:
        raise InputError(f"the word id {word_id} is not in the Kaldi vocabulary")
    return labels[word_id]


def write_kaldi(lattice: Lattice, file: TextIO, word_to_id: Mapping[str, int]) -> None:
    """Write one entry of an archive, as a compact lattice."""
    key = lattice.utterance_id
    if not key or columns(key) != [key]:
        raise InputError(f"Kaldi needs an utterance id without spaces, not {key!r}")
    leaving = lattice.out_links()
    sinks = {node for node in lattice.final_nodes if not leaving[node]}
    final_states = {*lattice.final_nodes - sinks, *sinks & {lattice.initial_node}}
    lines: list[list[str]] = [[] for _ in leaving]
    for node, indices in enumerate(leaving):
        may_end = node not in lattice.final_nodes  # a state has one final weight at most
        for link in (lattice.links[at] for at in indices):
            costs = (0.0 - (logprob or 0.0) for logprob in (link.lm_logprob, link.ac_logprob))
            weight = ",".join([*map(str, costs), link.transitions]).replace("inf", "Infinity")
            if may_end and link.word is None and link.end in sinks:
                may_end = False
                lines[node].append(f"{node} {weight}")
                continue
            if link.word is not None and link.word not in word_to_id:
                raise InputError(f"the word {shown(link.word)} is not in the Kaldi vocabulary")
            word_id = 0 if link.word is None else word_to_id[link.word]
            lines[node].append(f"{node} {link.end} {word_id} {weight}")
            if link.end in sinks:
                final_states.add(link.end)
    for node in final_states:
        lines[node].append(str(node))
    lines.insert(0, lines.pop(lattice.initial_node))  # the first line names the initial state
    file.write("\n".join([key, *(line for state in lines for line in state)]) + "\n\n")


class _KaldiParser(LatticeParser):
    may_be_absent = True
    not_text_advice = "; a binary archive needs `lattice-copy ark:- ark,t:-` first"

    def __init__(self, labels: Mapping[int, str | None]) -> None:
        super().__init__()
        self.labels = labels
        self.key: str | None = None
        self.closed = False
        self.weight_parts = 0

    def is_blank(self, line: str) -> bool:
        return not line.strip()

    def ends_before(self, line: str) -> bool:
        self.closed = self.line_count > 0 and self.is_blank(line)
        return self.closed

    def add(self, line: str) -> None:
        fields = columns(line)
        if self.key is None:
            if len(fields) != 1:
                raise InputError(
                    f"expected an utterance id alone on the line, but found {shown(line.strip())}"
                )
            self.key = fields[0]
            return
        if len(fields) > 5:
            raise InputError(f"expected at most 5 columns, but found {len(fields)}")
        weighted = len(fields) in (2, 5) or (len(fields) == 4 and "," in fields[3])
        lm_logprob, ac_logprob, transitions = (
            self._weight(fields.pop()) if weighted else (0.0, 0.0, "")
        )
        start, end, word = index("a state", fields[0]), _FINAL, None
        if len(fields) > 1:
            end, word = index("a state", fields[1]), word_label(self.labels, fields[-1])
        if len(fields) == 4 and index("a transition id", fields[2]):
            transitions = fields[2]
        self.add_link(Link(start, end, word, ac_logprob, lm_logprob, transitions))

    def build(self) -> Lattice:
        hint = "" if self.closed else "; is the file cut off?"
        if not self.links:
            raise InputError(f"the lattice of {self.key} is empty{hint}")
        starts, ends = {link.start for link in self.links}, {link.end for link in self.links}
        if _FINAL not in ends:
            raise InputError(f"the lattice of {self.key} has no final state{hint}")
        if not self.closed and (missing := ends - starts - {_FINAL}):
            raise InputError(f"state {min(missing)} of {self.key} is missing{hint}")
        states = [*sorted((starts | ends) - {_FINAL}), _FINAL]
        nodes = {state: node for node, state in enumerate(states)}
        links = [Link(nodes[link.start], nodes[link.end], *link[2:]) for link in self.links]
        final = frozenset([nodes[_FINAL]])
        return Lattice(links, [None] * len(nodes), links[0].start, final, self.key)

    def _weight(self, text: str) -> tuple[float, float, str]:
        parts = text.split(",")
        if self.unterminated and len(parts) < max(self.weight_parts, 2):
            raise InputError(f"the weight {shown(text)} is incomplete")
        if len(parts) > 3 or not all(id_.isdigit() for id_ in _transition_ids(parts)):
            raise InputError(
                f"expected a weight, GRAPH,ACOUSTIC[,TRANSITIONS], but found {shown(text)}"
            )
        self.weight_parts = len(parts)
        graph, acoustic, transitions = [*parts, "", ""][:3]
        return _logprob(graph), _logprob(acoustic), transitions


def _transition_ids(parts: list[str]) -> list[str]:
    return parts[2].split("_") if len(parts) == 3 and parts[2] else []


def _logprob(cost: str) -> float:
    return score("a cost", cost or "0", sign=-1.0)
