"""The word lattice, whatever format it came from."""

import heapq
import math
from dataclasses import dataclass
from typing import NamedTuple

from seqlm.core.errors import InputError


class Link(NamedTuple):
    """A step from the node `start` to the node `end`.

    `word` is None on a null link. The acoustic and LM scores are natural logarithms, or None if
    the file has none. `transitions` holds Kaldi's transition ids, joined by underscores.
    """

    start: int
    end: int
    word: str | None = None
    ac_logprob: float | None = None
    lm_logprob: float | None = None
    transitions: str = ""


class CycleError(InputError):
    """The lattice has a cycle. `link` is the index of a link on it."""

    def __init__(self, link: int) -> None:
        super().__init__("the lattice has a cycle")
        self.link = link


@dataclass
class Lattice:
    """An acyclic graph of words, whose paths lead from `initial_node` to one of `final_nodes`.

    The nodes are the indices of `times`, which are in seconds, or None if unknown. `lm_scale` and
    `wi_penalty` are the recognizer's own weights, if the file gives them.

    >>> Lattice([Link(0, 1, "red"), Link(0, 1, "read")], [0.0, 0.4], 0, frozenset([1])).out_links()
    [[0, 1], []]
    """

    links: list[Link]
    times: list[float | None]
    initial_node: int
    final_nodes: frozenset[int]
    utterance_id: str | None = None
    lm_scale: float | None = None
    wi_penalty: float | None = None

    def out_links(self) -> list[list[int]]:
        """For each node, the indices of the links that leave it."""
        nodes = range(len(self.times))
        named = {self.initial_node, *self.final_nodes}.union(*(link[:2] for link in self.links))
        if missing := named.difference(nodes):
            raise InputError(f"node {min(missing)} is missing from a lattice of {len(nodes)} nodes")
        leaving: list[list[int]] = [[] for _ in nodes]
        for index, link in enumerate(self.links):
            leaving[link.start].append(index)
        return leaving

    def sorted_nodes(self) -> list[int]:
        """The nodes that can be reached, each after all that lead to it, and otherwise by time.

        Among equal times, the node that became ready last goes first. Beam pruning depends on that.
        """
        leaving = self.out_links()
        awaited = [0] * len(leaving)
        for link in self.links:
            awaited[link.end] += 1
        reached = {self.initial_node}
        ready = [(-math.inf, 0, node) for node, count in enumerate(awaited) if not count]
        order = []
        turn = 0
        while ready:
            node = heapq.heappop(ready)[2]
            if node in reached:
                order.append(node)
            for end in (self.links[index].end for index in leaving[node]):
                if node in reached:
                    reached.add(end)
                awaited[end] -= 1
                if not awaited[end]:
                    turn -= 1
                    time = self.times[end]
                    heapq.heappush(ready, (math.inf if time is None else time, turn, end))
        if any(awaited):
            raise CycleError(self._link_on_cycle(awaited))
        if self.final_nodes.isdisjoint(reached):
            raise InputError("no path leads from the initial node to a final node")
        return order

    def _link_on_cycle(self, awaited: list[int]) -> int:
        """Every node that still awaits a link has one from another such node: walk back on them."""
        back = {link.end: index for index, link in enumerate(self.links) if awaited[link.start]}
        node = next(iter(back))
        seen = set()
        while node not in seen:
            seen.add(node)
            node = self.links[back[node]].start
        cycle = [back[node]]
        while self.links[cycle[-1]].start != node:
            cycle.append(back[self.links[cycle[-1]].start])
        return max(cycle, key=lambda index: self.links[index].start)  # likely the one going back
