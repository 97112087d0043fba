"""TheanoLM's seven optimization methods, as settings of `seqlm.optim`."""

from typing import Any

from seqlm import optim
from seqlm.core.checks import choose
from seqlm.training.annealing import Rate
from seqlm.training.options import Options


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
    }
    rule, settings = choose("the optimization method", method, methods)
    if method in ("sgd", "nesterov") and max_gradient_norm is not None:
        # Here the direction is the gradient, so one pass for its norm serves both limits.
        other = options.get("global_clipnorm") or max_gradient_norm
        options["global_clipnorm"], max_gradient_norm = min(other, max_gradient_norm), None
    return rule(learning_rate, update_clipnorm=max_gradient_norm, **settings, **options)
