"""The linear mix of a network's probabilities with an n-gram model's."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from seqlm.scoring.ngram import Ngram

DEFAULT_NGRAM_WEIGHT = 0.3


class Mix(NamedTuple):
    """A word that only one model knows gets nothing from the other, so the mix sums to one.

    A word that neither knows is `<unk>` to both. A model of weight zero has no say in that.
    """

    ngram: Ngram
    weight: float

    def adds(self, word: str) -> bool:
        """Whether the n-gram model makes a word known."""
        return self.weight > 0 and self.ngram.knows(word)

    def parts(
        self, words: Iterable[str], by_network: np.ndarray, known: np.ndarray, by_ngram: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What each model gives the words, from its own scores. The network has those `known`."""
        listed = np.fromiter(map(self.adds, words), bool, len(known))
        known = known & (self.weight < 1)
        return (
            np.where(listed & ~known, -np.inf, by_network),
            np.where(known & ~listed, -np.inf, by_ngram),
        )


def mixed(first: np.ndarray, second: np.ndarray, weight: float) -> np.ndarray:
    """log((1 - weight) exp(first) + weight exp(second))."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.logaddexp(first + np.log1p(-weight), second + np.log(weight))


def best_weight(first: np.ndarray, second: np.ndarray) -> float:
    """The weight under which `mixed` has the highest sum, by expectation maximization."""
    usable = np.isfinite(mixed(first, second, 0.5))
    first, second, weight = first[usable], second[usable], 0.5
    for _ in range(1000 if len(first) else 0):
        before, weight = (
            weight,
            weight * float(np.exp(second - mixed(first, second, weight)).mean()),
        )
        if abs(weight - before) < 1e-6:
            break
    return weight
