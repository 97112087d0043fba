"""The optional libraries."""

from importlib import import_module
from typing import Any

from seqlm.core.errors import SeqlmError


def import_extra(module: str) -> Any:
    """Import a module of the extra of the same name."""
    extra = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError:
        raise SeqlmError(f"this format needs the {extra} extra: pip install {extra}") from None
