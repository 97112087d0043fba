"""Two ways to make a lattice of the paths that a search kept."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from seqlm.core.messages import warn
from seqlm.lattice.graph import Lattice, Link
from seqlm.lattice.options import Weights
from seqlm.lattice.tokens import ROOT, Trace, unseen_steps

_FINAL = -1  # stands for the final node until the others are counted
_MAX_VISITS = 1000  # in a search for a cycle


class Paths(NamedTuple):
    lattice: Lattice
    links: list[Link]  # the lattice's, and one for </s> after each final node
    final: list[Trace]
    recombined: list[tuple[Trace, Trace]]  # a token that was dropped, and the one that was kept


def token_graph(paths: Paths) -> tuple[list[int], list[tuple[int, int, Trace]]]:
    """A node for each token on a way to the end, numbered so that every step leads forward.

    The first list has the lattice's node that each token was at, for all but the last node. The
    second has the steps: from where, to where, and the trace after the step.
    """
    merged = defaultdict(list)
    for dropped, kept in paths.recombined:
        merged[id(kept)].append(dropped)
    origins = {id(ROOT): paths.lattice.initial_node}
    steps = []
    pending = [(trace, _FINAL) for trace in reversed(paths.final)]
    while pending:
        steps.append(step := pending.pop())
        trace, end = step
        if id(trace) in merged:
            pending += [(dropped, end) for dropped in merged[id(trace)]]
        if (start := id(trace[0])) not in origins:
            origins[start] = paths.links[trace[1]].start
            pending.append((trace[0], start))
    positions = _positions(paths.lattice)
    tokens = sorted(origins, key=lambda token: positions[origins[token]])
    nodes = {token: node for node, token in enumerate([*tokens, _FINAL])}
    numbered = [(nodes[id(trace[0])], nodes[end], trace) for trace, end in steps]
    return [origins[token] for token in tokens], numbered


def with_word_scores(paths: Paths, labels: list[str | None], weights: Weights) -> Lattice:
    """The graph of tokens, with its own interpolated score and its old label on each link.

    Fillers keep their labels, since Kaldi aligns those with the transition ids.
    """
    origins, steps = token_graph(paths)
    links = []
    for start, end, trace in sorted(steps, key=lambda step: step[:2]):
        link = paths.links[trace[1]]
        # A difference, since linear interpolation mixes whole paths.
        before, after = (float(weights.interpolate(*step[2:4])) for step in (trace[0], trace))
        lm_logprob = after - before if math.isfinite(after) else -math.inf
        word = None if end == len(origins) else labels[trace[1]]
        links.append(Link(start, end, word, link.ac_logprob or 0.0, lm_logprob, link.transitions))
    times = [paths.lattice.times[origin] for origin in origins]
    times.append(max((time for time in times if time is not None), default=None))
    links, times = _with_final_weights(links, times)
    header = paths.lattice.utterance_id, weights.lm_scale, float(weights.wi_penalty)
    return Lattice(links, times, 0, frozenset([len(times) - 1]), *header)


def _with_final_weights(
    links: list[Link], times: list[float | None]
) -> tuple[list[Link], list[float | None]]:
    """Add the score of `</s>` to the null link before it, which stays Kaldi's final weight."""
    last = len(times) - 1
    endings = {link.start: link for link in links if link.end == last}
    kept = {0, *(link.start for link in links if link.end != last)}
    kept |= {link.end for link in links if link.word is not None}
    gone = {node for node in endings.keys() - kept if times[node] == times[last]}
    numbers = {node: new for new, node in enumerate(sorted({*range(last + 1)} - gone))}
    joined = []
    for link in links:
        if link.end in gone:
            logprob = (link.lm_logprob or 0.0) + (endings[link.end].lm_logprob or 0.0)
            link = link._replace(end=last, lm_logprob=logprob)
        if link.start not in gone:
            joined.append(link._replace(start=numbers[link.start], end=numbers[link.end]))
    return joined, [times[node] for node in numbers]


def with_path_scores(paths: Paths) -> Lattice:
    """TheanoLM's lattice: a tree of the final paths, which the recombined paths then join."""
    tree = _Tree(paths)
    for trace in paths.final:
        tree.links.append(Link(tree.grow(tree.prefix(trace[0])), _FINAL, None, 0.0, trace[2]))
    for dropped, kept in reversed(paths.recombined):
        if dropped[1] < len(paths.lattice.links) and math.isfinite(dropped[2] - kept[2]):
            tree.join(tree.prefix(dropped), tree.prefix(kept), dropped[2] - kept[2])
    last_nulls = (link for trace in paths.final for link in tree.nulls_before(trace))
    if any(link.ac_logprob or link.lm_logprob for link in last_nulls):
        warn(
            "as in TheanoLM, the rescored lattice lacks the scores after the last word, such as "
            "Kaldi's final weights; --word-scores keeps them"
        )
    final = len(tree.positions)
    links = [link._replace(end=final) if link.end == _FINAL else link for link in tree.links]
    return Lattice(links, [None] * (final + 1), 0, frozenset([final]), paths.lattice.utterance_id)


