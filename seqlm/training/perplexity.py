"""The validation perplexity, with the work shared among the MPI ranks."""

from typing import Any

from seqlm.backend import ranks
from seqlm.scoring import TextScorer


def shared_perplexity(scorer: TextScorer, batches: Any) -> float:
    """The perplexity of all the `batches`, on every rank."""
    return ranks.broadcast(scorer.compute_perplexity(batches))
