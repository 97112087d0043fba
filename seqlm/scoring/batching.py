"""Score many sentences at once: as the columns of a batch, or as a tree of their prefixes."""

from collections.abc import Iterator, Sequence

import numpy as np

from seqlm.core.errors import NumberError
from seqlm.inference import Predictor
from seqlm.kernels.arrays import pieces

_RUNS_AT_ONCE = 8


def checked(logprobs: np.ndarray) -> np.ndarray:
    if np.count_nonzero(logprobs < np.inf) < logprobs.size:
        raise NumberError("the model gives a probability of NaN: its weights have diverged")
    return logprobs


def score_columns(
    predictor: Predictor,
    word_ids: np.ndarray,
    targets: np.ndarray,
    mask: np.ndarray,
    states: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The log-probability of each target's class, (time, batch), and the final states."""
    time, batch = word_ids.shape
    if states is None:
        states = np.zeros((batch, predictor.state_size), predictor.dtype)
    steps = predictor.token_budget // batch if predictor.causal else time
    steps = max(steps, 1)
    mask, logprobs = mask != 0, np.zeros((time, batch))
    for start in range(0, time, steps):
        now = slice(start, start + steps)
        features, states = predictor.run(states, word_ids[now], mask[now])
        real = features[mask[now]]
        classes = predictor.vocabulary.to_classes(targets[now][mask[now]])
        logprobs[now][mask[now]] = predictor.score(
            real, predictor.normalizers(real), np.arange(len(real)), classes
        )
    return logprobs, states


def score_apart(predictor: Predictor, sentences: Sequence[np.ndarray]) -> np.ndarray:
    """The scores of all the sentences' targets in a row, from batches of like lengths."""
    lengths = np.array([len(ids) - 1 for ids in sentences])
    ends = lengths.cumsum()
    logprobs = np.empty(ends[-1])
    for batch in _batches(lengths, predictor.token_budget):
        mask = np.arange(lengths[batch[0]])[:, None] < lengths[batch]
        word_ids = np.zeros((len(mask) + 1, len(batch)), "int64")
        for column, index in enumerate(batch):
            word_ids[: lengths[index] + 1, column] = sentences[index]
        places = (ends - lengths)[batch] + np.arange(len(mask))[:, None]
        scores, _ = score_columns(predictor, word_ids[:-1], word_ids[1:], mask)
        logprobs[places[mask]] = scores[mask]
    return logprobs


def _batches(lengths: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        count = max(1, budget // lengths[order[0]])
        yield order[:count]
        order = order[count:]


def score_sharing_prefixes(predictor: Predictor, sentences: Sequence[np.ndarray]) -> np.ndarray:
    """Like `score_apart`, but each distinct prefix is read and normalized once.

    In sorted order, a sentence shares the most with the one before it. What follows the shared part
    is its branch of the tree. All branches advance together, from one fork's depth to the next.
    """
    order = sorted(range(len(sentences)), key=lambda index: sentences[index][:-1].tobytes())
    budget = predictor.token_budget
    scores: dict[int, np.ndarray] = {}
    for first in range(0, len(order), budget):
        group = order[first : first + budget]
        tree = _PrefixTree([sentences[index] for index in group])
        logprobs = tree.score(predictor, budget)
        scores.update(zip(group, pieces(logprobs, tree.lengths.tolist()), strict=True))
    return np.concatenate([scores[index] for index in range(len(sentences))])


class _PrefixTree:
    """Sorted sentences, end to end. A position stands for the prefix that ends with its word."""

    def __init__(self, sentences: Sequence[np.ndarray]) -> None:
        self.words = np.concatenate([ids[:-1] for ids in sentences])
        self.targets = np.concatenate([ids[1:] for ids in sentences])
        self.lengths = np.array([len(ids) - 1 for ids in sentences])
        self.starts = self.lengths.cumsum() - self.lengths
        self.sentence = np.repeat(np.arange(len(sentences)), self.lengths)
        positions = np.arange(len(self.words))
        self.depth = positions - self.starts[self.sentence]
        previous_length = np.append(0, self.lengths[:-1])[self.sentence]
        above = positions - previous_length
        agrees = (self.depth < previous_length) & (self.words == self.words[above])
        first_difference = np.where(agrees, self.lengths[self.sentence], self.depth)
        self.shared = np.minimum.reduceat(first_difference, self.starts)
        # The first position that stands for the same prefix is the one that gets computed.
        self.first = np.where(self.depth < self.shared[self.sentence], above, positions)
        while not np.array_equal(earlier := self.first[self.first], self.first):
            self.first = earlier

    def score(self, predictor: Predictor, budget: int) -> np.ndarray:
        """The output layer takes several depths at once, as it is quickest on many rows."""
        classes = predictor.vocabulary.to_classes(self.targets)
        logprobs, row_of = np.empty(len(self.words)), np.empty(len(self.words), "int64")
        by_depth = np.argsort(self.depth, kind="stable")
        shallower = np.append(0, np.bincount(self.depth).cumsum())
        capacity = min(_RUNS_AT_ONCE * budget, len(self.words))
        rows = np.empty((capacity + budget, predictor.feature_size), predictor.dtype)
        filled = scored = 0
        for depth, positions, features in self._read(predictor, budget):
            rows[filled : filled + len(features)] = features
            row_of[positions] = np.arange(filled, filled + len(features))
            filled += len(features)
            if filled >= capacity or depth == len(shallower) - 1:
                due = by_depth[scored : shallower[depth]]
                normalizers = predictor.normalizers(rows[:filled])
                logprobs[due] = predictor.score(
                    rows, normalizers, row_of[self.first[due]], classes[due]
                )
                filled, scored = 0, shallower[depth]
        return logprobs

    def _read(
        self, predictor: Predictor, budget: int
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """After each run, the depth reached, and the new positions with their features."""
        states = np.zeros((len(self.lengths), predictor.state_size), predictor.dtype)
        depth = 0
        while len(active := np.flatnonzero((self.shared <= depth) & (depth < self.lengths))):
            if depth:
                forks = active[self.shared[active] == depth]
                states[forks] = states[self.sentence[self.first[self.starts[forks] + depth - 1]]]
            depths = np.arange(depth, self._next_stop(depth, active, budget))[:, None]
            mask = depths < self.lengths[active]
            positions = np.where(mask, self.starts[active] + depths, 0)
            features, states[active] = predictor.run(states[active], self.words[positions], mask)
            depth += len(depths)
            yield depth, positions[mask], features[mask]

    def _next_stop(self, depth: int, active: np.ndarray, budget: int) -> int:
        """The next fork, or sooner if memory or padding would grow."""
        forks = self.shared[(self.shared > depth) & (self.shared < self.lengths)]
        quarter_ended = np.sort(self.lengths[active])[len(active) // 4]
        return int(forks.min(initial=min(quarter_ended, depth + budget // len(active))))
