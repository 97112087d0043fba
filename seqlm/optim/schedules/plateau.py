"""A schedule that follows the validation results."""

import math
from types import ModuleType

import aesara
import numpy as np

from seqlm.core.checks import check_integer, check_number, check_positive, check_rate, choose
from seqlm.engine.variables import Shared
from seqlm.optim.schedules.base import LearningRateSchedule, Number, current, register


@register
class ReduceOnPlateau(LearningRateSchedule):
    """Multiplies the rate by `factor` after `patience` calls of `report` without a gain.

    A gain beats the best result by more than `min_delta`; `mode` says whether "min" or "max" is
    best. After a reduction, `cooldown` reports do not count against the patience. The rate never
    falls below `min_learning_rate`.

    >>> schedule = ReduceOnPlateau(1.0, factor=0.5, patience=1)
    >>> for perplexity in (120, 110, 115):
    ...     schedule.report(perplexity)
    >>> schedule(0)
    0.5
    """

    def __init__(
        self,
        initial_learning_rate: float,
        factor: float = 0.1,
        patience: int = 10,
        min_delta: float = 0.0001,
        cooldown: int = 0,
        min_learning_rate: float = 0.0,
        mode: str = "min",
        name: str | None = None,
    ) -> None:
        self.initial_learning_rate = check_number("initial_learning_rate", initial_learning_rate, 0)
        self.factor = check_rate("factor", check_positive("factor", factor))
        self.patience = check_integer("patience", patience, 0)
        self.min_delta = check_number("min_delta", min_delta, 0)
        self.cooldown = check_integer("cooldown", cooldown, 0)
        self.min_learning_rate = check_number("min_learning_rate", min_learning_rate, 0)
        self._sign = choose("mode", mode, {"min": 1, "max": -1})
        self.mode, self.name = mode, name
        self._best = aesara.shared(np.array(math.inf))
        self._reductions = aesara.shared(np.array(0))
        self._waited = aesara.shared(np.array(0))  # negative while it cools down

    def rate(self, step: Number, xp: ModuleType) -> Number:
        rate = self.initial_learning_rate * self.factor ** current(self._reductions, xp)
        return xp.maximum(rate, self.min_learning_rate)

    def report(self, metric: float) -> None:
        cost, waited = self._sign * float(metric), int(self._waited.get_value()) + 1
        if cost < self._best.get_value() - self.min_delta:
            self._best.set_value(cost)
            waited = min(waited, 0)
        elif waited >= max(self.patience, 1):
            self._reductions.set_value(self._reductions.get_value() + 1)
            waited = -self.cooldown
        self._waited.set_value(waited)

    def get_variables(self) -> dict[str, Shared]:
        return {"best": self._best, "reductions": self._reductions, "waited": self._waited}
