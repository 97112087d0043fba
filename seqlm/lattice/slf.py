"""HTK's Standard Lattice Format."""

import math
import re
from collections.abc import Iterator
from typing import TextIO

from seqlm.core.errors import InputError
from seqlm.lattice.graph import Lattice, Link
from seqlm.lattice.parsing import (
    ErrorHandler,
    LatticeParser,
    index,
    number,
    read_lattices,
    score,
    shown,
)
from seqlm.lattice.slf_fields import join_fields, quoted, split_fields
from seqlm.text.files import Source
from seqlm.text.sentences import END, START

_HEADER = re.compile(
    r"\s*(V|VERSION|U|UTTERANCE|N|NODES|L|LINKS|base|lmscale|wdpenalty|start|end)="
)
_BODY = re.compile(r"\s*[IJ]=")
_NOT_WORDS = frozenset(["", "<eps>", START, END])


def read_slf(
    source: Source, *, encoding: str | None = None, on_error: ErrorHandler | None = None
) -> Iterator[Lattice]:
    """Read the lattices of a path, of `-` (standard input), or of any iterable of lines.

    With `on_error`, a faulty lattice's error goes there, and reading continues with the next.
    """
    return read_lattices(source, _SLFParser, encoding, on_error)


def write_slf(lattice: Lattice, file: TextIO) -> None:
    """Write a lattice with its words on the links and its scores as natural logarithms."""
    lines = ["# Header (written by seqlm)", "VERSION=1.1"]
    if lattice.utterance_id is not None:
        lines.append(f"UTTERANCE={quoted(lattice.utterance_id)}")
    if weights := join_fields(lmscale=lattice.lm_scale, wdpenalty=lattice.wi_penalty):
        lines.append(weights)
    lines.append(f"start={lattice.initial_node}")
    if lattice.final_nodes != _dead_ends(len(lattice.times), lattice.links):
        lines += [f"end={node}" for node in sorted(lattice.final_nodes)]
    lines += [join_fields(N=len(lattice.times), L=len(lattice.links)), "# Nodes"]
    lines += [join_fields(I=node, t=time) for node, time in enumerate(lattice.times)]
    lines.append("# Links")
    for label, link in enumerate(lattice.links):
        word = "!NULL" if link.word is None else link.word
        word = quoted(word) if re.search(r"""[\s"\\]""", word) else word
        lines.append(
            join_fields(
                J=label, S=link.start, E=link.end, W=word, a=link.ac_logprob, l=link.lm_logprob
            )
        )
    file.write("\n".join(lines) + "\n")


