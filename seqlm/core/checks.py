"""Checks of arguments and of optional packages, worded alike everywhere."""

import math
import re
from collections.abc import Mapping
from importlib import import_module
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from seqlm.core.errors import ArgumentError, SeqlmError

Choice = TypeVar("Choice")


def check_integer(name: str, value: Any, minimum: int = 1) -> int:
    """Return `value` as an int, if it is a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ArgumentError(f"{name} must be an integer of at least {minimum}, not {value!r}")
    return int(value)


def check_number(
    name: str, value: Any, minimum: float = -math.inf, maximum: float = math.inf
) -> float:
    """Return `value` as a float, if it is finite and within the inclusive bounds."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ArgumentError(f"{name} must be a finite number, not {value!r}")
    if not minimum <= float(value) <= maximum:
        bounds = f"at least {minimum}" if maximum == math.inf else f"in [{minimum}, {maximum}]"
        raise ArgumentError(f"{name} must be {bounds}, not {value!r}")
    return float(value)


def check_positive(name: str, value: Any) -> float:
    """Return `value` as a float, if it is finite and above zero."""
    if check_number(name, value) <= 0:
        raise ArgumentError(f"{name} must be above 0, not {value!r}")
    return float(value)


def check_rate(name: str, value: Any) -> float:
    """Return `value` as a float, if it is in [0, 1)."""
    if not 0 <= check_number(name, value) < 1:
        raise ArgumentError(f"{name} must be in [0, 1), not {value!r}")
    return float(value)


def check_flag(name: str, value: Any) -> bool:
    """Return `value` as a bool, if it is Python's or NumPy's."""
    if not isinstance(value, bool | np.bool_):
        raise ArgumentError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_pattern(name: str, value: Any) -> re.Pattern[str]:
    """Compile a regular expression."""
    try:
        return re.compile(value)
    except (re.error, TypeError) as error:
        raise ArgumentError(f"{name}: {value!r} is no regular expression: {error}") from None


def choose(name: str, value: Any, choices: Mapping[str, Choice]) -> Choice:
    """Look `value` up, and list the choices if it is not among them."""
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return choices[value]


def import_extra(module: str) -> Any:
    """Import a module of an optional package, or say what to install."""
    extra = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError:
        raise SeqlmError(f"this needs the {extra} package: pip install {extra}") from None
