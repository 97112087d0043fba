"""The optional libraries."""

from importlib import import_module
from typing import Any

from seqlm.core.errors import SeqlmError


def import_extra(module: str) -> Any:
    """Import a module of an optional package, or say what to install."""
    extra = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError:
        raise SeqlmError(f"this needs the {extra} package: pip install {extra}") from None
