"""Recurrent language models on Aesara, and a home for Theano-era work."""

from importlib import import_module
from typing import TYPE_CHECKING

from seqlm.core.errors import (
    ArgumentError,
    DeviceError,
    ExportError,
    IncompatibleStateError,
    InputError,
    NumberError,
    SeqlmError,
    SeqlmWarning,
    TheanoConfigurationError,
)
from seqlm.engine import startup

if TYPE_CHECKING:  # for editors and mypy; `__getattr__` imports these when they are used
    from seqlm import compat as compat
    from seqlm import estimator as estimator
    from seqlm import lattice as lattice
    from seqlm import migrate as migrate
    from seqlm import network as network
    from seqlm import nn as nn
    from seqlm import optim as optim
    from seqlm import ranks as ranks
    from seqlm import scoring as scoring
    from seqlm import text as text
    from seqlm import training as training
    from seqlm.core.state import open_state
    from seqlm.engine.compilation import function
    from seqlm.engine.loading import LoadReport
    from seqlm.engine.parameters import Parameters
    from seqlm.exporting.function import export
    from seqlm.model.architecture import Architecture
    from seqlm.network import Network, RecurrentState
    from seqlm.scoring import TextSampler, TextScorer, load
    from seqlm.text import Vocabulary
    from seqlm.training.clustering import cluster
    from seqlm.training.session import train

__version__ = "0.2.0"
__all__ = [
    "Architecture",
    "ArgumentError",
    "DeviceError",
    "ExportError",
    "IncompatibleStateError",
    "InputError",
    "LoadReport",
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
    "cluster",
    "export",
    "function",
    "load",
    "open_state",
    "train",
]

# Aesara takes a second to import, so nothing that needs it loads before it is used.
_HOMES = {
    "Architecture": "model.architecture",
    "LoadReport": "engine.loading",
    "Network": "network",
    "Parameters": "engine.parameters",
    "RecurrentState": "network",
    "TextSampler": "scoring",
    "TextScorer": "scoring",
    "Vocabulary": "text",
    "cluster": "training.clustering",
    "export": "exporting.function",
    "function": "engine.compilation",
    "load": "scoring",
    "open_state": "core.state",
    "train": "training.session",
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


def _import(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f"seqlm.{_HOMES[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"seqlm.{name}")
    raise AttributeError(f"module 'seqlm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES, "__version__"])


if not TYPE_CHECKING:  # or mypy would accept any name
    __getattr__ = _import

startup.patch_aesara_on_import()
