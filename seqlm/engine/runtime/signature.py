"""What a back end knows of the function around a program."""

from collections.abc import Callable, Collection, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from seqlm.engine.runtime.program import Value


class Numbers(IntEnum):
    """Which Python numbers an input takes without a look from `convert`."""

    NONE = 0
    EXACT = 1  # those that its dtype holds
    ROUNDED = 2  # and any float


class Signature(NamedTuple):
    """A call's arguments stand for the first inputs, and the others are read from their `cells`."""

    inputs: Sequence[Value]
    cells: Sequence[list[Any]]
    updated: Sequence[int]  # the inputs that the last results are the new values of
    mutable: Collection[int]  # the inputs whose arrays may be overwritten
    numbers: Sequence[Numbers]
    convert: Callable[[int, Any], Any]  # makes a value into an array that fits an input, or raises
