"""What the commands and the functions behind them need to word a message."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches

from seqlm.core.errors import SeqlmWarning

HIGH_UNKNOWN_SHARE = 0.1  # from here on, the share of unknown words is a warning


def warn(message: str) -> None:
    warnings.warn(message, SeqlmWarning, stacklevel=2)


def flag(name: str) -> str:
    """How the command line spells a keyword."""
    return "--" + name.replace("_", "-")


def guess(name: str, known: Iterable[str]) -> str:
    """The end of a message about a name that is not known, if a known one is like it."""
    matches = get_close_matches(name[:100], list(known), n=1)
    return f"; is {matches[0]} meant?" if matches else ""
