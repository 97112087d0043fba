"""Two ways to make a lattice of the paths that a search kept."""

import math
from collections import defaultdict
from typing import NamedTuple

from seqlm.lattice.graph import Lattice, Link
from seqlm.lattice.options import Weights
from seqlm.lattice.tokens import ROOT, Trace, steps_of

_FINAL = -1  # stands for the final node until the others are counted


class Paths(NamedTuple):
    lattice: Lattice
    links: list[Link]  # the lattice's, and one for </s> after each final node
    final: list[Trace]
    recombined: list[tuple[Trace, Trace]]  # a token that was dropped, and the one that was kept


def with_word_scores(paths: Paths, weights: Weights) -> Lattice:
    """A node for each token on a way to the end, and on each link its own interpolated score."""
    merged = defaultdict(list)
    for dropped, kept in paths.recombined:
        merged[id(kept)].append(dropped)
    origins = {id(ROOT): paths.lattice.initial_node}
    steps = []
    pending = [(trace, _FINAL) for trace in reversed(paths.final)]
    while pending:
        trace, end = pending.pop()
        pending += [(dropped, end) for dropped in merged.get(id(trace), ())]
        previous, link = trace[0], paths.links[trace[1]]
        if id(previous) not in origins:
            origins[id(previous)] = link.start
            pending.append((previous, id(previous)))
        # A difference, since linear interpolation mixes whole paths.
        before, after = (float(weights.interpolate(*step[2:])) for step in (previous, trace))
        lm_logprob = after - before if math.isfinite(after) else -math.inf
        word = None if end == _FINAL else link.word
        ac_logprob = link.ac_logprob or 0.0
        steps.append(Link(id(previous), end, word, ac_logprob, lm_logprob, link.transitions))

    positions = _positions(paths.lattice)
    tokens = sorted(origins, key=lambda token: positions[origins[token]])
    nodes = {token: node for node, token in enumerate([*tokens, _FINAL])}
    links = [Link(nodes[step.start], nodes[step.end], *step[2:]) for step in steps]
    times = [paths.lattice.times[origins[token]] for token in tokens]
    return Lattice(
        sorted(links, key=lambda link: link[:2]),
        [*times, max((time for time in times if time is not None), default=None)],
        0,
        frozenset([nodes[_FINAL]]),
        paths.lattice.utterance_id,
        weights.lm_scale,
        float(weights.wi_penalty),
    )


def with_path_scores(paths: Paths) -> Lattice:
    """TheanoLM's lattice: a tree of the final paths, which the recombined paths then join."""
    tree = _Tree(paths)
    for trace in paths.final:
        tree.links.append(Link(tree.grow(tree.words(trace[0])), _FINAL, None, 0.0, trace[2]))
    for dropped, kept in reversed(paths.recombined):
        if dropped[1] < len(paths.lattice.links) and math.isfinite(dropped[2] - kept[2]):
            tree.join(tree.words(dropped), tree.words(kept), dropped[2] - kept[2])
    final = len(tree.positions)
    links = [link._replace(end=final) if link.end == _FINAL else link for link in tree.links]
    return Lattice(links, [None] * (final + 1), 0, frozenset([final]), paths.lattice.utterance_id)


class _Tree:
    """A word is given as the indices of its link and of the null links before it."""

    def __init__(self, paths: Paths) -> None:
        self.originals = paths.links
        self.original_positions = _positions(paths.lattice)
        self.links: list[Link] = []
        self.branches: list[dict[int, Link]] = [{}]  # by the index of the original word link
        self.positions = [0]  # where each node's original stands in the order of decoding
        self.lowest_return = math.inf  # the lowest position that a link leads back to

    def words(self, trace: Trace) -> list[list[int]]:
        words: list[list[int]] = [[]]
        for step in steps_of(trace):
            words[-1].append(step[1])
            if self.originals[step[1]].word is not None:
                words.append([])
        return words[:-1]

    def grow(self, words: list[list[int]]) -> int:
        """The node after these words. What is missing of the way there is added."""
        node = 0
        for word in words:
            if word[-1] not in self.branches[node]:
                parts = [self.originals[index] for index in word]
                link = Link(
                    node,
                    len(self.positions),
                    parts[-1].word,
                    sum(part.ac_logprob or 0.0 for part in parts),
                    sum(part.lm_logprob or 0.0 for part in parts),
                    "_".join(part.transitions for part in parts if part.transitions),
                )
                self._add(word, link)
                self.branches.append({})
                self.positions.append(self.original_positions[parts[-1].end])
            node = self.branches[node][word[-1]].end
        return node

    def join(self, dropped: list[list[int]], kept: list[list[int]], difference: float) -> None:
        """Lead the last word of `dropped` to where `kept` ends, if that is in the tree."""
        link = self._last_link(kept)
        if link is None or self._spelling(dropped) == self._spelling(kept):
            return
        if not self._closes_cycle(dropped[:-1], link.end):
            start = self.grow(dropped[:-1])
            if self.positions[start] >= self.positions[link.end]:
                self.lowest_return = min(self.lowest_return, self.positions[link.end])
            lm_logprob = (link.lm_logprob or 0.0) + difference
            self._add(dropped[-1], link._replace(start=start, lm_logprob=lm_logprob))

    def _add(self, word: list[int], link: Link) -> None:
        self.links.append(link)
        self.branches[link.start][word[-1]] = link

    def _spelling(self, words: list[list[int]]) -> list[str | None]:
        return [self.originals[word[-1]].word for word in words]

    def _last_link(self, words: list[list[int]]) -> Link | None:
        links = self._follow(words)[1]
        return links[-1] if links and len(links) == len(words) else None

    def _follow(self, words: list[list[int]]) -> tuple[int, list[Link]]:
        """Go as far along these words as the tree does."""
        node, links = 0, []
        for word in words:
            if word[-1] not in self.branches[node]:
                break
            links.append(self.branches[node][word[-1]])
            node = links[-1].end
        return node, links

    def _closes_cycle(self, words: list[list[int]], end: int) -> bool:
        """Paths that met after null links can be joined at a point that one of them has passed."""
        start = self._follow(words)[0]
        if self.positions[start] < min(self.lowest_return, self.positions[end]):
            return False
        seen, pending = {end}, [end]
        while pending and start not in seen:
            ends = {link.end for link in self.branches[pending.pop()].values()} - seen
            seen |= ends
            pending += ends
        return start in seen


def _positions(lattice: Lattice) -> dict[int, int]:
    return {node: position for position, node in enumerate(lattice.sorted_nodes())}
