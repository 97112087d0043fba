"""When to validate, when to lower the learning rate, and when to stop or give up."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NoReturn, get_args

import numpy as np

from seqlm.core.checks import check_integer, choose
from seqlm.core.errors import NumberError
from seqlm.engine.variables import Shared
from seqlm.optim.skipping import MOST_SKIPPED_UPDATES
from seqlm.training.history import Outcome, Position, Record
from seqlm.training.options import Criterion, Options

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
    estimate_seconds: Callable[[], float] = lambda: 0.0  # of `measure`, in far less time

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
    last_update: int | None = None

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
        if self.last_update is not None and record.updates >= self.last_update:
            return f"the {self.last_update:,} updates that fit the time limit are done"
        if self.patience >= 0 and record.annealings_since_gain >= _MOST_FRUITLESS_ANNEALINGS:
            return f"{record.annealings_since_gain} halvings of the learning rate brought no gain"
        if position.coming_epoch <= self.min_epochs:
            return None
        if self.criterion == "no-improvement" and record.annealings_since_gain > 1:
            return "the last halving of the learning rate brought no gain"
        if self.criterion == "annealing-count" and record.annealings > self.max_annealings:
            return f"validation stopped improving, and {self.max_annealings} annealings are allowed"
        return None


class DivergenceWatch:
    """An update is bad if its loss is above `loss_limit`, or its gradient is not finite.

    `advice` ends the message of the `NumberError` that a run of bad updates raises.
    """

    def __init__(
        self,
        weights: Mapping[str, Shared],
        loss_limit: float = math.inf,
        advice: str = "Lower the learning rate, or clip the gradients.",
    ) -> None:
        self._weights, self._loss_limit, self._advice = weights, loss_limit, advice
        self._streak, self._symptom = 0, ""

    @property
    def is_calm(self) -> bool:
        return not self._streak

    def observe(self, outcome: Outcome) -> None:
        if not (math.isfinite(outcome.loss) and outcome.loss <= self._loss_limit):
            self._symptom = f"the loss is {outcome.loss:.3g}"
        elif not math.isfinite(outcome.gradient_norm):
            self._symptom = f"the gradient's norm is {outcome.gradient_norm}"
        else:
            self._streak = 0
            return
        self._streak += 1
        if self._streak >= MOST_SKIPPED_UPDATES:
            self.fail(self._symptom)

    def check_before_saving(self) -> None:
        if self._streak > 1:
            self.fail(self._symptom)
        for path, variable in self._weights.items():
            value = variable.get_value(borrow=True)
            if value.size and not np.isfinite([value.min(), value.max()]).all():
                self.fail(f"{path} is no longer finite")

    def fail(self, symptom: str) -> NoReturn:
        raise NumberError(f"training has diverged: {symptom}. {self._advice}")
