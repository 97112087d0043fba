"""What an optimizer's configuration meant in the release of Keras that wrote it.

No configuration names its release, but its keys tell:

| Keras                    | Keys                                     |
| ------------------------ | ---------------------------------------- |
| to 1.0.6                 | `lr` and `name`                          |
| to 2.2, and tf.keras 1   | `lr`                                     |
| 2.3                      | `decay` or `schedule_decay`, no `name`   |
| to 2.10, and seqlm       | `name`                                   |
| from 2.11                | `ema_overwrite_frequency`                |

No release wrote any other, so that is taken as the arguments of seqlm's constructor.
"""

from collections.abc import Collection, Mapping
from typing import Any

from seqlm.core.errors import ArgumentError
from seqlm.core.messages import warn

Config = dict[str, Any]

_LIMITS = ("clipnorm", "global_clipnorm", "clipvalue")
# The first change nothing while they are None, and the others never do.
_INERT = ("ema_overwrite_frequency", "loss_scale_factor")
_EXECUTION = ("is_legacy_optimizer", "jit_compile")


def translated(given: Mapping[str, Any], rules: Collection[str]) -> Config:
    """The arguments with the same meaning, for a class that is or extends the named `rules`."""
    config = {
        key: value
        for key, value in given.items()
        if key not in _EXECUTION
        and not (key in _INERT and value is None)
        and not (key in _LIMITS and value == 0)
    }
    if not config.get("use_ema"):  # tf_keras's RMSprop has 100 by default
        config.pop("ema_overwrite_frequency", None)
    if lacking := [f"{key}={config[key]!r}" for key in _INERT if key in config]:
        raise ArgumentError(
            f"seqlm's optimizers cannot do what {lacking[0]} asks; set it to None to train without"
        )
    if "ema_overwrite_frequency" in given:
        return _from_2_11(config, rules)
    if "lr" in config or ("name" not in config and config.keys() & {"decay", "schedule_decay"}):
        return _before_2_4(config, rules)
    if "Nadam" in rules and "schedule_decay" not in config and "decay" in config:
        config["schedule_decay"] = config.pop("decay")
    return config


def with_epsilon_placed(config: Mapping[str, Any]) -> Config:
    """For Adagrad and RMSprop, whose epsilon has moved out of the root and back in."""
    if "ema_overwrite_frequency" in config:
        return {"epsilon_inside_root": True, **config}
    if {"name", "lr"} <= config.keys() and "epsilon_inside_root" not in config:
        warn(
            "epsilon is added after the root, as from Keras 1.0.3 on; for an earlier release, "
            "give epsilon_inside_root=True"
        )
    return dict(config)


def _before_2_4(config: Config, rules: Collection[str]) -> Config:
    is_early = "lr" in config
    if is_early:
        config["learning_rate"] = config.pop("lr")
    if config.get("clipnorm") is not None and "global_clipnorm" not in config:
        config["global_clipnorm"] = config.pop("clipnorm")
        if config.get("clipvalue") is not None:
            config["clipvalue_last"] = True
        if is_early:
            warn(
                "clipnorm is taken as global_clipnorm, as in Keras before 2.4; if tf.keras 1 wrote "
                "the configuration, it limited each tensor, so set the optimizer's clipnorm instead"
            )
    if "Adagrad" in rules:
        config.setdefault("initial_accumulator_value", 0.0)
    return config


def _from_2_11(config: Config, rules: Collection[str]) -> Config:
    for outranked in [key for key in _LIMITS if config.get(key) is not None][1:]:
        del config[outranked]  # only the first applies
    if "Nadam" in rules:
        config.setdefault("schedule_decay", 1.0)
    return config
