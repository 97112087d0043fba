"""TheanoLM's lattices, which are linked objects, as views of seqlm's."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TextIO

from seqlm import lattice
from seqlm.core.checks import choose
from seqlm.core.differences import THEANOLM_DEFAULTS
from seqlm.core.errors import ArgumentError
from seqlm.lattice import read_kaldi_vocabulary
from seqlm.lattice.files import listed_paths, share_of_job
from seqlm.lattice.slf import SLFParser
from seqlm.lattice.slf_fields import by_name
from seqlm.lattice.slf_fields import split_line as _split_slf_line

__all__ = ["KaldiLattice", "Lattice", "LatticeBatch", "SLFLattice", "read_kaldi_vocabulary"]
__all__ += ["_split_slf_field", "_split_slf_line"]

_DIALECT = THEANOLM_DEFAULTS["decode"]["slf_dialect"]


@dataclass(eq=False)
class Node:
    id: int
    time: float | None = None
    final: bool = False
    best_logprob: float | None = None
    in_links: list["Link"] = field(default_factory=list, repr=False)
    out_links: list["Link"] = field(default_factory=list, repr=False)


@dataclass(eq=False)
class Link:
    start_node: Node
    end_node: Node
    word: str | None = None
    ac_logprob: float | None = None
    lm_logprob: float | None = None
    transitions: str = ""


class Lattice:
    """Nodes and links that a script may change: every operation reads them anew."""

    Node, Link = Node, Link

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.links: list[Link] = []
        self.initial_node: Any = None
        self.utterance_id: str | None = None
        self.lm_scale: float | None = None
        self.wi_penalty: float | None = None

    def sorted_nodes(self) -> list[Any]:
        graph = replace(self.to_seqlm(), final_nodes=frozenset([self.initial_node.id]))
        return [self.nodes[index] for index in graph.sorted_nodes()]  # even if none is final yet

    def write_slf(self, output_file: TextIO) -> None:
        lattice.write_slf(self.to_seqlm(), output_file)

    def write_kaldi(self, output_file: TextIO, word_to_id: Mapping[str, int]) -> None:
        """As in TheanoLM, the first line is the id, even one that Kaldi would not take."""
        lattice.write_kaldi(
            replace(self.to_seqlm(), utterance_id="-"), text := io.StringIO(), word_to_id
        )
        output_file.write(f"{self.utterance_id}{text.getvalue().removeprefix('-')}")

    def to_seqlm(self) -> lattice.Lattice:
        links = [
            lattice.Link(
                k.start_node.id, k.end_node.id, k.word, k.ac_logprob, k.lm_logprob, k.transitions
            )
            for k in self.links
        ]
        times = [node.time for node in self.nodes]
        final = frozenset(node.id for node in self.nodes if node.final)
        header = self.utterance_id, self.lm_scale, self.wi_penalty
        return lattice.Lattice(links, times, self.initial_node.id, final, *header)

    def _fill(self, source: lattice.Lattice) -> Any:
        self.nodes = [Node(i, time, i in source.final_nodes) for i, time in enumerate(source.times)]
        for start, end, *labels in source.links:
            self._add_link(self.nodes[start], self.nodes[end], *labels)
        self.initial_node, self.utterance_id = self.nodes[source.initial_node], source.utterance_id
        self.lm_scale, self.wi_penalty = source.lm_scale, source.wi_penalty
        return self

    def _add_link(self, start_node: Any, end_node: Any, *labels: Any) -> Any:
        link = Link(start_node, end_node, *labels)
        for links in (self.links, start_node.out_links, end_node.in_links):
            links.append(link)
        return link


class SLFLattice(Lattice):
    def __init__(self, lattice_file: Any) -> None:
        super().__init__()
        self._parser = SLFParser(_DIALECT)
        if lattice_file is not None:
            self._fill(next(lattice.read_slf(lattice_file, dialect=_DIALECT)))

    # The steps of TheanoLM's reader, for code that builds a lattice line by line.

    def _read_slf_header(self, fields: Sequence[str]) -> None:
        (parser := self._parser).add_fields(by_name(fields))
        self.utterance_id = parser.utterance_id
        self.lm_scale, self.wi_penalty = map(parser.weights.get, ("lmscale", "wdpenalty"))
        self._num_nodes, self._num_links = map(parser.counts.get, "NL")
        self._initial_node_id, self._final_node_ids = parser.start, sorted(parser.ends)
        self._log_scale = math.log(parser.base) if parser.base else None

    def _read_slf_node(self, node_id: int, fields: Sequence[str]) -> None:
        self._parser.add_fields(by_name([f"I={node_id}", *fields]))
        self.nodes[node_id].time, word, _ = self._parser.nodes[node_id]
        if word is not None:
            vars(self.nodes[node_id])["word"] = word

    def _read_slf_link(self, link_id: int, fields: Sequence[str]) -> None:
        self._parser.add_fields(by_name([f"J={link_id}", *fields]))
        start, end, *labels = self._parser.links[-1]
        self._add_link(self.nodes[start], self.nodes[end], *labels)

    def _move_words_to_links(self) -> None:
        for node in self.nodes:
            word = vars(node).pop("word", None)
            for link in node.in_links:
                link.word = link.word or word


def _split_slf_field(field: str) -> tuple[str, str]:
    (value,) = by_name([field]).values()
    return field.partition("=")[0], value


class KaldiLattice(Lattice):
    def __init__(self, lattice_lines: Sequence[str] | None, id_to_word: Any) -> None:
        super().__init__()
        if lattice_lines is not None:
            pairs = id_to_word.items() if isinstance(id_to_word, Mapping) else enumerate(id_to_word)
            word_to_id = {word: number for number, word in pairs if word is not None}
            key, *lines = lattice_lines
            self._fill(next(lattice.read_kaldi(["_".join(key.split()), *lines], word_to_id)))
            self.utterance_id = key.strip()


class LatticeBatch:
    """The lattices in one job's share of some files, or else in standard input."""

    def __init__(
        self,
        lattices: Sequence[str],
        lattice_list_file: Any,
        lattice_format: str,
        kaldi_vocabulary: Any = None,
        num_jobs: int = 1,
        job_id: int = 0,
    ) -> None:
        self._is_kaldi = choose("the lattice format", lattice_format, {"slf": False, "kaldi": True})
        if kaldi_vocabulary is not None:
            self.kaldi_word_to_id = read_kaldi_vocabulary(kaldi_vocabulary)
            words = {number: word for word, number in self.kaldi_word_to_id.items()}
            self.kaldi_id_to_word = [words.get(number) for number in range(max(words) + 1)]
        elif self._is_kaldi:
            raise ArgumentError("Kaldi lattices need a kaldi_vocabulary")
        self._paths = share_of_job(listed_paths(lattices, lattice_list_file), job_id, num_jobs)

    def __iter__(self) -> Iterator[Lattice]:
        for path in self._paths:
            if self._is_kaldi:
                found = lattice.read_kaldi(path, self.kaldi_word_to_id)
                yield from (KaldiLattice(None, None)._fill(each) for each in found)
            else:
                found = lattice.read_slf(path, dialect=_DIALECT)
                yield from (SLFLattice(None)._fill(each) for each in found)
