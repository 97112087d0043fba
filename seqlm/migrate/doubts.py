"""Where a file can be read in several ways that are all in use."""

from collections.abc import Mapping, Sequence
from typing import Any

from seqlm.core.errors import ArgumentError


class Undecided(ArgumentError):
    """The message names the option that settles it. Each reading is the options that choose it."""

    def __init__(self, message: str, readings: Sequence[Mapping[str, Any]] = ()) -> None:
        super().__init__(message)
        self.readings = readings


class UnknownWindowError(Undecided):
    """No text can tell a window's length, but it can settle the other doubts without it."""
