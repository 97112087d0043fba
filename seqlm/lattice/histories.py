"""The network's view of word histories. Each is computed once, however many paths share it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from seqlm.lattice.tokens import NO_HISTORY, Tokens
from seqlm.scoring.words import WordStepper

POOL_BYTES = 32 << 20  # histories that no token needs now are kept until this is full
_ROWS_AT_ONCE = 2048
_PAIRS_AT_ONCE = 1 << 14


@dataclass
class Query:
    """Asks for the score of each word after each token. A large one is answered in parts."""

    tokens: Tokens
    word_ids: list[int]
    answers: deque[np.ndarray] = field(default_factory=deque)


class Histories:
    """A pool of the stepper's rows, found by the digests of their histories."""

    def __init__(self, stepper: WordStepper) -> None:
        self._stepper = stepper
        start = stepper.start(1)
        self._pool = np.empty((POOL_BYTES // start.nbytes + 2, start.shape[1]), start.dtype)
        self._pool[0] = start[0]
        self._rows = {NO_HISTORY: 0}
        self._free = list(range(len(self._pool) - 1, 0, -1))

    def answer(self, queries: Sequence[Query], live: Iterable[Tokens]) -> None:
        """Answer many queries in one batch. What the `live` tokens need stays in the pool."""
        if queries:
            self._read([query.tokens for query in queries], live)
            self._score(queries)

    def answers(self, query: Query) -> Iterator[np.ndarray]:
        """Word by word. The query's tokens may have lost their last rows since it was answered."""
        while query.answers or query.word_ids:
            if not query.answers:
                self._score([query])
            yield query.answers.popleft()[: query.tokens.size]

    def _read(self, wanted: list[Tokens], live: Iterable[Tokens]) -> None:
        columns = zip(*((t.history, t.prefix, t.last_id) for t in wanted), strict=True)
        histories, prefixes, word_ids = map(np.concatenate, columns)
        new = {key: at for at, key in enumerate(histories.tolist()) if key not in self._rows}
        if len(new) > len(self._free):
            self._make_room(len(new), live)
        chosen, rows = list(new.values()), [self._free.pop() for _ in new]
        for first in range(0, len(new), _ROWS_AT_ONCE):
            batch = slice(first, first + _ROWS_AT_ONCE)
            before = self._pool[self._find(prefixes[chosen[batch]])]
            self._pool[rows[batch]] = self._stepper.advance(before, word_ids[chosen[batch]])
        self._rows.update(zip(new, rows, strict=True))

    def _score(self, queries: Sequence[Query]) -> None:
        rows, word_ids, owners = [], [], []
        for query in queries:
            count = max(_PAIRS_AT_ONCE // query.tokens.size, 1)
            some, query.word_ids = query.word_ids[:count], query.word_ids[count:]
            rows += [self._find(query.tokens.history)] * len(some)
            word_ids += some
            owners += [query] * len(some)
        sizes = np.array([query.tokens.size for query in owners])
        pairs = np.concatenate(rows), np.repeat(word_ids, sizes)
        logprobs = self._stepper.logprobs(self._pool, *pairs)
        for query, end in zip(owners, sizes.cumsum().tolist(), strict=True):
            query.answers.append(logprobs[end - query.tokens.size : end])

    def _find(self, histories: np.ndarray) -> np.ndarray:
        return np.array([self._rows[history] for history in histories.tolist()])

    def _make_room(self, count: int, live: Iterable[Tokens]) -> None:
        needed = {NO_HISTORY}
        for tokens in live:
            needed.update(tokens.history.tolist(), tokens.prefix.tolist())
        self._rows = {history: self._rows[history] for history in needed & self._rows.keys()}
        used = list(self._rows.values())
        size = 2 * len(used) + count
        if size > len(self._pool):
            old, self._pool = self._pool, np.empty((size, self._pool.shape[1]), self._pool.dtype)
            self._pool[: len(old)] = old
        self._free = np.setdiff1d(np.arange(len(self._pool)), used)[::-1].tolist()
