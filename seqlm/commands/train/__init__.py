"""`seqlm train`."""

import argparse
import logging

from seqlm.backend import ranks
from seqlm.backend.errors import ArgumentError
from seqlm.commands.train.options import add_arguments

__all__ = ["add_arguments", "run"]

log = logging.getLogger(__name__)

_EXCLUSIVE = (
    ("learning_rate", "learning_rate_schedule"),
    ("ema_momentum", "average_from"),
    ("stream", "sampling"),
)


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    if ranks.rank():
        logging.getLogger("seqlm").setLevel(logging.ERROR)
    log.info("Training %s on %s.", arguments.model_path, ", ".join(arguments.training_set))

    from seqlm.commands.train.session import train

    return train(arguments)


def _check(arguments: argparse.Namespace) -> None:
    for pair in _EXCLUSIVE:
        values = [getattr(arguments, name) for name in pair]
        if all(value is not None and value is not False and value != [] for value in values):
            first, second = (name.replace("_", "-") for name in pair)
            raise ArgumentError(f"give --{first} or --{second}, not both")
    files = len(arguments.training_set)
    for name in ("sampling", "weights"):
        if (given := len(getattr(arguments, name))) > files:
            raise ArgumentError(
                f"--{name} has {given} numbers, but --training-set has {files} files"
            )
    if arguments.sequence_length < 2 and not arguments.stream:
        raise ArgumentError("--sequence-length counts <s> too, so it must be at least 2")
