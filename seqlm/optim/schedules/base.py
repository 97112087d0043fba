"""The base of all schedules."""

import inspect
import json
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TypeAlias, overload

import aesara
import aesara.tensor as at
import numpy as np
from aesara.graph import Variable

from seqlm.core.atomic import StrPath
from seqlm.core.checks import check_number, check_positive
from seqlm.core.errors import ArgumentError
from seqlm.core.state import opened
from seqlm.core.store import State
from seqlm.engine.compilation import function
from seqlm.engine.variables import Shared, Tensor, as_tensor, assign, read_variables, save_variables
from seqlm.model import groups
from seqlm.model.sections import Label, Sections
from seqlm.optim.registry import Config, Registry

_registry: "Registry[LearningRateSchedule]" = Registry("schedule")
register = _registry.register
"""`register(cls)` lets `deserialize` find a class by its name. It works as a decorator."""
serialize = _registry.serialize
"""`serialize(instance)` gives the class's name and the settings of a schedule, as JSON values."""
deserialize = _registry.deserialize
"""`deserialize(config, custom_objects=None)` builds a schedule from those, or from Keras's."""

_REMEDY = "give each schedule a name= of its own"

Number: TypeAlias = np.float64 | Tensor  # one formula serves both


class LearningRateSchedule:
    """The base class of the schedules: `schedule(step)` is a rate. The first update is step 0.

    A subclass defines `rate`, or `__call__` as in Keras, and `get_variables` if it has state to
    save. It is serializable if it keeps each argument of its constructor in an attribute of that
    name.
    """

    def rate(self, step: Number, xp: ModuleType) -> Number:
        """The rate at a float64 `step`. `xp` is `numpy` or, for a graph, `aesara.tensor`."""
        raise NotImplementedError(f"{type(self).__name__} must define rate(step, xp)")

    @overload
    def __call__(self, step: float) -> float: ...

    @overload
    def __call__(self, step: Sequence[float] | np.ndarray) -> np.ndarray: ...

    @overload
    def __call__(self, step: Tensor) -> Tensor: ...

    def __call__(
        self, step: float | Sequence[float] | np.ndarray | Tensor
    ) -> float | np.ndarray | Tensor:
        """A float for a number, an array for several, and a graph for a symbolic step."""
        if isinstance(step, Variable):
            step = as_tensor("step", step, "float64", ndim=0)
            with aesara.config.change_flags(floatX="float64"):  # the type of Python's constants
                return at.cast(at.as_tensor(self.rate(step, at)), "float64")
        if np.ndim(step):
            return np.array([self(one) for one in np.asarray(step)], "float64")
        step = step.item() if isinstance(step, np.ndarray) else step
        with np.errstate(all="ignore"):
            return float(self.rate(np.float64(check_number("step", step, 0)), np))

    def report(self, metric: float) -> None:
        """Tell the schedule a validation result. Most have no use for it."""

    def get_variables(self) -> dict[str, Shared]:
        """What the schedule remembers, by name. Most remember nothing."""
        return {}

    def get_state(self, state: State) -> None:
        """Write what the schedule remembers to an HDF5 file. An optimizer does this for its own."""
        if self.get_variables():
            sections, label = Sections(state, groups.SCHEDULE), self._label()
            own = sections.where(lambda found: found in (label, None))
            remedy = f"another {label} has just been saved there; {_REMEDY}"
            save_variables(state, self._by_path(sections.claim(self, label, own, remedy)))

    def set_state(self, state: State | StrPath) -> None:
        """Read what `get_state` wrote, from an open file or a path."""
        if self.get_variables():
            with opened(state) as source:
                sections = Sections(source, groups.SCHEDULE)
                prefix = sections.best_match(self._label(), _REMEDY)
                assign(read_variables(source, self._by_path(prefix)))
                sections.hand_over(prefix, self)

    def get_config(self) -> Config:
        """The constructor's arguments."""
        names = list(inspect.signature(type(self)).parameters)
        if missing := [name for name in names if not hasattr(self, name)]:
            raise ArgumentError(
                f"{type(self).__name__} must define get_config, or have an attribute {missing[0]}"
            )
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_config(cls, config: Mapping[str, object]) -> "LearningRateSchedule":
        """Build from `get_config`'s result."""
        return cls(**config)

    def __repr__(self) -> str:
        try:
            arguments = ", ".join(f"{key}={value!r}" for key, value in self.get_config().items())
        except ArgumentError:
            arguments = "..."
        return f"{type(self).__name__}({arguments})"

    def _label(self) -> Label:
        return Label(getattr(self, "name", None) or type(self).__name__, self.summary())

    def summary(self) -> str:
        """Its settings as text that is the same in every run, as far as they are known."""
        try:
            return json.dumps(serialize(self), default=lambda value: type(value).__name__)
        except ArgumentError:
            return type(self).__name__

    def _by_path(self, prefix: str) -> dict[str, Shared]:
        variables = self.get_variables().items()
        return {f"{prefix}{groups.SCHEDULE}/{name}": variable for name, variable in variables}


def evaluate(value: float | Tensor) -> float:
    """The number that a schedule gave, even if it gave it as a graph."""
    return float(function([], value)() if isinstance(value, Variable) else value)


def current(variable: Shared, xp: ModuleType) -> Number:
    """A variable's value for NumPy, and the variable itself for a graph."""
    return variable.get_value() if xp is np else variable


def check_steps(name: str, value: object) -> float:
    """A positive number of steps. An integer stays one, as in Keras's configurations."""
    steps = check_positive(name, value)
    return int(steps) if steps.is_integer() else steps
