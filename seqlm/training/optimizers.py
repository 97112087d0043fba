"""The optimization methods as settings of `seqlm.optim`, and the annealed rate."""

from collections.abc import Mapping
from typing import Any, TypeAlias, get_args

import numpy as np

from seqlm import optim
from seqlm.core.checks import check_positive, choose
from seqlm.engine.variables import Shared
from seqlm.optim import schedules
from seqlm.optim.registry import CustomObjects
from seqlm.optim.schedules import LearningRateSchedule
from seqlm.training.options import USUAL_ADAM_RATE, Method, Options

Rate: TypeAlias = float | LearningRateSchedule


def build_optimizer(
    method: str,
    learning_rate: Rate,
    *,
    momentum: float = Options.momentum,
    gradient_decay_rate: float = Options.gradient_decay_rate,
    sqr_gradient_decay_rate: float = Options.sqr_gradient_decay_rate,
    epsilon: float = Options.numerical_stability_term,
    max_gradient_norm: float | None = Options.gradient_normalization,
    **options: Any,
) -> optim.Optimizer:
    """The optimizer for a method's name. `options` are those of `optim.Optimizer`."""
    nesterov = {"momentum": momentum, "nesterov": True}
    rooted = {"epsilon": epsilon, "epsilon_inside_root": True}
    rmsprop = {"rho": gradient_decay_rate, "initial_accumulator_value": 1.0, **rooted}
    adam = {"beta_1": gradient_decay_rate, "beta_2": sqr_gradient_decay_rate, "epsilon": epsilon}
    methods: dict[str, tuple[Any, dict[str, Any]]] = {
        "sgd": (optim.SGD, {}),
        "nesterov": (optim.SGD, nesterov),
        "adagrad": (optim.Adagrad, {"initial_accumulator_value": 0.0, **rooted}),
        "adadelta": (optim.Adadelta, {"rho": gradient_decay_rate, "epsilon": epsilon}),
        "rmsprop-sgd": (optim.RMSprop, rmsprop),
        "rmsprop-nesterov": (optim.RMSprop, rmsprop | nesterov),
        "adam": (optim.Adam, adam),
        "lazy-adam": (optim.LazyAdam, adam),
    }
    rule, settings = choose("the optimization method", method, methods)
    if method in ("sgd", "nesterov") and max_gradient_norm is not None:
        # Here the direction is the gradient, so one pass for its norm serves both limits.
        other = options.get("global_clipnorm") or max_gradient_norm
        options["global_clipnorm"], max_gradient_norm = min(other, max_gradient_norm), None
    return rule(learning_rate, update_clipnorm=max_gradient_norm, **settings, **options)


def unclipped_adam(options: Options, rate: Rate) -> Options:
    """Adam moves each weight by about the rate, which TheanoLM's limit cuts to a tiny part.

    That suits TheanoLM's large rates, but at Adam's usual ones next to nothing is learned.
    """
    if not options.uses_adam or options.clip_adam:
        return options
    steps = [0, *(2**power for power in range(20))]
    peak = np.max(rate(steps)) if isinstance(rate, LearningRateSchedule) else rate
    return options.with_defaults(gradient_normalization=0.0) if peak <= USUAL_ADAM_RATE else options


def method_with_slots(suffixes: set[str]) -> str | None:
    """The method that keeps arrays with just these suffixes beside each parameter."""
    own = suffixes - {"_gradient", "_average"}  # the last gradient, or averaging, of any method
    for method in get_args(Method):
        if own == {slot.suffix for slot in build_optimizer(method, 1.0).slots().values()}:
            return method
    return None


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
