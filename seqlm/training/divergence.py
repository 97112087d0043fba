"""Notice that training has blown up, before it is saved."""

import math
from collections.abc import Mapping
from typing import NoReturn

import numpy as np

from seqlm.core.errors import NumberError
from seqlm.engine.variables import Shared
from seqlm.training.history import Outcome

_MOST_BAD_UPDATES = 20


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
        if self._streak >= _MOST_BAD_UPDATES:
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
