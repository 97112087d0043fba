"""Partial paths through a lattice, held as columns so that NumPy moves many at once.

No token holds its words. A 64-bit digest says which histories are equal, and a trace, shared with
all paths that begin alike, leads back through the links.
"""

from collections.abc import Container, Iterable, Sequence
from functools import cache
from hashlib import blake2b
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from seqlm.lattice.graph import Link
from seqlm.lattice.options import Scores, Weights
from seqlm.text.sentences import START

# The trace before the last link, that link's index, the path's network and lattice LM scores, and
# the model's score of the link's word, which an unknown word's penalty may have replaced.
Trace = tuple[Any, int, float, float, float]
ROOT: Trace = (None, -1, 0.0, 0.0, 0.0)
NO_HISTORY = 0
_MULTIPLIER, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(29)


class Tokens(NamedTuple):
    acoustic: np.ndarray
    lattice_lm: np.ndarray
    network_lm: np.ndarray
    total: np.ndarray
    length: np.ndarray
    history: np.ndarray  # the digest of all the words
    prefix: np.ndarray  # the digest of all but the last
    last_id: np.ndarray  # the last, as the network reads it
    recent: np.ndarray  # the digests of the last few, where recombination goes by those
    trace: np.ndarray

    @classmethod
    def initial(cls, start_id: int, recombination_order: int) -> "Tokens":
        return cls(
            acoustic=np.zeros(1),
            lattice_lm=np.zeros(1),
            network_lm=np.zeros(1),
            total=np.zeros(1),
            length=np.zeros(1, "int64"),
            history=np.array([digest(START)]),
            prefix=np.array([NO_HISTORY], "uint64"),
            last_id=np.array([start_id]),
            recent=np.zeros((1, recombination_order), "uint64"),
            trace=np.fromiter([ROOT], object),
        )

    @classmethod
    def joined(cls, groups: Sequence["Tokens"]) -> "Tokens":
        if len(groups) == 1:
            return groups[0]
        return cls._make(map(np.concatenate, zip(*groups, strict=True)))

    @property
    def size(self) -> int:
        return len(self.total)

    def take(self, rows: np.ndarray) -> "Tokens":
        return Tokens(*[column[rows] for column in self])

    def with_word(self, word: str, word_id: int, logprobs: Scores) -> "Tokens":
        code = digest(word)
        mixed = (self.history ^ code) * _MULTIPLIER
        recent = np.empty_like(self.recent)
        recent[:, :-1], recent[:, -1:] = self.recent[:, 1:], code
        return self._replace(
            network_lm=self.network_lm + logprobs,
            length=self.length + 1,
            history=mixed ^ (mixed >> _SHIFT),
            prefix=self.history,
            last_id=np.full(self.size, word_id),
            recent=recent,
        )

    def along(self, index: int, link: Link, weights: Weights, own: Iterable[float]) -> "Tokens":
        """Add the scores of a link whose word, if it has one, is added already."""
        acoustic = self.acoustic + (link.ac_logprob or 0.0)
        lattice_lm = self.lattice_lm + (link.lm_logprob or 0.0)
        traces = zip(self.trace, repeat(index), self.network_lm.tolist(), lattice_lm.tolist(), own)
        return self._replace(
            acoustic=acoustic,
            lattice_lm=lattice_lm,
            total=acoustic + weights.graph_logprob(self.network_lm, lattice_lm, self.length),
            trace=np.fromiter(traces, object, self.size),
        )

    def ranking(self, spared: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows from best to worst, and for each the best row that it recombines with.

        The `spared` best histories recombine only where all their words agree.
        """
        rows = np.argsort(-self.total, kind="stable")
        order = self.recent.shape[1]
        if not order or self.size <= spared:
            return rows, rows[_first_places(self.history[rows])]
        firsts = _first_places((self.recent @ _place_values(order))[rows])
        if spared:
            alike = _first_places(self.history[rows])
            ranks = np.cumsum(alike == np.arange(self.size))[alike]
            firsts = np.where(ranks <= spared, alike, firsts)
        return rows, rows[firsts]


def _first_places(keys: np.ndarray) -> np.ndarray:
    """For each key, the index of the first that equals it."""
    if len(set(keys.tolist())) == len(keys):
        return np.arange(len(keys))
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[groups]


def digest(word: str) -> np.uint64:
    data = word.encode("utf-8", "surrogatepass")
    return np.uint64(int.from_bytes(blake2b(data, digest_size=8).digest(), "little"))


def unseen_steps(trace: Trace, seen: Container[int] = (id(ROOT),)) -> list[Trace]:
    """The trace after each link of a path, in order, from past the last whose `id` is `seen`."""
    steps = []
    while id(trace) not in seen:
        steps.append(trace)
        trace = trace[0]
    return steps[::-1]


def flattened(ends: Iterable[Trace]) -> tuple[list[Trace], list[int]]:
    """A table of these traces and all before them, linked by row, and the row of each of `ends`.

    `pickle` would follow the nested ones by recursion, which a long path exhausts.
    """
    table, rows, found = [], {id(ROOT): 0}, []
    for end in ends:
        for trace in unseen_steps(end, rows):
            table.append((rows[id(trace[0])], *trace[1:]))
            rows[id(trace)] = len(table)
        found.append(rows[id(end)])
    return table, found


def nested(table: list[Trace], rows: list[int]) -> list[Trace]:
    """Undo `flattened`."""
    traces = [ROOT]
    for step in table:
        traces.append((traces[step[0]], *step[1:]))
    return [traces[row] for row in rows]


@cache
def _place_values(count: int) -> np.ndarray:
    return np.array([digest(str(place)) | np.uint64(1) for place in range(count)])
