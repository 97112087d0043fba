"""Moved to `outputs`."""

from seqlm.commands.outputs import (  # noqa: F401
    new_figure,
    save_figure,
)
