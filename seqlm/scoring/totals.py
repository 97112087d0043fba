"""From words' log-probabilities to a perplexity."""

from dataclasses import dataclass

import numpy as np

from seqlm.core.errors import InputError


@dataclass
class Totals:
    """Words that are not predicted (NaN) or have probability zero are counted, and left out."""

    logprob: float = 0.0
    predicted: int = 0
    excluded: int = 0
    impossible: int = 0

    def add(self, logprobs: np.ndarray) -> "Totals":
        finite, excluded = logprobs[np.isfinite(logprobs)], int(np.isnan(logprobs).sum())
        self.logprob += float(finite.sum())
        self.predicted += len(finite)
        self.excluded += excluded
        self.impossible += len(logprobs) - len(finite) - excluded
        return self

    @property
    def cross_entropy(self) -> float:
        if self.predicted == 0:
            raise InputError("the text has no word that the model predicts, so no perplexity")
        return -self.logprob / self.predicted

    @property
    def perplexity(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.cross_entropy))
