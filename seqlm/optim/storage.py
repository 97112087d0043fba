"""An optimizer's variables in a state file, laid out as TheanoLM has them."""

from collections.abc import Collection, Mapping
from typing import Any

import h5py
import numpy as np

from seqlm.backend.errors import IncompatibleStateError
from seqlm.backend.state import file_name, read_array
from seqlm.backend.variables import Shared, shape_of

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


def read_variables(state: Any, variables: Mapping[str, Shared]) -> dict[Shared, np.ndarray]:
    return {v: read_array(state, path, shape_of(v), v.dtype) for path, v in variables.items()}


def arrays_by_suffix(state: h5py.Group, suffixes: Collection[str]) -> dict[str, np.ndarray]:
    """Every dataset whose name has one of the endings."""
    found = {}

    def visit(path: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and path.endswith(tuple(suffixes)):
            found[path] = item[()]

    state.visititems(visit)
    return found
