"""Moved to `options`."""

from seqlm.commands.options import (  # noqa: F401
    add_encoding_argument,
    add_output_argument,
)
