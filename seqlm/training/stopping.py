"""When to validate, when to lower the learning rate, and when to stop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import get_args

from seqlm.core.checks import check_integer, choose
from seqlm.training.options import Criterion, Options
from seqlm.training.standing import Position, Record

_LEAST_GAIN = 0.001
# A run that is always rolled back would never reach its last epoch.
_MOST_FRUITLESS_ANNEALINGS = 10


@dataclass(frozen=True)
class Validation:
    """`measure` gives a positive cost, lower being better, `frequency` times an epoch.

    With several `samples`, it is measured after each of so many updates, and they are combined.
    """

    measure: Callable[[], float]
    frequency: int = Options.validation_frequency
    samples: int = Options.validation_samples
    combine: Callable[[Sequence[float]], float] = median
    name: str = "perplexity"

    def __post_init__(self) -> None:
        check_integer("the validation frequency", self.frequency)
        check_integer("the number of validation samples", self.samples)

    def updates_to_go(self, update: int, epoch_length: int) -> int:
        """From an epoch's update to the next point of validation. The last one ends the epoch."""
        point = (update - 1) * self.frequency // epoch_length + 1
        return -(-min(point, self.frequency) * epoch_length // self.frequency) - update


@dataclass(frozen=True)
class Stopping:
    """TheanoLM's rules. A negative `patience` never anneals, and `max_epochs` may be None."""

    criterion: str = Options.stopping_criterion
    min_epochs: int = Options.min_epochs
    max_epochs: int | None = Options.max_epochs
    patience: int = Options.patience
    max_annealings: int = Options.max_annealing_count

    def __post_init__(self) -> None:
        choose("the stopping criterion", self.criterion, dict.fromkeys(get_args(Criterion)))

    def is_gain(self, cost: float, record: Record) -> bool:
        return record.best_cost is None or cost < record.best_cost * (1 - _LEAST_GAIN)

    def should_anneal(self, record: Record) -> bool:
        return 0 <= self.patience < record.misses

    def reason(self, position: Position, record: Record) -> str | None:
        """Why training is over, or None if it is not."""
        if self.max_epochs is not None and position.coming_epoch > self.max_epochs:
            return f"the last epoch, number {self.max_epochs}, is done"
        if self.patience >= 0 and record.annealings_since_gain >= _MOST_FRUITLESS_ANNEALINGS:
            return f"{record.annealings_since_gain} halvings of the learning rate brought no gain"
        if position.coming_epoch <= self.min_epochs:
            return None
        if self.criterion == "no-improvement" and record.annealings_since_gain > 1:
            return "the last halving of the learning rate brought no gain"
        if self.criterion == "annealing-count" and record.annealings > self.max_annealings:
            return f"validation stopped improving, and {self.max_annealings} annealings are allowed"
        return None
