"""Moved to `outputs`."""

from seqlm.commands.outputs import (  # noqa: F401
    check_apart,
    check_outputs,
    is_device,
)
