"""Moved to `options`."""

from seqlm.commands.options import (  # noqa: F401
    amount,
    count,
    fraction,
    logarithm_base,
    positive,
    size,
)
