"""An optimizer's settings, each a number, a variable, a callable or a schedule."""

import contextlib
from collections.abc import Callable, Collection
from functools import partial
from types import SimpleNamespace
from typing import Any, Protocol, TypeAlias

import numpy as np
from aesara.compile import SharedVariable
from aesara.graph import Variable
from aesara.graph.utils import MissingInputError

from seqlm.core.checks import check_flag, check_number
from seqlm.core.errors import ArgumentError
from seqlm.engine.ops.current import CurrentValues
from seqlm.engine.variables import Tensor, as_tensor
from seqlm.optim import schedules
from seqlm.optim.schedules import LearningRateSchedule
from seqlm.optim.schedules.base import evaluate

Value: TypeAlias = float | Variable | LearningRateSchedule | Callable[[], float] | None


class _Owner(Protocol):
    hyperparameters: "Hyperparameters"


def check_nonnegative(name: str, value: object) -> float:
    return check_number(name, value, 0)


class Hyperparameter:
    """An attribute of an optimizer. One that has an `off` value may also be None, to mean that."""

    name: str

    def __init__(
        self, check: Callable[[str, object], float] = check_nonnegative, off: float | None = None
    ) -> None:
        self.check, self.off = check, off

    def __set_name__(self, owner: type, name: str) -> None:
        vars(self).setdefault("name", name)  # any later name is another spelling

    def __get__(self, optimizer: _Owner, owner: type) -> Any:
        """Whatever was set. As a `Value`, `learning_rate *= 0.5` would not pass a type check."""
        return self if optimizer is None else optimizer.hyperparameters.values[self.name]

    def __set__(self, optimizer: _Owner, value: Value) -> None:
        optimizer.hyperparameters.assign(self, value)

    def number(self, value: object) -> float:
        return self.check(self.name, value.item() if isinstance(value, np.ndarray) else value)


class Flag:
    """An attribute of an optimizer that chooses its graph, and so is fixed once that is built."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, optimizer: _Owner, owner: type) -> bool:
        return self if optimizer is None else vars(optimizer)[self._name]

    def __set__(self, optimizer: _Owner, value: bool) -> None:
        value = check_flag(self._name, value)
        if optimizer.hyperparameters.is_compiled and value != vars(optimizer)[self._name]:
            raise ArgumentError(
                f"{self._name} cannot change once the updates are built; give it to the constructor"
            )
        vars(optimizer)[self._name] = value


class Hyperparameters:
    """The values of one optimizer's `Hyperparameter` attributes."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.latest: dict[str, float] = {}  # as the last update saw them
        self._kinds: dict[str, Hyperparameter] = {}
        self._compiled: Collection[str] | None = None

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None

    def assign(self, kind: Hyperparameter, value: Value) -> None:
        if isinstance(value, Variable):
            as_tensor(kind.name, value, ndim=0)
        elif not callable(value) and (value is not None or kind.off is None):
            value = kind.number(value)
        unforeseen = self._compiled is not None and kind.name not in self._compiled
        if unforeseen and not _is_off(kind, value):
            raise ArgumentError(
                f"{kind.name} was off when the updates were built, so they have no place for it; "
                "give it to the constructor, as a callable or a shared variable if it starts at 0"
            )
        self._kinds[kind.name], self.values[kind.name] = kind, value

    def is_on(self, name: str) -> bool:
        if self._compiled is not None:
            return name in self._compiled
        return not _is_off(self._kinds[name], self.values[name])

    def schedules(self) -> dict[str, LearningRateSchedule]:
        return {n: v for n, v in self.values.items() if isinstance(v, LearningRateSchedule)}

    def number(self, name: str, step: int) -> float:
        """The present value. A callable is called."""
        kind, value = self._kinds[name], self.values[name]
        if isinstance(value, LearningRateSchedule):
            return evaluate(value(step))
        if isinstance(value, SharedVariable):
            return float(value.get_value())
        if isinstance(value, Variable):
            with contextlib.suppress(MissingInputError):
                return evaluate(value)
            return self.latest.get(name, 0.0)  # it is an input of the training function
        if callable(value):
            return kind.number(value())
        return (kind.off or 0.0) if value is None else value

    def serialized(self, name: str) -> object:
        value = self.values[name]
        if isinstance(value, LearningRateSchedule):
            return schedules.serialize(value)
        return None if value is None else self.number(name, 0)

    def graph(self, step: Tensor, check: Callable[[], None]) -> SimpleNamespace:
        """A float64 scalar for each hyperparameter, or None for one that is off.

        Each update calls `check` before it reads them.
        """
        names = self._compiled = [name for name in self.values if self.is_on(name)]
        symbolic = {
            name: self.values[name]
            for name in names
            if isinstance(self.values[name], Variable | LearningRateSchedule)
        }
        graphs = [
            as_tensor(name, value(step) if callable(value) else value, "float64", ndim=0)
            for name, value in symbolic.items()
        ]
        read = partial(self._read, check, names, symbolic)
        settle = partial(self._settled, names, symbolic)
        scalars = CurrentValues(names, read, settle).make_node(step, *graphs).outputs
        return SimpleNamespace(
            **dict.fromkeys(self.values) | dict(zip(names, scalars, strict=True))
        )

    def _settled(
        self, names: list[str], symbolic: dict[str, Value], step: Tensor, *computed: Tensor
    ) -> list[Tensor | float]:
        graphs = {
            n: g for n, g in zip(symbolic, computed, strict=True) if self.values[n] is symbolic[n]
        }
        graphs |= {n: schedule(step) for n, schedule in self.schedules().items() if n not in graphs}
        return [graphs[name] if name in graphs else self.number(name, 0) for name in names]

    def _read(
        self,
        check: Callable[[], None],
        names: list[str],
        symbolic: dict[str, Value],
        step: np.ndarray,
        *computed: np.ndarray,
    ) -> list[float]:
        """The values at `step`. A `symbolic` one is as its graph `computed` it, until it is set."""
        check()
        held = {
            name: float(number)
            for (name, value), number in zip(symbolic.items(), computed, strict=True)
            if self.values[name] is value
        }
        self.latest = {n: held[n] if n in held else self.number(n, int(step)) for n in names}
        return list(self.latest.values())


def _is_off(kind: Hyperparameter, value: Value) -> bool:
    return value is None or (isinstance(value, float) and value == kind.off)
