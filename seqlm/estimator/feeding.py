"""The order in which an estimator sees its examples."""

from collections.abc import Callable, Iterator
from itertools import chain, count, islice
from typing import Any

import numpy as np

from seqlm.core.errors import ArgumentError
from seqlm.estimator.examples import Batch, Examples


class Feed:
    """Batches for the training loop, which wants to know how many make an epoch."""

    def __init__(self, batches: Iterator[Batch], length: int = 1) -> None:
        self._batches, self._length = batches, length

    def __next__(self) -> Batch:
        return next(self._batches)

    def __len__(self) -> int:
        return self._length


def in_order(examples: Examples, batch_size: int, dtype: str) -> Iterator[Batch]:
    for first in range(0, len(examples), batch_size):
        yield examples.batch(np.arange(first, min(first + batch_size, len(examples))), dtype)


def shuffled(examples: Examples, batch_size: int, dtype: str, seed: int, step: int) -> Feed:
    """Endless batches from `step` on. Only the seed and the step decide what one holds."""
    length = -(-len(examples) // batch_size)

    def batches() -> Iterator[Batch]:
        first_epoch, done = divmod(step, length)
        for epoch in count(first_epoch):
            order = np.random.default_rng([seed, epoch]).permutation(len(examples))
            for first in range(done * batch_size, len(examples), batch_size):
                yield examples.batch(order[first : first + batch_size], dtype)
            done = 0

    return Feed(batches(), length)


def pairs_from(input_fn: Callable[[], Any], steps: int | None) -> Iterator[tuple[Any, Any]]:
    """Features and targets: those that `input_fn` yields, or its result at each of the `steps`."""
    first = input_fn()
    if isinstance(first, Iterator):
        return map(_as_pair, islice(first, steps))
    later = (input_fn() for _ in range((steps or 1) - 1))
    return map(_as_pair, chain([first], later))


def _as_pair(result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple):
        return result, None
    if len(result) != 2:
        raise ArgumentError(f"input_fn must give (features, targets), not {len(result)} items")
    return result
