"""Score text with a model, and sample text from one."""

from seqlm.scoring.model import LanguageModel, load
from seqlm.scoring.sampler import TextSampler
from seqlm.scoring.scorer import TextScorer
from seqlm.scoring.states import State
from seqlm.scoring.tuning import tune_on_text

__all__ = ["LanguageModel", "State", "TextSampler", "TextScorer", "load", "tune_on_text"]
