"""A learning rate that annealing has lowered."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from seqlm.core.checks import check_positive
from seqlm.engine.variables import Shared
from seqlm.optim import schedules
from seqlm.optim.registry import CustomObjects
from seqlm.optim.schedules import LearningRateSchedule

Rate: TypeAlias = float | LearningRateSchedule


@schedules.register
class AnnealedSchedule(LearningRateSchedule):
    """Another schedule, times `scale`."""

    def __init__(self, schedule: LearningRateSchedule, scale: float) -> None:
        self.schedule, self.scale = schedule, check_positive("scale", scale)

    def __call__(self, step: Any) -> Any:
        return self.schedule(step) * self.scale

    def report(self, metric: float) -> None:
        self.schedule.report(metric)

    def get_variables(self) -> dict[str, Shared]:
        return self.schedule.get_variables()

    def get_config(self) -> dict[str, Any]:
        return {"schedule": schedules.serialize(self.schedule), "scale": self.scale}

    @classmethod
    def from_config(
        cls, config: Mapping[str, Any], custom_objects: CustomObjects = None
    ) -> "AnnealedSchedule":
        return cls(
            schedules.deserialize(config.get("schedule", {}), custom_objects), config["scale"]
        )


def scaled(rate: Rate, scale: float) -> Rate:
    """A number or a schedule, times `scale`."""
    if scale == 1:
        return rate
    return AnnealedSchedule(rate, scale) if isinstance(rate, LearningRateSchedule) else rate * scale