class _SLFParser(LatticeParser):
    def __init__(self) -> None:
        super().__init__()
        self.in_body = False
        self.utterance_id: str | None = None
        self.weights: dict[str, float] = {}
        self.base = math.e
        self.counts: dict[str, int] = {}
        self.start: int | None = None
        self.ends: set[int] = set()
        self.nodes: dict[int, tuple[float | None, str | None]] = {}
        self.first_mentions: dict[int, int] = {}
        self.common_fields: set[str] | None = None

    def is_blank(self, line: str) -> bool:
        return line.lstrip()[:1] in ("", "#") or line.strip() == "."

    def ends_before(self, line: str) -> bool:
        if self.in_body:
            return bool(_HEADER.match(line))
        self.in_body = bool(_BODY.match(line))
        return False

    def add(self, line: str) -> None:
        fields = split_fields(line)
        if "J" in fields:
            self._add_link(fields)
        elif "I" in fields:
            self._add_node(fields)
        else:
            self._add_header(fields)

    def build(self) -> Lattice:
        if not self.nodes and not self.links:
            raise InputError("the lattice has no nodes or links; is the file cut off?")
        if self.counts.get("L", len(self.links)) != len(self.links):
            hint = "; is the file cut off?" if len(self.links) < self.counts["L"] else ""
            raise InputError(
                f"the header promises {self.counts['L']} links, "
                f"but there are {len(self.links)}{hint}"
            )
        self._check_nodes()
        labels = sorted({*self.nodes, *self.first_mentions})
        renumbered = {label: node for node, label in enumerate(labels)}
        links = [
            Link(renumbered[link.start], renumbered[link.end], self._word(at), *link[3:])
            for at, link in enumerate(self.links)
        ]
        finals = frozenset(renumbered[end] for end in self.ends) or _dead_ends(len(labels), links)
        if len(finals) > 1 and not self.ends and "L" not in self.counts:
            raise InputError(
                f"{len(finals)} nodes lead nowhere, and the header has neither end= nor L=; "
                "is the file cut off?"
            )
        penalty = self.weights.get("wdpenalty")
        return Lattice(
            links,
            [self.nodes.get(label, (None,))[0] for label in labels],
            _first_source(links) if self.start is None else renumbered[self.start],
            finals,
            self.utterance_id,
            self.weights.get("lmscale"),
            # HTK writes wdpenalty=0.00 for "none", which cannot be meant as a probability.
            self._natural(penalty) if penalty else penalty,
        )

    def _add_header(self, fields: dict[str, str]) -> None:
        for name, value in fields.items():
            if name == "U":
                self.utterance_id = value
            elif name in ("N", "L"):
                self.counts[name] = index(f"{name}=", value)
            elif name in ("lmscale", "wdpenalty"):
                self.weights[name] = number(f"{name}=", value)
            elif name == "base":
                self.base = number("base=", value)
                if self.base < 0 or self.base == 1:
                    raise InputError(f"base={value} is not a base of logarithms")
            elif name == "start":
                self.start = self._mention("start=", value)
            elif name == "end":
                self.ends.add(self._mention("end=", value))
            elif name == "S":
                raise InputError("sub-lattices are not supported")
            elif name == "dir" and value.startswith("b"):
                raise InputError("backward lattices are not supported")

    def _add_node(self, fields: dict[str, str]) -> None:
        label = index("I=", fields["I"])
        if label in self.nodes:
            raise InputError(f"node {label} is defined twice")
        if "L" in fields:
            raise InputError("sub-lattices are not supported")
        time = number("t=", fields["t"]) if "t" in fields else None
        self.nodes[label] = time, _real_word(fields.get("W", ""))

    def _add_link(self, fields: dict[str, str]) -> None:
        known = fields.keys() & set("SEWal")
        expected = {"S", "E"}
        if self.unterminated and len(self.links) > 1:
            expected |= self.common_fields or set()
        if lacking := expected - known:
            raise InputError(f"the link has no {min(lacking)}= field")
        self.common_fields = known & (self.common_fields or known)
        start, end = self._mention("S=", fields["S"]), self._mention("E=", fields["E"])
        acoustic, language = (
            self._natural(score(f"{name}=", fields[name])) if name in fields else None
            for name in "al"
        )
        self.add_link(Link(start, end, _real_word(fields.get("W", "")), acoustic, language))

    def _mention(self, name: str, value: str) -> int:
        label = index(name, value)
        self.first_mentions.setdefault(label, self.line)
        return label

    def _natural(self, value: float) -> float:
        if self.base:
            return value * math.log(self.base)
        if value < 0:
            raise InputError(f"base=0 means probabilities, but {value} is negative")
        return math.log(value) if value else -math.inf

    def _check_nodes(self) -> None:
        """Node lines are optional, but a file that has some must have all."""
        count = 0 if self.nodes else self.counts.get("N", math.inf)
        for label, line in self.first_mentions.items():
            if label not in self.nodes and label >= count:
                self.line = line
                raise InputError(f"node {label} is missing from the lattice")

    def _word(self, at: int) -> str | None:
        link = self.links[at]
        on_node = self.nodes.get(link.end, (None, None))[1]
        if link.word and on_node and link.word != on_node:
            self.line = self.link_lines[at]
            raise InputError(
                f"the link has the word {shown(link.word)}, but its end node has {shown(on_node)}"
            )
        return link.word or on_node


def _real_word(label: str) -> str | None:
    return None if label in _NOT_WORDS or label[0] in "!#" else label


def _dead_ends(node_count: int, links: list[Link]) -> frozenset[int]:
    return frozenset(range(node_count)).difference(link.start for link in links)


def _first_source(links: list[Link]) -> int:
    return min({link.start for link in links}.difference(link.end for link in links), default=0)
