"""Recurrent language models on Aesara, and a home for Theano-era work."""

from importlib import import_module
from typing import Any

from seqlm.core.errors import (
    ArgumentError,
    DeviceError,
    IncompatibleStateError,
    InputError,
    NumberError,
    SeqlmError,
    SeqlmWarning,
    TheanoConfigurationError,
)
from seqlm.engine import startup

__version__ = "0.1.0"
__all__ = [
    "Architecture",
    "ArgumentError",
    "DeviceError",
    "IncompatibleStateError",
    "InputError",
    "Network",
    "NumberError",
    "Parameters",
    "RecurrentState",
    "SeqlmError",
    "SeqlmWarning",
    "TextSampler",
    "TextScorer",
    "TheanoConfigurationError",
    "Vocabulary",
    "function",
    "load",
    "open_state",
]

# Aesara takes a second to import, so nothing that needs it loads before it is used.
_HOMES = {
    "Architecture": "model.architecture",
    "Network": "network",
    "Parameters": "engine.parameters",
    "RecurrentState": "network",
    "TextSampler": "scoring",
    "TextScorer": "scoring",
    "Vocabulary": "text",
    "function": "engine.compilation",
    "load": "scoring",
    "open_state": "core.state",
}
_SUBMODULES = (
    "compat",
    "estimator",
    "lattice",
    "migrate",
    "network",
    "nn",
    "optim",
    "ranks",
    "scoring",
    "text",
    "training",
)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"seqlm.{_HOMES[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"seqlm.{name}")
    raise AttributeError(f"module 'seqlm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES, "__version__"])


startup.mend_aesara_on_import()
