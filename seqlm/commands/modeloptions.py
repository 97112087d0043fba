"""Moved to `options`."""

from seqlm.commands.options import (  # noqa: F401
    add_model_arguments,
    add_stream_arguments,
    open_model,
)
