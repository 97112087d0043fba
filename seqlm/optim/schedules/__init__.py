"""Learning rates as functions of the number of updates made so far."""

from seqlm.optim.schedules.base import LearningRateSchedule, deserialize, register, serialize
from seqlm.optim.schedules.cosine import (
    CosineDecay,
    CosineDecayRestarts,
    LinearCosineDecay,
    NoisyLinearCosineDecay,
)
from seqlm.optim.schedules.decay import ExponentialDecay, InverseTimeDecay, PolynomialDecay
from seqlm.optim.schedules.piecewise import JoinSchedules, PiecewiseConstantDecay
from seqlm.optim.schedules.plateau import ReduceOnPlateau

__all__ = [
    "CosineDecay",
    "CosineDecayRestarts",
    "ExponentialDecay",
    "InverseTimeDecay",
    "JoinSchedules",
    "LearningRateSchedule",
    "LinearCosineDecay",
    "NoisyLinearCosineDecay",
    "PiecewiseConstantDecay",
    "PolynomialDecay",
    "ReduceOnPlateau",
    "deserialize",
    "register",
    "serialize",
]
