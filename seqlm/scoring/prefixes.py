"""Score sentences so that each distinct prefix is read and normalized once.

In sorted order, a sentence shares the most with the one before it. What follows the shared part is
its branch of the prefix tree. All branches advance together, from one fork's depth to the next.
"""

from collections.abc import Sequence

import numpy as np

from seqlm.network.stepper import Predictor
from seqlm.scoring.columns import token_budget


def score_sharing_prefixes(predictor: Predictor, sentences: Sequence[np.ndarray]) -> np.ndarray:
    """The log-probabilities of the classes of all the sentences' targets, in a row."""
    order = sorted(range(len(sentences)), key=lambda index: sentences[index][:-1].tobytes())
    budget, scores = token_budget(predictor), {}
    for first in range(0, len(order), budget):
        group = order[first : first + budget]
        tree = _PrefixTree([sentences[index] for index in group])
        logprobs = tree.score(predictor, budget)
        scores.update(zip(group, np.split(logprobs, tree.starts[1:]), strict=True))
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
        states = np.zeros((len(self.lengths), predictor.state_size), predictor.dtype)
        classes = predictor.vocabulary.to_classes(self.targets)
        logprobs, row_of = np.empty(len(self.words)), np.empty(len(self.words), "int64")
        by_depth = np.argsort(self.depth, kind="stable")
        shallower = np.append(0, np.bincount(self.depth).cumsum())
        depth = 0
        while len(active := np.flatnonzero((self.shared <= depth) & (depth < self.lengths))):
            if depth:
                forks = active[self.shared[active] == depth]
                states[forks] = states[self.sentence[self.first[self.starts[forks] + depth - 1]]]
            end = self._next_stop(depth, active, budget)
            depths = np.arange(depth, end)[:, None]
            mask = depths < self.lengths[active]
            positions = np.where(mask, self.starts[active] + depths, 0)
            features, states[active] = predictor.run(states[active], self.words[positions], mask)
            features = features[mask]
            row_of[positions[mask]] = np.arange(len(features))
            due = by_depth[shallower[depth] : shallower[end]]
            rows, normalizers = row_of[self.first[due]], predictor.normalizers(features)
            logprobs[due] = predictor.score(features, normalizers, rows, classes[due])
            depth = end
        return logprobs

    def _next_stop(self, depth: int, active: np.ndarray, budget: int) -> int:
        """The next fork, or sooner if memory or padding would grow."""
        forks = self.shared[(self.shared > depth) & (self.shared < self.lengths)]
        quarter_ended = np.sort(self.lengths[active])[len(active) // 4]
        return int(forks.min(initial=min(quarter_ended, depth + budget // len(active))))
