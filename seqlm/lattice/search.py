"""The search through one lattice: tokens move from node to node, and are pruned on the way."""

import math
from collections.abc import Generator, Iterable, Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np

from seqlm.core.errors import ArgumentError
from seqlm.core.messages import warn
from seqlm.lattice.decoding import Decoding
from seqlm.lattice.graph import Lattice, Link
from seqlm.lattice.histories import Histories, Query
from seqlm.lattice.options import DecodingOptions, Weights
from seqlm.lattice.tokens import Tokens, Trace
from seqlm.lattice.words import WordRules
from seqlm.text.sentences import END, START

_DEFAULT_ORDER = 4
_DEFAULT_LIVE_TOKENS = 100_000
_RECOMBINED_PER_LIVE_TOKEN = 10


class _Pruning(NamedTuple):
    """What the options come to."""

    limit: int | None  # of a node's tokens
    order: int  # of recombination, or 0 for all the words
    spared: int  # the best tokens of a node, which that order does not apply to
    max_live: float

    @classmethod
    def of(cls, options: DecodingOptions) -> "_Pruning":
        limit, order, spared = options.max_tokens_per_node, options.recombination_order, 0
        if options.prunes_by_default:
            limit = 2 * options.default_tokens
            if order is None:
                order, spared = _DEFAULT_ORDER, options.default_tokens
        max_live = options.max_live_tokens or (math.inf if limit else _DEFAULT_LIVE_TOKENS)
        return cls(limit, order or 0, spared, max_live)


