"""An optimizer's variables in a state file, laid out as TheanoLM has them."""

from collections.abc import Collection
from typing import Any

import h5py
import numpy as np

from seqlm.backend import shards
from seqlm.backend.errors import IncompatibleStateError
from seqlm.backend.state import file_name, read_array, write_array
from seqlm.backend.variables import Shared, layout_of, shape_of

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


class StoredSlots:
    """The datasets that end in one of `suffixes`, kept until their variables are known."""

    def __init__(self, state: h5py.Group, suffixes: Collection[str]) -> None:
        self._arrays: dict[str, np.ndarray] = {}
        self._orders = shards.stored_orders(state)

        def visit(path: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset) and path.endswith(tuple(suffixes)):
                self._arrays[path] = item[()]

        state.visititems(visit)

    def take(self, path: str, variable: Shared, suffix: str) -> np.ndarray:
        """Remove and return the slot `path` of `variable`."""
        path, layout = path.lstrip("/"), layout_of(variable)._replace(suffix=suffix)
        names = shards.datasets(self._arrays, path, layout, self._orders)
        value = shards.read(self._arrays, path, names, shape_of(variable), variable.dtype)
        for name in names:
            del self._arrays[name]
        return value

    def get_state(self, state: h5py.Group) -> None:
        for path, value in self._arrays.items():
            write_array(state, path, value)