@dataclass(eq=False, slots=True)
class _Prefix:
    """The word links that a path starts with. Paths that differ only in null links share one."""

    previous: "_Prefix | None"
    last: int  # the index of the last word's link
    spelling: int  # the same for the same words
    link: Link | None = None  # the last word's link in the tree, once it is there


_Words = tuple[_Prefix, Trace]  # with the trace after the last of them


class _Tree:
    def __init__(self, paths: Paths) -> None:
        self.originals = paths.links
        self.original_positions = _positions(paths.lattice)
        self.links: list[Link] = []
        self.branches: list[dict[int, Link]] = [{}]  # by the index of the original word link
        self._ends: dict[int, list[int]] = defaultdict(list)  # of all the links from each node
        self.positions = [0]  # where each node's original stands in the order of decoding
        self._words: dict[int, _Words] = {id(ROOT): (_Prefix(None, -1, -1), ROOT)}
        self._prefixes: dict[tuple[_Prefix, int], _Prefix] = {}
        self._spellings: dict[tuple[int, str], int] = {}
        # Marks the positions that some link leads back to, or back over.
        self._returns = bytearray(len(self.original_positions) + 1)

    def prefix(self, trace: Trace) -> _Words:
        """Each step is looked at once, however many paths share it."""
        for step in unseen_steps(trace, self._words):
            words = self._words[id(step[0])]
            if (word := self.originals[step[1]].word) is not None:
                before = words[0]
                spelling = self._spellings.setdefault((before.spelling, word), len(self._spellings))
                new = _Prefix(before, step[1], spelling)
                words = self._prefixes.setdefault((before, step[1]), new), step
            self._words[id(step)] = words
        return self._words[id(trace)]

    def nulls_before(self, trace: Trace) -> list[Link]:
        """The null links between the word before and the last step."""
        steps = unseen_steps(trace[0], (id(self._words[id(trace[0])][1]),))
        return [self.originals[step[1]] for step in steps]

    def grow(self, words: _Words) -> int:
        """The node after these words. What is missing of the way there is added."""
        node, missing = self._follow(words)
        for prefix, trace in missing:
            if prefix.last not in self.branches[node]:
                parts = [*self.nulls_before(trace), self.originals[prefix.last]]
                link = Link(
                    node,
                    len(self.positions),
                    parts[-1].word,
                    sum(part.ac_logprob or 0.0 for part in parts),
                    sum(part.lm_logprob or 0.0 for part in parts),
                    "_".join(part.transitions for part in parts if part.transitions),
                )
                self._add(prefix, link)
                self.branches.append({})
                self.positions.append(self.original_positions[parts[-1].end])
            prefix.link = self.branches[node][prefix.last]
            node = prefix.link.end
        return node

    def join(self, dropped: _Words, kept: _Words, difference: float) -> None:
        """Lead the last word of `dropped` to where `kept` ends, if that is in the tree."""
        link, (prefix, trace) = kept[0].link, dropped
        if link is None or prefix.spelling == kept[0].spelling:
            return
        before = self.prefix(trace[0])
        if not self._may_close_cycle(self._follow(before)[0], link.end):
            start = self.grow(before)
            low, high = self.positions[link.end], self.positions[start]
            self._returns[low:high] = b"\1" * (high - low)
            lm_logprob = (link.lm_logprob or 0.0) + difference
            self._add(prefix, link._replace(start=start, lm_logprob=lm_logprob))

    def _add(self, prefix: _Prefix, link: Link) -> None:
        self.links.append(link)
        self.branches[link.start][prefix.last] = prefix.link = link
        self._ends[link.start].append(link.end)

    def _follow(self, words: _Words) -> tuple[int, list[_Words]]:
        """The node where the tree leaves these words, and those that are left."""
        missing = []
        while words[0].link is None and words[1] is not ROOT:
            missing.append(words)
            words = self._words[id(words[1][0])]
        return words[0].link.end if words[0].link else 0, missing[::-1]

    def _may_close_cycle(self, start: int, end: int) -> bool:
        """Paths that met after null links can be joined at a point that one of them has passed."""
        horizon = self._returns.find(0, self.positions[start])  # nothing comes back from beyond
        seen, pending = {end}, [end]
        while pending and start not in seen and len(seen) < _MAX_VISITS:
            if self.positions[node := pending.pop()] <= horizon:
                pending += (ends := set(self._ends[node]) - seen)
                seen |= ends
        return start in seen or bool(pending)


def _positions(lattice: Lattice) -> dict[int, int]:
    return {node: position for position, node in enumerate(lattice.sorted_nodes())}
