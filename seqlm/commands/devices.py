"""Moved to `options`."""

from seqlm.commands.options import (  # noqa: F401
    add_device_arguments,
    default_device,
)
