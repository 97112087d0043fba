"""Architecture descriptions, and the language model that is built from one."""

from importlib import import_module
from typing import TYPE_CHECKING

from seqlm.model.architecture import Architecture

if TYPE_CHECKING:
    from seqlm.network.network import Network
    from seqlm.network.recurrentstate import RecurrentState
    from seqlm.network.stepper import Stepper

__all__ = ["Architecture", "Network", "RecurrentState", "Stepper"]


def __getattr__(name: str) -> object:
    """An `Architecture` can be read without waiting for Aesara."""
    if name in __all__:
        return getattr(import_module(f"{__name__}.{name.lower()}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
