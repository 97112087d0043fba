"""Keras's schedules that fall steadily."""

from types import ModuleType

from seqlm.core.checks import check_flag, check_number
from seqlm.optim.schedules.base import LearningRateSchedule, Number, check_steps, register


class _PeriodicDecay(LearningRateSchedule):
    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        decay_rate: float,
        staircase: bool = False,
        name: str | None = None,
    ) -> None:
        self.initial_learning_rate = check_number("initial_learning_rate", initial_learning_rate, 0)
        self.decay_steps = check_steps("decay_steps", decay_steps)
        self.decay_rate = check_number("decay_rate", decay_rate, 0)
        self.staircase = check_flag("staircase", staircase)
        self.name = name

    def _periods(self, step: Number, xp: ModuleType) -> Number:
        return (
            whole_periods(step, self.decay_steps, xp) if self.staircase else step / self.decay_steps
        )


def whole_periods(step: Number, length: float, xp: ModuleType) -> Number:
    """Aesara may divide through a reciprocal, which can fall just short of a boundary."""
    nearest = xp.floor(step / length + 0.5)
    return nearest - (nearest * length > step)


@register
class ExponentialDecay(_PeriodicDecay):
    """Multiplies the rate by `decay_rate` every `decay_steps`: smoothly, or as a `staircase`.

    >>> ExponentialDecay(1.0, 10, 0.5, staircase=True)([0, 9, 10, 20]).tolist()
    [1.0, 1.0, 0.5, 0.25]
    """

    def rate(self, step: Number, xp: ModuleType) -> Number:
        return self.initial_learning_rate * self.decay_rate ** self._periods(step, xp)


@register
class InverseTimeDecay(_PeriodicDecay):
    """Divides the rate by `1 + decay_rate * step / decay_steps`.

    With `staircase`, only whole multiples of `decay_steps` count.
    """

    def rate(self, step: Number, xp: ModuleType) -> Number:
        return self.initial_learning_rate / (1 + self.decay_rate * self._periods(step, xp))


@register
class PolynomialDecay(LearningRateSchedule):
    """Falls to `end_learning_rate` in `decay_steps` or, with `cycle`, by their next multiple.

    What is left of the fall is the share of the steps that are left, raised to `power`.

    >>> PolynomialDecay(1.0, 10, end_learning_rate=0)([0, 5, 10, 20]).tolist()
    [1.0, 0.5, 0.0, 0.0]
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        end_learning_rate: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        name: str | None = None,
    ) -> None:
        self.initial_learning_rate = check_number("initial_learning_rate", initial_learning_rate, 0)
        self.decay_steps = check_steps("decay_steps", decay_steps)
        self.end_learning_rate = check_number("end_learning_rate", end_learning_rate, 0)
        self.power = check_number("power", power, 0)
        self.cycle = check_flag("cycle", cycle)
        self.name = name

    def rate(self, step: Number, xp: ModuleType) -> Number:
        length = self.decay_steps
        if self.cycle:
            length = length * xp.maximum(-whole_periods(-step, length, xp), 1)
        remaining = xp.maximum(length - step, 0) / length
        span = self.initial_learning_rate - self.end_learning_rate
        return self.end_learning_rate + span * remaining**self.power
