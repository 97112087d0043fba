"""exchange.cpp in NumPy: move each word to the class that suits a class bigram model best.

Up to a constant, the model's log-likelihood is the sum of x log x over the counts of the pairs of
classes, less twice that over the counts of the classes (Martin, Liermann and Ney, 1998).
"""

import numpy as np

Neighbours = tuple[np.ndarray, np.ndarray, np.ndarray]  # a sparse matrix: starts, words, counts

_TIE = 1e-4  # gains this close are equal, so that rounding decides nothing


def entropy(counts: np.ndarray) -> np.ndarray:
    return counts * np.log(np.maximum(counts, 1))


def exchange(
    following: Neighbours,
    preceding: Neighbours,
    words: np.ndarray,
    classes: np.ndarray,
    pairs: np.ndarray,
    transposed: np.ndarray,
    totals: np.ndarray,
    choices: int,
) -> None:
    """Visit the `words`, and keep `classes`, `pairs`, its `transposed` and `totals` up to date.

    A row of `words` has an id, its count, and how often it follows itself, which the two matrices
    of neighbours leave out. A word goes to one of the first `choices` classes.
    """
    for word, count, repeats in words.tolist():
        if totals[classes[word]] == count:  # to merge two classes never gains
            continue
        after, before = (_side(n, word, classes, len(pairs)) for n in (following, preceding))
        _add(pairs, totals, classes[word], -after, -before, -repeats, -count)
        own = pairs.diagonal()
        gains = _growth(own, after + before + repeats) - _growth(own, after) - _growth(own, before)
        gains -= 2 * _growth(totals, count)
        for side, by_neighbour in ((after, pairs.T), (before, pairs)):
            gains += _growth(by_neighbour[side > 0], side[side > 0, None]).sum(axis=0)
        is_best = gains[:choices] >= gains[:choices].max() - _TIE
        if not is_best[classes[word]]:
            classes[word] = is_best.argmax()
        _add(pairs, totals, classes[word], after, before, repeats, count)
    transposed[...] = pairs.T


def _side(neighbours: Neighbours, word: int, classes: np.ndarray, size: int) -> np.ndarray:
    starts, others, counts = neighbours
    row = slice(starts[word], starts[word + 1])
    return np.bincount(classes[others[row]], counts[row], size).astype("int64")


def _growth(counts: np.ndarray, more: np.ndarray | int) -> np.ndarray:
    return entropy(counts + more) - entropy(counts)


def _add(
    pairs: np.ndarray,
    totals: np.ndarray,
    chosen: int,
    after: np.ndarray,
    before: np.ndarray,
    repeats: int,
    count: int,
) -> None:
    pairs[chosen] += after
    pairs[:, chosen] += before
    pairs[chosen, chosen] += repeats
    totals[chosen] += count
