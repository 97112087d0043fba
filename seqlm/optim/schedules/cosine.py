"""Keras's schedules that follow a cosine."""

import math
from types import ModuleType

import aesara
import aesara.tensor as at
import numpy as np

from seqlm.core.checks import check_number, check_positive
from seqlm.engine.streams import Draw, RandomStreams, name_hash
from seqlm.engine.variables import Shared
from seqlm.optim.schedules.base import LearningRateSchedule, Number, check_steps, register
from seqlm.optim.schedules.decay import whole_periods


def _half_wave(fraction: Number, xp: ModuleType) -> Number:
    """From 1 down to 0 as `fraction` goes from 0 to 1."""
    return (1 + xp.cos(math.pi * fraction)) / 2


@register
class CosineDecay(LearningRateSchedule):
    """Falls to `alpha` times its peak. With `warmup_target`, a straight line first leads there.

    Args:
        initial_learning_rate: the peak or, with a warm-up, where that starts.
        decay_steps: the length of the fall, after which the rate stays.
        alpha: the last rate, as a share of the peak.
        warmup_target: the peak, which is reached after `warmup_steps`.

    >>> CosineDecay(0.0, 100, warmup_target=2.0, warmup_steps=10)([0, 5, 10, 60, 110]).tolist()
    [0.0, 1.0, 2.0, 1.0, 0.0]
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        alpha: float = 0.0,
        name: str | None = None,
        warmup_target: float | None = None,
        warmup_steps: float = 0,
    ) -> None:
        self.initial_learning_rate = check_number("initial_learning_rate", initial_learning_rate, 0)
        self.decay_steps = check_steps("decay_steps", decay_steps)
        self.alpha = check_number("alpha", alpha, 0)
        self.name = name
        self.warmup_target = warmup_target
        if warmup_target is not None:
            self.warmup_target = check_number("warmup_target", warmup_target, 0)
        check_number("warmup_steps", warmup_steps, 0)
        self.warmup_steps = warmup_steps

    def rate(self, step: Number, xp: ModuleType) -> Number:
        start = self.initial_learning_rate
        peak, warmup = start, 0.0
        if self.warmup_target is not None:
            peak, warmup = self.warmup_target, self.warmup_steps
        fraction = xp.minimum((step - warmup) / self.decay_steps, 1)
        decayed = peak * (self.alpha + (1 - self.alpha) * _half_wave(fraction, xp))
        if warmup == 0:
            return decayed
        return xp.where(step < warmup, start + (peak - start) * step / warmup, decayed)


@register
class CosineDecayRestarts(LearningRateSchedule):
    """Cosine decay that restarts, each time `t_mul` times as long and `m_mul` times as high.

    The first period has `first_decay_steps`. Each ends at `alpha` times `initial_learning_rate`.

    >>> CosineDecayRestarts(1.0, 10, m_mul=0.5)([0, 5, 10, 20]).tolist()
    [1.0, 0.5, 0.5, 0.25]
    """

    def __init__(
        self,
        initial_learning_rate: float,
        first_decay_steps: float,
        t_mul: float = 2.0,
        m_mul: float = 1.0,
        alpha: float = 0.0,
        name: str | None = None,
    ) -> None:
        self.initial_learning_rate = check_number("initial_learning_rate", initial_learning_rate, 0)
        self.first_decay_steps = check_steps("first_decay_steps", first_decay_steps)
        self.t_mul = check_positive("t_mul", t_mul)
        self.m_mul = check_number("m_mul", m_mul, 0)
        self.alpha = check_number("alpha", alpha, 0)
        self.name = name

    def rate(self, step: Number, xp: ModuleType) -> Number:
        if self.t_mul == 1:
            period = whole_periods(step, self.first_decay_steps, xp)
            fraction = step / self.first_decay_steps - period
        else:
            # Period k begins where `growth` is t_mul ** k. Shrinking periods run out at zero.
            growth = 1 + step / self.first_decay_steps * (self.t_mul - 1)
            exponent = xp.log(xp.maximum(growth, 1e-300)) / math.log(self.t_mul)
            period = xp.floor(exponent + 1e-11)  # rounding must not miss a boundary
            fraction = xp.where(growth > 0, (growth / self.t_mul**period - 1) / (self.t_mul - 1), 1)
        wave = self.m_mul**period * _half_wave(fraction, xp)
        return self.initial_learning_rate * (self.alpha + (1 - self.alpha) * wave)


@register
class LinearCosineDecay(LearningRateSchedule):
    """`num_periods` of a cosine, under a line that falls for `decay_steps`.

    The line goes from `1 + alpha` to `alpha`, and the cosine between 1 and 0. The rate is
    `initial_learning_rate * (line * cosine + beta)`.
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        num_periods: float = 0.5,
        alpha: float = 0.0,
        beta: float = 0.001,
        name: str | None = None,
    ) -> None:
        self.initial_learning_rate = check_number("initial_learning_rate", initial_learning_rate, 0)
        self.decay_steps = check_steps("decay_steps", decay_steps)
        self.num_periods = check_number("num_periods", num_periods, 0)
        self.alpha = check_number("alpha", alpha, 0)
        self.beta = check_number("beta", beta, 0)
        self.name = name

    def rate(self, step: Number, xp: ModuleType) -> Number:
        fraction = xp.minimum(step / self.decay_steps, 1)
        line = self.alpha + 1 - fraction + self._noise(step, xp)
        wave = _half_wave(2 * self.num_periods * fraction, xp)
        return self.initial_learning_rate * (line * wave + self.beta)

    def _noise(self, step: Number, xp: ModuleType) -> Number:
        return 0


@register
class NoisyLinearCosineDecay(LinearCosineDecay):
    """`LinearCosineDecay` with normal noise on its line.

    The variance is `initial_variance / (1 + step) ** variance_decay`. The noise is a function of
    `seed` and the step, so a resumed run meets the same.
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        initial_variance: float = 1.0,
        variance_decay: float = 0.55,
        num_periods: float = 0.5,
        alpha: float = 0.0,
        beta: float = 0.001,
        seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(initial_learning_rate, decay_steps, num_periods, alpha, beta, name)
        self.initial_variance = check_number("initial_variance", initial_variance, 0)
        self.variance_decay = check_number("variance_decay", variance_decay, 0)
        self.seed = seed
        self._key = aesara.shared(RandomStreams(seed).key.get_value(), "noise_key", shape=(4,))

    def get_variables(self) -> dict[str, Shared]:
        return {"noise_key": self._key}

    def _noise(self, step: Number, xp: ModuleType) -> Number:
        draw = Draw(name_hash("schedule"), "float64", None, by_row=False)
        positions = np.arange(2) + 2 * step.astype("int64")
        if xp is np:
            uniform = draw.compute(self._key.get_value(), 1, positions)[0]
        else:
            uniform = draw(self._key, at.constant(1), positions)[0]
        normal = xp.sqrt(-2 * xp.log1p(-uniform[0])) * xp.cos(2 * math.pi * uniform[1])
        age = 1 + xp.minimum(step, self.decay_steps)
        return normal * xp.sqrt(self.initial_variance / age**self.variance_decay)
