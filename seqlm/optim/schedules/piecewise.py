"""Schedules in pieces."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

from seqlm.core.checks import check_number
from seqlm.core.errors import ArgumentError
from seqlm.engine.variables import Shared
from seqlm.optim.registry import Config, CustomObjects
from seqlm.optim.schedules.base import (
    LearningRateSchedule,
    Number,
    deserialize,
    evaluate,
    register,
    serialize,
)


def _check_boundaries(boundaries: Iterable[float], pieces: int, name: str) -> list[float]:
    steps = [check_number("a boundary", boundary, 0) for boundary in boundaries]
    if any(earlier >= later for earlier, later in pairwise(steps)):
        raise ArgumentError(f"boundaries must increase, but they are {steps}")
    if pieces != len(steps) + 1:
        raise ArgumentError(f"{len(steps)} boundaries need {len(steps) + 1} {name}, not {pieces}")
    return [int(step) if step.is_integer() else step for step in steps]


@register
class PiecewiseConstantDecay(LearningRateSchedule):
    """One of `values` between each two `boundaries`. A boundary still has the earlier value.

    >>> PiecewiseConstantDecay([10], [1.0, 0.1])([10, 11]).tolist()
    [1.0, 0.1]
    """

    def __init__(
        self, boundaries: Iterable[float], values: Iterable[float], name: str | None = None
    ) -> None:
        self.values = [check_number("a value", value, 0) for value in values]
        self.boundaries = _check_boundaries(boundaries, len(self.values), "values")
        self.name = name

    def rate(self, step: Number, xp: ModuleType) -> Number:
        passed = xp.sum(step > np.array(self.boundaries, "float64"))
        return xp.sum(xp.where(abs(passed - np.arange(len(self.values))), 0, np.array(self.values)))


@register
class JoinSchedules(LearningRateSchedule):
    """One schedule or constant after another. Each takes over at its boundary, from its step 0.

    >>> JoinSchedules([2.0, PiecewiseConstantDecay([5], [1.0, 0.5])], [10])([9, 10, 16]).tolist()
    [2.0, 1.0, 0.5]
    """

    def __init__(
        self,
        schedules: Iterable[LearningRateSchedule | float],
        boundaries: Iterable[float],
        name: str | None = None,
    ) -> None:
        self.schedules = [
            piece if isinstance(piece, LearningRateSchedule) else check_number("a rate", piece, 0)
            for piece in schedules
        ]
        self.boundaries = _check_boundaries(boundaries, len(self.schedules), "schedules")
        self.name = name

    def rate(self, step: Number, xp: ModuleType) -> Number:
        rate = None
        for start, piece in zip([0, *self.boundaries], self.schedules, strict=True):
            value: Any = piece
            if isinstance(piece, LearningRateSchedule):
                value = piece(xp.maximum(step - start, 0))
                value = evaluate(value) if xp is np else value
            rate = value if rate is None else xp.where(step < start, rate, value)
        return rate

    def report(self, metric: float) -> None:
        for piece in self._pieces().values():
            piece.report(metric)

    def get_variables(self) -> dict[str, Shared]:
        return {
            f"{index}/{name}": variable
            for index, piece in self._pieces().items()
            for name, variable in piece.get_variables().items()
        }

    def get_config(self) -> Config:
        pieces = [p if isinstance(p, float) else serialize(p) for p in self.schedules]
        return {**super().get_config(), "schedules": pieces}

    @classmethod
    def from_config(
        cls, config: Mapping[str, object], custom_objects: CustomObjects = None
    ) -> "JoinSchedules":
        arguments: dict[str, Any] = dict(config)  # the constructor checks them
        pieces = [
            deserialize(piece, custom_objects) if isinstance(piece, Mapping) else piece
            for piece in arguments.pop("schedules", ())
        ]
        return cls(pieces, **arguments)

    def _pieces(self) -> dict[int, LearningRateSchedule]:
        return {i: piece for i, piece in enumerate(self.schedules) if not isinstance(piece, float)}
