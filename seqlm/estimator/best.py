"""The weights that have done best on validation data, while a `fit` goes on."""

from collections.abc import Sequence
from typing import NamedTuple

import h5py
import numpy as np

from seqlm.core.state import read_array
from seqlm.engine.variables import Shared, shape_of
from seqlm.model import groups

_GROUP = f"{groups.ESTIMATOR}/best"


class Best(NamedTuple):
    """Its loss is not kept, since a resumed run may validate on other data."""

    step: int
    values: list[np.ndarray]

    @classmethod
    def of(cls, step: int, variables: Sequence[Shared]) -> "Best":
        return cls(step, [variable.get_value() for variable in variables])

    def restore(self, variables: Sequence[Shared]) -> None:
        for variable, value in zip(variables, self.values, strict=True):
            variable.set_value(value)

    def get_state(self, state: h5py.Group) -> None:
        state.require_group(_GROUP).attrs["step"] = self.step
        for number, value in enumerate(self.values):
            state[f"{_GROUP}/{number}"] = value

    @classmethod
    def from_state(cls, state: h5py.Group, variables: Sequence[Shared]) -> "Best | None":
        if _GROUP not in state:
            return None
        values = [
            read_array(state, f"{_GROUP}/{number}", shape_of(variable), variable.dtype)
            for number, variable in enumerate(variables)
        ]
        return cls(int(state[_GROUP].attrs["step"]), values)
