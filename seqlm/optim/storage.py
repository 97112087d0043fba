"""An optimizer's counts and rate in a state file, laid out as TheanoLM has them."""

from typing import Any

import h5py
import numpy as np

from seqlm.core.errors import IncompatibleStateError
from seqlm.core.state import file_name, read_array

GROUP = "seqlm/optimizer"
THEANOLM_GROUP = "optimizer"
TIMESTEP = "optimizer/timestep"


def stored_number(state: h5py.Group, group: str, name: str) -> Any:
    """An attribute of a group, or None if either is absent."""
    value = state[group].attrs.get(name) if group in state else None
    if value is not None and not (isinstance(value, np.number) and 0 <= value < np.inf):
        raise IncompatibleStateError(
            f"{file_name(state)}: {group} has {name}={value!r}; expected a number of at least 0"
        )
    return value


def stored_iterations(state: h5py.Group) -> int:
    """TheanoLM counts updates only for Adam."""
    iterations = stored_number(state, GROUP, "iterations")
    if iterations is None and TIMESTEP in state:
        iterations = read_array(state, TIMESTEP, (), "float64")
    return int(iterations or 0)


def write_rate(state: h5py.Group, rate: float, dtype: str) -> None:
    """TheanoLM resumes only from a rate in the weights' precision, so the exact one goes apart."""
    state.require_group(THEANOLM_GROUP).attrs["learning_rate"] = np.array(rate, dtype)
    state.require_group(GROUP).attrs["learning_rate"] = rate


def stored_rate(state: h5py.Group) -> Any:
    """The exact rate, unless TheanoLM has changed its own since."""
    rate, exact = (stored_number(state, g, "learning_rate") for g in (THEANOLM_GROUP, GROUP))
    return exact if None not in (rate, exact) and type(rate)(exact) == rate else rate
