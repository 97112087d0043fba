"""Score text with a network, and sample text from one."""

from seqlm.scoring.model import LanguageModel, load
from seqlm.scoring.sampler import TextSampler
from seqlm.scoring.scorer import TextScorer

__all__ = ["LanguageModel", "TextSampler", "TextScorer", "load"]
