"""Arrays where a number or a truth value is due, which NumPy has come to refuse."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from seqlm.compat.helpers import helper
from seqlm.compat.libraries.shortcuts import PLAIN, shortcut

_OF_ONE_NUMBER = "ceil exp fabs floor isinf isnan log log10 log1p pow sqrt tanh"


@helper
def single(value: Any) -> Any:
    """The element of an array that has only one. Anything else comes back as it is."""
    return value.reshape(())[()] if isinstance(value, np.ndarray) and value.size == 1 else value


@helper
def interpolate(template: str, values: Any) -> str:
    """`template % values`."""
    try:
        return template % values
    except TypeError:
        values = tuple(map(single, values)) if isinstance(values, tuple) else single(values)
    return template % values


@helper
def beside_empty_list(value: Any) -> Any:
    """In `value == []`, an array of another shape was simply unequal."""
    return value.tolist() if isinstance(value, np.ndarray) else value


@helper
def beside_none_or_text(value: Any) -> Any:
    """In `if value == None` or `== "auto"`, an array of numbers was simply unequal."""
    is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biufc"
    return 0 if is_numeric else value


@helper
def as_condition(value: Any) -> Any:
    """An empty array was false."""
    return False if isinstance(value, np.ndarray) and not value.size else value


for _helper in (as_condition, beside_empty_list, beside_none_or_text, single):
    shortcut(_helper, "a", a=PLAIN)


def changes_of_math(math: ModuleType) -> dict[str, Callable[..., Any]]:
    return {name: partial(_of_singles, getattr(math, name)) for name in _OF_ONE_NUMBER.split()}


def _of_singles(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*map(single, arguments))