class Search:
    """Tokens wait at a node until all that lead to it are done. Past the final nodes is a sink."""

    def __init__(self, lattice: Lattice, rules: WordRules, histories: Histories) -> None:
        options = rules.options
        self.lattice, self.options, self.histories = lattice, options, histories
        self.start_id = rules.stepper.id_of(START)
        self.name = f"the lattice {lattice.utterance_id or ''}".strip()
        self.weights = Weights.of(options, self.name, lattice.lm_scale, lattice.wi_penalty)
        self.pruning = _Pruning.of(options)
        self.order = lattice.sorted_nodes()
        self.sink = len(lattice.times)
        self.links, self.leaving = rules.plain_links(lattice.links), lattice.out_links()
        self.labels = [link.word and rules.written_label(link.word) for link in lattice.links]
        for node in sorted(lattice.final_nodes):
            self.leaving[node].insert(0, len(self.links))
            self.links.append(Link(node, self.sink, END))
        self.rules = {
            index: rules(link.word, link.lm_logprob)
            for index, link in enumerate(self.links)
            if link.word is not None
        }
        self.awaited = [0] * (self.sink + 1)
        for node in self.order:
            for index in self.leaving[node]:
                self.awaited[self.links[index].end] += 1

        self.waiting: dict[int, list[Tokens]] = {}
        self.counts = [0] * (self.sink + 1)
        self.arrivals = [0] * (self.sink + 1)
        self.live = 0
        self.max_live = self.pruning.max_live
        self.warned = False
        self.recombined: list[tuple[Trace, Trace]] = []
        self.beam = Beam(self.order, lattice.times)

    def run(self) -> Generator[list[Query], None, Decoding]:
        """Yield the queries that must be answered before the search can go on.

        Nodes take their turns in order, but all that are ready ask at once, for large batches.
        """
        order = self.pruning.order
        start = Tokens.initial(self.start_id, order if order < len(self.order) else 0)
        self._arrive(self.lattice.initial_node, start)
        ready = [self.lattice.initial_node]
        queries: dict[int, Query] = {}
        held: dict[int, list[tuple[Trace, Trace]]] = {}
        for node in self.order:
            if node not in queries:
                for other in ready:
                    held[other], queries[other] = self._prune(other), self._query(other)
                yield [queries[other] for other in ready if queries[other].word_ids]
                ready = []
            self._record(held.pop(node))  # in its turn: the order shapes rescored lattices
            if self.options.beam is not None:  # the best score may have risen since
                self._keep(node, np.arange(self.counts[node]))
            ready += self._expand(node, queries.pop(node))
        self._record(self._prune(self.sink))
        final = self.waiting[self.sink][0]
        recombined = self.recombined if self.options.keep_recombined else None
        crowded = self.options if max(self.arrivals) > self.options.default_tokens else None
        return Decoding(
            self.lattice, self.links, self.labels, self.weights, final, recombined, crowded
        )

    def live_tokens(self) -> Iterator[Tokens]:
        return (tokens for groups in self.waiting.values() for tokens in groups)

    def _query(self, node: int) -> Query:
        word_ids = [self.rules[index].id for index in self.leaving[node] if index in self.rules]
        return Query(self.waiting[node][0], word_ids)

    def _expand(self, node: int, query: Query) -> Iterator[int]:
        """Move the node's tokens along its links, and yield the nodes that this makes ready."""
        (query.tokens,) = self.waiting.pop(node)
        self.live -= query.tokens.size
        answers = self.histories.answers(query)
        for index in self.leaving[node]:
            link, moved = self.links[index], query.tokens
            own: Iterable[float] = repeat(0.0)
            if link.word is not None:
                rule, logprobs = self.rules[index], next(answers)
                moved = moved.with_word(link.word, rule.id, rule.score(logprobs))
                own = (logprobs + rule.log_share).tolist()
            moved = moved.along(index, link, self.weights, own)
            self._arrive(link.end, moved)
            self.awaited[link.end] -= 1
            if not self.awaited[link.end] and link.end != self.sink:
                yield link.end

    def _arrive(self, node: int, tokens: Tokens) -> None:
        self.waiting.setdefault(node, []).append(tokens)
        self.counts[node] += tokens.size
        self.arrivals[node] += tokens.size
        self.live += tokens.size
        if node != self.sink:
            if self.options.beam is not None:
                self.beam.note(node, tokens.total.max())
            if self.counts[node] > 2 * (self.pruning.limit or math.inf):
                self._record(self._prune(node))
        if self.live > self.max_live:
            self._shed()

    def _prune(self, node: int) -> list[tuple[Trace, Trace]]:
        """Sort, recombine and cut. Each token that was recombined is returned with its better."""
        tokens = Tokens.joined(self.waiting[node])
        self.waiting[node] = [tokens]
        rows, betters = tokens.ranking(self.pruning.spared)
        lost = rows != betters
        self._keep(node, rows[~lost])
        if not self.options.keep_recombined:
            return []
        return list(zip(tokens.trace[rows[lost]], tokens.trace[betters[lost]], strict=True))

    def _keep(self, node: int, rows: np.ndarray) -> None:
        """Keep as many of these rows, which go from best to worst, as the node's limits allow."""
        (tokens,) = self.waiting[node]
        if node != self.sink:
            beam, limit = self._limits(node)
            rows = rows[:limit]
            if beam is not None:
                inside = np.count_nonzero(tokens.total[rows] > self.beam.best(node) - beam)
                rows = rows[: max(inside, 1)]
        self.waiting[node] = [tokens.take(rows)]
        self.live += len(rows) - self.counts[node]
        self.counts[node] = len(rows)

    def _limits(self, node: int) -> tuple[float | None, int | None]:
        """The beam and the token limit, which tighten at a node that many tokens have reached."""
        options, arrivals = self.options, self.arrivals[node]
        beam, limit, relative = options.beam, self.pruning.limit, options.prune_relative
        if relative is not None and arrivals > relative:
            if beam is not None:
                beam = min(beam, max(beam * relative / arrivals, options.abs_min_beam))
            if limit is not None:
                least = max(int(options.abs_min_max_tokens), 1)
                limit = min(limit, max(limit * relative // arrivals, least))
        return beam, limit

    def _shed(self) -> None:
        """Bring the live tokens down to half of their limit, at the cost of the fullest nodes."""
        for node in self.waiting:
            self._record(self._prune(node))
        if self.options.exact and self.live <= self.max_live:
            return
        counts = np.sort([self.counts[node] for node in self.waiting])
        shares = (self.max_live // 2 - (counts.cumsum() - counts)) // np.arange(len(counts), 0, -1)
        allowed = max(int(shares.max()), 1)
        for node in self.waiting:
            if self.counts[node] > allowed:
                self._exceed(f"{self.max_live} tokens alive", "the worst were pruned")
                self._keep(node, np.arange(allowed))
        self.max_live = max(self.max_live, 2 * self.live)  # each node keeps a token, however many

    def _record(self, pairs: list[tuple[Trace, Trace]]) -> None:
        limit = _RECOMBINED_PER_LIVE_TOKEN * self.max_live
        if len(self.recombined) + len(pairs) <= limit:
            self.recombined += pairs
        else:
            self._exceed(f"{limit} tokens recombined", "a rescored lattice lacks some paths")

    def _exceed(self, limit: str, effect: str) -> None:
        problem = f"{self.name} has more than {limit}"
        if self.options.exact:
            raise ArgumentError(f"{problem}; leave out --exact, or raise --max-live-tokens")
        if not self.warned:
            self.warned = True
            warn(f"{problem}, so {effect}; set --max-tokens-per-node, or raise --max-live-tokens")


class Beam:
    """The best score that any token has had at a node's time or later."""

    def __init__(self, order: list[int], times: list[float | None]) -> None:
        self.positions = {node: position for position, node in enumerate(order)}
        self.times = times
        stamps = [-math.inf if times[node] is None else times[node] for node in order]
        self.latest = np.maximum.accumulate(np.array(stamps))
        self.scores = np.full(len(order), -np.inf)
        self.end = 0

    def note(self, node: int, score: float) -> None:
        position = self.positions[node]
        self.scores[position] = max(self.scores[position], score)
        self.end = max(self.end, position + 1)

    def best(self, node: int) -> float:
        time = self.times[node]
        first = self.positions[node] if time is None else int(self.latest.searchsorted(time))
        return float(self.scores[first : self.end].max())
