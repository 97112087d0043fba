"""Kaldi's lattices as text."""

from collections.abc import Mapping
from typing import TextIO

from seqlm.core.errors import InputError
from seqlm.lattice.graph import Lattice, Link
from seqlm.lattice.kaldi.entries import FINAL, Labels, assemble, is_dead_end, word_label
from seqlm.lattice.parsing import LatticeParser, columns, index, score, shown


def write_kaldi(lattice: Lattice, file: TextIO, word_to_id: Mapping[str, int]) -> None:
    """Write a compact lattice to an open text file, as one entry of a Kaldi archive.

    `word_to_id` is from `read_kaldi_vocabulary`. The utterance id must have no spaces.
    """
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


class TextParser(LatticeParser):
    may_be_absent = True

    def __init__(self, labels: Labels) -> None:
        super().__init__()
        self.labels = labels
        self.key: str | None = None
        self.initial = FINAL
        self.dead_ends: set[int] = set()
        self.closed = False
        self.weight_parts = 0

    def is_blank(self, line: str) -> bool:
        return not line.strip()

    def ends_before(self, line: str) -> bool:
        self.closed = self.started and self.is_blank(line)
        return self.closed

    def add(self, line: str) -> None:
        fields = columns(line)
        if self.key is None:
            if len(fields) != 1:
                raise InputError(
                    f"expected an utterance id alone on the line, but found {shown(line.strip())} "
                    "(the name of a list of lattices must end in .scp)"
                )
            self.key = fields[0]
            return
        if len(fields) > 5:
            raise InputError(f"expected at most 5 columns, but found {len(fields)}")
        weighted = len(fields) in (2, 5) or (len(fields) == 4 and "," in fields[3])
        lm_logprob, ac_logprob, transitions = (
            self._weight(fields.pop()) if weighted else (0.0, 0.0, "")
        )
        start, end, word = index("a state", fields[0]), FINAL, None
        if len(fields) > 1:
            end = index("a state", fields[1])
            word = word_label(self.labels, index("a word id", fields[-1]))
        if len(fields) == 4 and index("a transition id", fields[2]):
            transitions = fields[2]
        if self.initial == FINAL:
            self.initial = start
        link = Link(start, end, word, ac_logprob, lm_logprob, transitions)
        if is_dead_end(link):
            self.dead_ends.add(start)
        else:
            self.add_link(link)

    def build(self) -> Lattice:
        hint = "" if self.closed else "; is the file cut off?"
        lattice = assemble(str(self.key), self.initial, self.links, hint)
        listed = {FINAL, *self.dead_ends, *(link.start for link in self.links)}
        if not self.closed and (missing := {link.end for link in self.links} - listed):
            raise InputError(f"state {min(missing)} of {self.key} is missing{hint}")
        return lattice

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
