"""The options that a model's file stores, and that a resumed run keeps."""

import json
import os
from collections.abc import Mapping
from typing import Any

from seqlm.core.atomic import StrPath
from seqlm.core.errors import ArgumentError, IncompatibleStateError
from seqlm.core.messages import flag, warn
from seqlm.optim import schedules
from seqlm.text import Corpus, open_text
from seqlm.training.optimizers import Rate
from seqlm.training.options import DEFAULT_LEARNING_RATE, Options

_REMEMBERED = """
    stream batch_size sequence_length sampling weights optimization_method momentum
    gradient_decay_rate sqr_gradient_decay_rate numerical_stability_term ema_momentum average_from
    gradient_normalization global_clipnorm clipnorm clipvalue l1_regularization l2_regularization
    weight_decay cost num_noise_samples noise_distribution noise_dampening noise_sharing exclude_unk
    validation_frequency validation_samples patience activation_penalty change_penalty
"""
# With another of these, the stored place or the best perplexity would mean something else.
_FIXED = ("stream", "exclude_unk")


def settings_of(options: Options, before: dict[str, Any]) -> dict[str, Any]:
    """The options as JSON values. The learning rate, unless it is given, is the one of `before`."""
    rate = options.learning_rate or before.get("learning_rate", DEFAULT_LEARNING_RATE)
    if options.learning_rate_schedule is not None:
        rate = _read_schedule(options.learning_rate_schedule, options.encoding)
    settings = {name: getattr(options, name) for name in _REMEMBERED.split()}
    for name in _FIXED:
        if before.get(name, settings[name]) != settings[name]:
            raise IncompatibleStateError(
                f"{options.path} was trained {'with' if before[name] else 'without'} {flag(name)}"
            )
    return before | settings | {"learning_rate": rate}


def learning_rate(settings: dict[str, Any]) -> Rate:
    rate = settings["learning_rate"]
    return schedules.deserialize(rate) if isinstance(rate, dict) else rate


def note_validation_text(settings: dict[str, Any], text: Corpus, model_path: StrPath) -> None:
    """Perplexities on two texts cannot be compared, so a model keeps to its first."""
    present = {"name": text.names[0], "tokens": text.num_tokens, "hash": text.fingerprint}
    before = settings.setdefault("validation_text", present)
    if before["hash"] != present["hash"]:
        raise IncompatibleStateError(
            f"{model_path} was validated on another text: {before['name']} with "
            f"{before['tokens']} tokens, not {present['name']} with {present['tokens']}"
        )


def warn_of_changes(before: dict[str, Any], settings: dict[str, Any]) -> None:
    for name, old in before.items():
        if old != settings[name]:
            warn(f"{flag(name)} was {_show(old)}, and is now {_show(settings[name])}")


def _show(value: Any) -> str:
    if value is None or value == []:
        return "not given"
    return value if isinstance(value, str) else json.dumps(value)


def _read_schedule(given: Any, encoding: str | None) -> dict[str, Any]:
    where = "--learning-rate-schedule"
    if isinstance(given, str | os.PathLike) and not str(given).lstrip().startswith(("{", "[")):
        with open_text(given, encoding) as file:
            given, where = "\n".join(file), file.name
    try:
        config = given if isinstance(given, str | Mapping) else schedules.serialize(given)
        return schedules.serialize(schedules.deserialize(config))
    except ArgumentError as error:
        raise ArgumentError(f"{where}: {error}") from None
