"""Decode lattices with a network, several side by side so that its batches are large."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from seqlm.core.checks import check_integer
from seqlm.lattice.decoding import Decoding
from seqlm.lattice.graph import Lattice
from seqlm.lattice.histories import Histories, Query
from seqlm.lattice.options import DecodingOptions
from seqlm.lattice.search import Search
from seqlm.lattice.survey import Survey
from seqlm.lattice.words import WordRules
from seqlm.network.opening import network_of
from seqlm.scoring.words import Model, prepared

if TYPE_CHECKING:
    from seqlm.network import Network

_ENOUGH_TOKENS = 1536  # a larger batch runs no faster
_ENOUGH_LINKS = 100_000  # large lattices fill their own batches


class LatticeDecoder:
    """Finds the best paths through lattices. Threads may share one.

    Args:
        network: What `seqlm.load` gives, with its n-gram model if it has one, or a `Network`. It
            may read subwords or characters, but must not be bidirectional.
        options: The weights and the pruning. By default the model replaces the lattice's LM.
    """

    def __init__(self, network: Model, options: DecodingOptions | None = None) -> None:
        self.options = options or DecodingOptions()
        self._model = prepared(network)
        WordRules(self._model, self.options).stepper.start(1)  # refuses a bidirectional model

    @property
    def network(self) -> "Network":
        """The model's graph."""
        return network_of(self._model)

    def decode(self, lattice: Lattice) -> Decoding:
        """Search one lattice. `decode_all` is faster for many."""
        (decoding,) = self.decode_all([lattice])
        return decoding

    def decode_all(self, lattices: Iterable[Lattice], *, ahead: int = 32) -> Iterator[Decoding]:
        """Decode in order, with at most `ahead` lattices taken before their results are given.

        In the end, the number of unknown words is logged.
        """
        check_integer("ahead", ahead)
        rules = WordRules(self._model, self.options)
        survey = Survey(rules)
        for decoding in search_all(rules, map(survey.add_lattice, lattices), ahead):
            decoding._search_again = self._search
            yield decoding
        survey.report()

    def _search(self, lattice: Lattice, options: DecodingOptions) -> Decoding:
        rules = WordRules(self._model, replace(options, keep_recombined=False))
        return next(search_all(rules, [lattice]))


def search_all(
    rules: WordRules, lattices: Iterable[Lattice], ahead: int = 32
) -> Iterator[Decoding]:
    histories = Histories(rules.stepper)
    unstarted = (_Job(Search(lattice, rules, histories)) for lattice in lattices)
    jobs: deque[_Job] = deque()
    failure = None
    while True:
        try:
            while _has_room(jobs, ahead) and (job := next(unstarted, None)):
                jobs.append(job)
        except Exception as error:  # the lattices before the fault still get their results
            failure = error
        if not jobs:
            break
        _step(jobs, histories)
        while jobs and (result := jobs[0].result):
            jobs.popleft()
            yield result
    if failure:
        raise failure


class _Job:
    """A search, with the queries that it waits on or, in the end, with its result."""

    def __init__(self, search: Search) -> None:
        self.search, self.steps = search, search.run()
        self.result: Decoding | None = None
        self.resume()

    def resume(self) -> None:
        try:
            self.queries = next(self.steps)
        except StopIteration as stop:
            self.queries, self.result = [], stop.value
        self.size = sum(query.tokens.size for query in self.queries)


def _has_room(jobs: deque[_Job], ahead: int) -> bool:
    return (
        len(jobs) < ahead
        and sum(job.size for job in jobs) < _ENOUGH_TOKENS
        and sum(len(job.search.links) for job in jobs) < _ENOUGH_LINKS
    )


def _step(jobs: deque[_Job], histories: Histories) -> None:
    """Serve the oldest jobs first, so that only one at a time can grow large."""
    served: list[_Job] = []
    queries: list[Query] = []
    size = 0
    for job in jobs:
        if job.result is None and size < _ENOUGH_TOKENS:
            served.append(job)
            queries += job.queries
            size += job.size
    histories.answer(queries, (tokens for job in jobs for tokens in job.search.live_tokens()))
    for job in served:
        job.resume()
