"""`seqlm train`."""

import argparse
import logging

from seqlm.commands.messages import flag, warn
from seqlm.commands.train.options import add_arguments
from seqlm.core.errors import ArgumentError
from seqlm.engine import ranks

__all__ = ["add_arguments", "run"]

log = logging.getLogger(__name__)

_EXCLUSIVE = (
    ("learning_rate", "learning_rate_schedule"),
    ("ema_momentum", "average_from"),
    ("stream", "sampling"),
)
_SAMPLED = "cost", ("nce", "blackout")
# Options that only some values of another option have a use for.
_USED_WITH = {
    "momentum": ("optimization_method", ("nesterov", "rmsprop-nesterov")),
    "gradient_decay_rate": (
        "optimization_method",
        ("adadelta", "rmsprop-sgd", "rmsprop-nesterov", "adam"),
    ),
    "sqr_gradient_decay_rate": ("optimization_method", ("adam",)),
    "num_noise_samples": _SAMPLED,
    "noise_distribution": _SAMPLED,
    "noise_sharing": _SAMPLED,
    "noise_dampening": ("noise_distribution", ("unigram",)),
    "max_annealing_count": ("stopping_criterion", ("annealing-count",)),
}


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    if ranks.rank():
        logging.getLogger("seqlm").setLevel(logging.ERROR)
    _warn_of_idle_options(arguments)
    log.info("Training %s on %s.", arguments.model_path, ", ".join(arguments.training_set))

    from seqlm.commands.train.session import train

    return train(arguments)


def _check(arguments: argparse.Namespace) -> None:
    for pair in _EXCLUSIVE:
        values = [getattr(arguments, name) for name in pair]
        if all(value is not None and value is not False and value != [] for value in values):
            raise ArgumentError(f"give {flag(pair[0])} or {flag(pair[1])}, not both")
    files = len(arguments.training_set)
    for name in ("sampling", "weights"):
        if (given := len(getattr(arguments, name))) > files:
            raise ArgumentError(
                f"--{name} has {given} numbers, but --training-set has {files} files"
            )
    if arguments.sequence_length < 2 and not arguments.stream:
        raise ArgumentError("--sequence-length counts <s> too, so it must be at least 2")


def _warn_of_idle_options(arguments: argparse.Namespace) -> None:
    """These are no errors, as TheanoLM's recipes pass every option whatever the method."""
    parser = argparse.ArgumentParser()
    add_arguments(parser)
    for name, (deciding, users) in _USED_WITH.items():
        chosen = getattr(arguments, deciding)
        if getattr(arguments, name) != parser.get_default(name) and chosen not in users:
            warn(f"{flag(name)} has no effect with {flag(deciding)} {chosen}")
