"""The network's view of word histories. Each is computed once, however many paths share it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqlm.lattice.graph import Link
from seqlm.lattice.options import DecodingOptions
from seqlm.lattice.tokens import NO_HISTORY, Tokens

if TYPE_CHECKING:
    from seqlm.network import Stepper
    from seqlm.text import Vocabulary

POOL_BYTES = 32 << 20  # histories that no token needs now are kept until this is full
BATCH_ROWS = 2048
_PAIRS_AT_ONCE = 1 << 13


class WordRule(NamedTuple):
    """How a word is scored: as `fixed` if that is given, or else by the network, plus `offset`."""

    id: int
    offset: float
    fixed: float | None


class WordRules:
    """The unknown-word options, applied to a vocabulary."""

    def __init__(self, vocabulary: "Vocabulary", options: DecodingOptions) -> None:
        self.vocabulary, self.options = vocabulary, options
        shared = options.use_shortlist and vocabulary.has_unigram_probs()
        self.shares = vocabulary.get_oos_logprobs() if shared else None

    def __call__(self, word: str, lattice_logprob: float | None) -> WordRule:
        word_id = self.vocabulary.word_to_id.get(word)
        if word_id is not None and self.shares is not None:
            return WordRule(word_id, float(self.shares[word_id]), None)
        if word_id is not None and self.vocabulary.in_shortlist(word_id):
            return WordRule(word_id, 0.0, None)
        fixed = lattice_logprob if self.options.unk_from_lattice else self.options.unk_penalty
        return WordRule(self.vocabulary.unk_id, 0.0, fixed)


class Histories:
    """A pool of the stepper's rows, found by the digests of their histories."""

    def __init__(
        self, stepper: "Stepper", vocabulary: "Vocabulary", options: DecodingOptions
    ) -> None:
        self.start_id = vocabulary.sos_id
        self._stepper, self._rule = stepper, WordRules(vocabulary, options)
        start = stepper.start(1)
        self._pool = np.empty((POOL_BYTES // start.nbytes + 2, start.shape[1]), start.dtype)
        self._pool[0] = start[0]
        self._rows = {NO_HISTORY: 0}
        self._free = list(range(len(self._pool) - 1, 0, -1))

    def read(self, wanted: Sequence[Tokens], live: Iterable[Tokens]) -> None:
        """Compute the histories of `wanted`. Those that `live` tokens need stay in the pool."""
        new = {
            history: step
            for tokens in wanted
            for history, *step in zip(
                tokens.history.tolist(),
                tokens.prefix.tolist(),
                tokens.last_id.tolist(),
                strict=True,
            )
            if history not in self._rows
        }
        if len(new) > len(self._free):
            self._make_room(len(new), live)
        prefixes = [self._rows[prefix] for prefix, _ in new.values()]
        word_ids = np.array([word_id for _, word_id in new.values()], "int64")
        rows = [self._free.pop() for _ in new]
        for first in range(0, len(new), BATCH_ROWS):
            batch = slice(first, first + BATCH_ROWS)
            before = self._pool[prefixes[batch]]
            self._pool[rows[batch]] = self._stepper.advance(before, word_ids[batch])
        self._rows.update(zip(new, rows, strict=True))

    def word_scores(
        self, tokens: Tokens, links: Sequence[Link]
    ) -> Iterator[tuple[int, np.ndarray | float]]:
        """For each link with a word, that word's id and its score after each token's history."""
        rules = [self._rule(link.word, link.lm_logprob) for link in links if link.word]
        rows = np.array([self._rows[history] for history in tokens.history.tolist()])
        count = max(_PAIRS_AT_ONCE // len(rows), 1)
        for first in range(0, len(rules), count):
            batch = rules[first : first + count]
            word_ids = np.array([rule.id for rule in batch]).repeat(len(rows))
            scores = self._stepper.logprobs(self._pool, np.tile(rows, len(batch)), word_ids)
            for rule, logprobs in zip(batch, scores.reshape(len(batch), -1), strict=True):
                yield rule.id, logprobs + rule.offset if rule.fixed is None else rule.fixed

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
