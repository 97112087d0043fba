"""HTK's Standard Lattice Format."""

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import TextIO

from seqlm.core.checks import choose
from seqlm.core.errors import InputError
from seqlm.lattice.graph import Lattice, Link
from seqlm.lattice.parsing import (
    ErrorHandler,
    LatticeParser,
    index,
    number,
    parse_lattices,
    read_results,
    score,
    shown,
)
from seqlm.lattice.slf_fields import by_name, join_fields, quoted, split_line
from seqlm.text.files import Source
from seqlm.text.sentences import END, START

SLF_DIALECTS = ("htk", "theanolm")

# The scores that no new LM replaces, with the header field that scales each, and its default.
# Those after the acoustic and the pronunciation's are SRILM's.
_SCALED = {
    "a": ("acscale", 1.0),
    "r": ("prscale", 1.0),
    "ds": ("duscale", 0.0),
    **{f"x{digit}": (f"x{digit}scale", 0.0) for digit in range(1, 10)},
}
_WEIGHTS = ("lmscale", "wdpenalty", "tscale", *(name for name, _ in _SCALED.values()))
_HEADER = re.compile(
    r"\s*(V|VERSION|U|UTTERANCE|N|NODES|L|LINKS|base|start|end|lmname|vocab|hmms"
    rf"|{'|'.join(_WEIGHTS)})="
)
_BODY = re.compile(r"\s*[IJ]=")
_NULL_LABEL = re.compile(
    rf"|<eps>|{START}|{END}|#\d+|!(?i:null|enter|exit|sent_start|sent_end)", re.ASCII
)
_NEEDS_QUOTES = re.compile(r"""[\s\0-\37"\\]|^'""")
_Node = tuple[float | None, str | None, float | None]  # time, word and acoustic score
_NO_NODE: _Node = (None, None, None)


def read_slf(
    source: Source,
    *,
    encoding: str | None = None,
    on_error: ErrorHandler | None = None,
    dialect: str = "htk",
) -> Iterator[Lattice]:
    """Read the lattices of an HTK (SLF) file, one by one.

    Args:
        source: A path, `-` for standard input, an open file, or a list of lines.
        encoding: That of the text, if it is not UTF-8 or UTF-16.
        on_error: Is given a faulty lattice's error, and reading goes on. By default it is raised.
        dialect: "theanolm" reads only the scores `a=` and `l=`, unscaled, and drops the word of
            the initial node and all labels that begin with `!` or `#`.

    >>> (lattice,) = read_slf(["UTTERANCE=one", "J=0 S=0 E=1 W=hello a=-7.5"])
    >>> lattice.utterance_id, lattice.links[0].word
    ('one', 'hello')
    """
    choose("dialect", dialect, dict.fromkeys(SLF_DIALECTS))
    parse = partial(parse_lattices, new_parser=partial(SLFParser, dialect))
    return read_results(source, parse, encoding, on_error)


def write_slf(lattice: Lattice, file: TextIO) -> None:
    """Write a lattice to an open text file, with words on links and scores in base e."""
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
        word = quoted(word) if _NEEDS_QUOTES.search(word) else word
        lines.append(
            join_fields(
                J=label, S=link.start, E=link.end, W=word, a=link.ac_logprob, l=link.lm_logprob
            )
        )
    file.write("\n".join(lines) + "\n")


class SLFParser(LatticeParser):
    def __init__(self, dialect: str) -> None:
        super().__init__()
        self.is_htk = dialect == "htk"
        self.in_body = False
        self.utterance_id: str | None = None
        self.weights: dict[str, float] = {}
        self.base = math.e
        self.counts: dict[str, int] = {}
        self.start: int | None = None
        self.ends: set[int] = set()
        self.nodes: dict[int, _Node] = {}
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
        self.add_fields(by_name(split_line(line)))

    def add_fields(self, fields: dict[str, str]) -> None:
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
            Link(
                renumbered[link.start], renumbered[link.end], *self._with_node(at), link.lm_logprob
            )
            for at, link in enumerate(self.links)
        ]
        finals = frozenset(renumbered[end] for end in self.ends) or _dead_ends(len(labels), links)
        if len(finals) > 1 and not self.ends and "L" not in self.counts:
            raise InputError(
                f"{len(finals)} nodes lead nowhere, and the header has neither end= nor L=; "
                "is the file cut off?"
            )
        initial = _first_source(links) if self.start is None else renumbered[self.start]
        times = [self.nodes.get(label, _NO_NODE)[0] for label in labels]
        time, word, acoustic = self.nodes.get(labels[initial], _NO_NODE)
        if word and self.is_htk:  # a word belongs to the links that end at its node: add one
            links.append(Link(len(times), initial, word, acoustic))
            initial = len(times)
            times.append(None if time is None else min(time, 0.0))
        penalty = self.weights.get("wdpenalty")
        return Lattice(
            links,
            times,
            initial,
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
            elif name in _WEIGHTS:
                self.weights[name] = number(f"{name}=", value)
                if name in ("acscale", "prscale") and self.weights[name] < 0:
                    raise InputError(f"{name}= must be at least 0, not {value}")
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
        time = number("t=", fields["t"]) * self.weights.get("tscale", 1) if "t" in fields else None
        self.nodes[label] = time, self._word(fields), self._acoustic(fields)

    def _add_link(self, fields: dict[str, str]) -> None:
        known = fields.keys() & set("SEWal")
        expected = {"S", "E"}
        if self.unterminated and len(self.links) > 1:
            expected |= self.common_fields or set()
        if lacking := expected - known:
            raise InputError(f"the link has no {min(lacking)}= field")
        self.common_fields = known & (self.common_fields or known)
        start, end = self._mention("S=", fields["S"]), self._mention("E=", fields["E"])
        name = "n" if self.is_htk and "l" not in fields else "l"  # an n-gram model's, in HTK
        language = self._natural(score(f"{name}=", fields[name])) if name in fields else None
        word = self._word(fields)
        self.add_link(Link(start, end, word, self._acoustic(fields), language))

    def _word(self, fields: dict[str, str]) -> str | None:
        label = fields.get("W", "")
        is_null = _NULL_LABEL.fullmatch(label) or (not self.is_htk and label[0] in "!#")
        return None if is_null else label

    def _acoustic(self, fields: dict[str, str]) -> float | None:
        total = None
        for name in sorted(fields.keys() & (_SCALED.keys() if self.is_htk else {"a"})):
            value = self._natural(score(f"{name}=", fields[name]))
            scale = self.weights.get(*_SCALED[name]) if self.is_htk else 1.0
            total = (total or 0.0) + (scale and scale * value)
        return total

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

    def _with_node(self, at: int) -> tuple[str | None, float | None]:
        """A link's word and acoustic score, either of which may be on the node where it ends."""
        link = self.links[at]
        _, on_node, acoustic = self.nodes.get(link.end, _NO_NODE)
        if link.word and on_node and link.word != on_node:
            self.line = self.link_lines[at]
            raise InputError(
                f"the link has the word {shown(link.word)}, but its end node has {shown(on_node)}"
            )
        return link.word or on_node, acoustic if link.ac_logprob is None else link.ac_logprob


def _dead_ends(node_count: int, links: list[Link]) -> frozenset[int]:
    return frozenset(range(node_count)).difference(link.start for link in links)


def _first_source(links: list[Link]) -> int:
    return min({link.start for link in links}.difference(link.end for link in links), default=0)
