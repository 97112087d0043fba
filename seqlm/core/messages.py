"""What the commands and the functions behind them need to word a message."""

import warnings

from seqlm.core.errors import SeqlmWarning

HIGH_UNKNOWN_SHARE = 0.1  # from here on, the share of unknown words is a warning


def warn(message: str) -> None:
    warnings.warn(message, SeqlmWarning, stacklevel=2)


def flag(name: str) -> str:
    """How the command line spells a keyword."""
    return "--" + name.replace("_", "-")
