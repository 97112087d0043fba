"""The settings by which a model adapts to the document that it reads."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from seqlm.core.checks import check_integer, check_number, check_positive, check_rate
from seqlm.scoring.cache import Cache

if TYPE_CHECKING:
    from seqlm.scoring.dynamic import Learner


@dataclass(frozen=True)
class Adaptation:
    """The keywords of `seqlm.load`. There is a `learner` under dynamic evaluation."""

    cache: int | None = None
    cache_weight: float = 0.12
    cache_sharpness: float = 15.0
    learner: "Learner | None" = None
    dynamic_rate: float = 1.0
    dynamic_decay: float = 0.005
    dynamic_steps: int = 20
    document_marker: str | None = None

    def __post_init__(self) -> None:
        check_integer("cache", self.cache or 0, 0)
        check_rate("cache_weight", self.cache_weight)
        check_positive("cache_sharpness", self.cache_sharpness)
        check_number("dynamic_rate", self.dynamic_rate, 0)
        check_number("dynamic_decay", self.dynamic_decay, 0, 1)
        check_integer("dynamic_steps", self.dynamic_steps)

    def empty_cache(self) -> Cache | None:
        return Cache(self.cache, self.cache_weight, self.cache_sharpness) if self.cache else None

    def documents(self, lines: list[str]) -> list[list[str]]:
        """The stretches of lines before, between and after the markers."""
        if self.document_marker is None:
            return [lines]
        marker = self.document_marker.strip()
        cuts = [-1, *(n for n, line in enumerate(lines) if line.strip() == marker), len(lines)]
        return [lines[cut + 1 : end] for cut, end in pairwise(cuts)]
