"""The validation perplexity, with the work shared among the MPI ranks."""

import math
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from seqlm.core.errors import NumberError
from seqlm.engine import ranks
from seqlm.scoring import TextScorer
from seqlm.scoring.totals import Totals


def shared_perplexity(scorer: TextScorer, batches: Any, tokens_a_word: float = 1) -> float:
    """The perplexity of all the `batches`, on every rank. It is NaN if the model has diverged."""
    try:
        own = scorer.compute_totals(_Share(batches))
    except NumberError:
        own = Totals(math.nan, 1)
    logprob, predicted = ranks.total([own.logprob, own.predicted])
    return Totals(logprob * tokens_a_word, int(predicted)).perplexity


class _Share:
    """This rank's columns of each batch."""

    def __init__(self, batches: Any) -> None:
        self._batches, self.carries_state = batches, batches.carries_state

    def __iter__(self) -> Iterator[Any]:
        for batch in self._batches:
            if ranks.rank() >= batch.mask.shape[1]:
                continue
            if self.carries_state:
                names = "input_ids", "target_ids", "target_mask"
                yield SimpleNamespace(**{n: getattr(batch, n)[:, ranks.share()] for n in names})
            else:
                yield [array[:, ranks.share()] for array in batch]
