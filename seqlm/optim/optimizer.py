"""What all optimizers share: settings, slots, the graph's updates and the saved state."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import aesara
import aesara.tensor as at
import numpy as np
from aesara.compile import SharedVariable

from seqlm.backend import ranks
from seqlm.backend.checks import check_positive, check_rate
from seqlm.backend.devices import place_beside
from seqlm.backend.errors import ArgumentError, IncompatibleStateError
from seqlm.backend.state import file_name, stamp_version
from seqlm.backend.variables import (
    Shared,
    Tensor,
    as_tensor,
    read_variables,
    save_variables,
    shape_of,
)
from seqlm.optim import parallel, schedules, storage
from seqlm.optim.clipping import Gradient
from seqlm.optim.hyperparameters import Hyperparameter, Hyperparameters, Value
from seqlm.optim.registry import Registry
from seqlm.optim.schedules.base import check_flag
from seqlm.optim.step import Slot, Step
from seqlm.optim.targets import Trainable, by_path, without_frozen

_registry = Registry("optimizer")
register, serialize, deserialize = _registry.register, _registry.serialize, _registry.deserialize

# Newer Keras writes these. The first change nothing while they are None, the others never do.
_INERT_SETTINGS = ("ema_overwrite_frequency", "gradient_accumulation_steps", "loss_scale_factor")
_EXECUTION_SETTINGS = ("is_legacy_optimizer", "jit_compile")


class Optimizer:
    """A subclass declares its `slots`, and defines `direction`, `move`, or both.

    A hyperparameter is a number, an Aesara scalar, a callable or a schedule, and is an attribute.
    Gradients are clipped by `clipvalue`, `clipnorm` (each tensor) and `global_clipnorm` in turn,
    and the adapted directions together by `update_clipnorm`. The rate is divided by
    `1 + decay * step`. `weight_decay` shrinks the weights by its product with the rate. `frozen`
    has variables, paths or patterns. `use_ema` or `average_from` (a step) keeps averaged weights.
    With `data_parallel`, the ranks of an MPI job each take a share of the batch.
    """

    learning_rate = Hyperparameter()
    decay = Hyperparameter(off=0)
    clipvalue = Hyperparameter(check_positive, off=math.inf)
    clipnorm = Hyperparameter(check_positive, off=math.inf)
    global_clipnorm = Hyperparameter(check_positive, off=math.inf)
    update_clipnorm = Hyperparameter(check_positive, off=math.inf)
    weight_decay = Hyperparameter(off=0)
    ema_momentum = Hyperparameter(check_rate)
    average_from = Hyperparameter(off=math.inf)

    def __init__(
        self,
        learning_rate: Value,
        name: str | None = None,
        *,
        decay: Value = 0.0,
        clipvalue: Value = None,
        clipnorm: Value = None,
        global_clipnorm: Value = None,
        update_clipnorm: Value = None,
        weight_decay: Value = None,
        frozen: Iterable[Shared | str] | str = (),
        use_ema: bool = False,
        ema_momentum: Value = 0.99,
        average_from: Value = None,
        data_parallel: bool = False,
    ) -> None:
        if check_flag("use_ema", use_ema) and average_from is not None:
            raise ArgumentError("give use_ema or average_from, not both")
        self.hyperparameters = Hyperparameters()
        self.name = name or type(self).__name__
        self.learning_rate, self.decay, self.weight_decay = learning_rate, decay, weight_decay
        self.clipvalue, self.clipnorm = clipvalue, clipnorm
        self.global_clipnorm, self.update_clipnorm = global_clipnorm, update_clipnorm
        self.use_ema, self.ema_momentum, self.average_from = use_ema, ema_momentum, average_from
        self.frozen = [frozen] if isinstance(frozen, str | SharedVariable) else list(frozen)
        self.data_parallel = check_flag("data_parallel", data_parallel)
        self.iterations = aesara.shared(np.array(0), "iterations")
        self.skipped_steps = aesara.shared(np.array(0), "skipped_steps")
        self.gradient_norm: Tensor | None = None  # before clipping; `updates` makes its graph
        self.batch_cost: Tensor | None = None  # the mean over all ranks; likewise
        self._paths: dict[Shared, str] = {}
        self._slots: dict[tuple[Shared, str], Shared] = {}
        self._saved: dict[str, Shared] = {}
        self._stored_slots: storage.StoredSlots | None = None

    # The rule. `hyper` has the hyperparameters and `step`; assign to `slots` to change one.
    # On arrays it may add, subtract, multiply, divide, and take a maximum, a minimum or a root.

    def slots(self) -> dict[str, Slot]:
        """The state that the rule keeps for each variable, by name."""
        return {}

    def direction(self, hyper: SimpleNamespace, gradient: Tensor, slots: SimpleNamespace) -> Tensor:
        """The gradient, adapted. This is what `update_clipnorm` clips."""
        return gradient

    def move(self, hyper: SimpleNamespace, direction: Tensor, slots: SimpleNamespace) -> Tensor:
        """What to add to the weights."""
        return direction * -hyper.learning_rate

    def ignores_zero_gradients(self) -> bool:
        """Whether a zero gradient changes nothing, so that unused embeddings can be skipped."""
        return False

    def updates(
        self, cost: Tensor, params: Trainable, *, tokens: Any = 1
    ) -> list[tuple[Shared, Tensor]]:
        """The updates for one step down `cost`. `params` is a mapping or a list of variables.

        `cost` is a mean over so many `tokens`, which is this rank's weight among several.
        """
        params = params if isinstance(params, Mapping) else list(params)
        variables = self._trained(params)
        cost = as_tensor("cost", cost, ndim=0)
        found = aesara.grad(
            cost, [*variables.values()], disconnected_inputs="ignore", return_disconnected="None"
        )
        gradients = dict(zip(variables.values(), found, strict=True))
        return self._updates(params, gradients, cost, tokens)

    def apply_gradients(
        self, pairs: Iterable[tuple[Tensor, Shared]], *, tokens: Any = 1
    ) -> list[tuple[Shared, Tensor]]:
        """The updates for one step, from pairs of a gradient and its variable."""
        gradients = {variable: gradient for gradient, variable in pairs}
        return self._updates(list(gradients), gradients, None, tokens)

    def add_slot(self, variable: Shared, name: str, initial: float = 0.0) -> Shared:
        """State of the shape of `variable`, which is saved beside it. It is made only once."""
        if (variable, name) not in self._slots:
            owner = self._paths.setdefault(variable, *by_path([variable]))
            suffix = self.all_slots().get(name, Slot(f"_{name}")).suffix
            path = owner + suffix
            if path in self._saved:
                raise ArgumentError(f"two variables would both keep a slot in {path}; name them")
            if self._stored_slots is None:
                value = np.full(shape_of(variable), initial, variable.dtype)
            else:
                value = self._stored_slots.take(path, variable, suffix)
            slot = place_beside(variable, value, path, suffix)
            self._slots[variable, name] = self._saved[path] = slot
        return self._slots[variable, name]

    def get_slot(self, variable: Shared, name: str) -> Shared:
        if (variable, name) not in self._slots:
            raise ArgumentError(f"{variable} has no slot {name!r}; `updates` makes the slots")
        return self._slots[variable, name]

    def get_slot_names(self) -> list[str]:
        return list(dict.fromkeys([*self.all_slots(), *(name for _, name in self._slots)]))

    def current_learning_rate(self) -> float:
        """The rate that the next update will use."""
        step, number = int(self.iterations.get_value()), self.hyperparameters.number
        return number("learning_rate", step) / (1 + number("decay", step) * step)

    @contextmanager
    def averaged_weights(self) -> Iterator[None]:
        """Within the block, the variables hold their averages."""
        if "average" not in self.all_slots():
            raise ArgumentError("the optimizer keeps no average; give it use_ema or average_from")
        pairs = [(v, slot) for (v, name), slot in self._slots.items() if name == "average"]
        pairs = pairs if self.iterations.get_value() else []
        originals = [variable.get_value() for variable, _ in pairs]
        try:
            for variable, average in pairs:
                variable.set_value(average.get_value(), borrow=True)
            yield
        finally:
            for (variable, _), value in zip(pairs, originals, strict=True):
                variable.set_value(value, borrow=True)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments. Those that Keras 2 lacks appear only if they are in use."""
        hyper = self.hyperparameters
        config = {"name": self.name} | {
            name: hyper.serialized(name)
            for name, value in hyper.values.items()
            if value is not None and (name != "ema_momentum" or self.use_ema)
        }
        frozen = [e if isinstance(e, str) else self._paths.get(e, e.name) for e in self.frozen]
        return config | {k: v for k, v in {"use_ema": self.use_ema, "frozen": frozen}.items() if v}

    @classmethod
    def from_config(
        cls, config: Mapping[str, Any], custom_objects: Mapping[str, Any] | None = None
    ) -> "Optimizer":
        arguments = {}
        for key, value in config.items():
            if key in _EXECUTION_SETTINGS or (key in _INERT_SETTINGS and value is None):
                continue
            if isinstance(value, Mapping) and "class_name" in value:
                value = schedules.deserialize(value, custom_objects)
            arguments["learning_rate" if key == "lr" else key] = value
        return cls(**arguments)

    def get_state(self, state: Any) -> None:
        """Write the configuration, the counts, the slots and the schedules' state to HDF5."""
        config = json.dumps(serialize(self))
        save_variables(state, self._saved | self._schedule_variables())
        if self._stored_slots is not None:
            self._stored_slots.get_state(state)
        state.require_group(storage.GROUP).attrs.update(
            config=config,
            iterations=self.iterations.get_value(),
            skipped_steps=self.skipped_steps.get_value(),
        )
        rate = self.hyperparameters.number("learning_rate", int(self.iterations.get_value()))
        is_double = any(variable.dtype == "float64" for variable in self._paths)
        storage.write_rate(state, rate, "float64" if is_double else "float32")
        stamp_version(state)

    def set_state(self, state: Any) -> None:
        """Read what `get_state` or TheanoLM wrote or, on any error, nothing.

        A learning rate that is a number or a shared variable takes the stored value.
        """
        if storage.THEANOLM_GROUP not in state:
            raise IncompatibleStateError(f"{file_name(state)} has no optimizer state")
        remembered = {p: v for p, v in self._schedule_variables().items() if p in state}
        values = read_variables(state, self._saved | remembered)
        values[self.iterations] = np.array(storage.stored_iterations(state))
        skipped = storage.stored_number(state, storage.GROUP, "skipped_steps")
        values[self.skipped_steps] = np.array(int(skipped or 0))
        rate = storage.stored_rate(state)
        if not self._saved and self.all_slots():  # kept until `updates` names the variables
            suffixes = [slot.suffix for slot in self.all_slots().values()]
            self._stored_slots = storage.StoredSlots(state, suffixes)
        for variable, value in values.items():
            variable.set_value(value, borrow=True)
        if rate is not None and isinstance(self.learning_rate, SharedVariable):
            self.learning_rate.set_value(np.array(rate, self.learning_rate.dtype))
        elif rate is not None and isinstance(self.learning_rate, float):
            self.learning_rate = rate

    def all_slots(self) -> dict[str, Slot]:
        """The rule's slots, and the one for the averaged weights."""
        averages = self.use_ema or self.hyperparameters.is_on("average_from")
        return self.slots() | ({"average": Slot("_average")} if averages else {})

    def _schedule_variables(self) -> dict[str, Shared]:
        return {
            f"{storage.GROUP}/{owner}/{name}": variable
            for owner, schedule in self.hyperparameters.schedules().items()
            for name, variable in schedule.get_variables().items()
        }

    def _trained(self, params: Trainable) -> dict[str, Shared]:
        variables = by_path(params)
        self._paths = {variable: path for path, variable in variables.items()} | self._paths
        return without_frozen(variables, self.frozen)

    def _updates(
        self, params: Trainable, found: Mapping[Shared, Any], cost: Tensor | None, tokens: Any
    ) -> list[tuple[Shared, Tensor]]:
        hyper = self.hyperparameters.graph(self.iterations)
        hyper.step = self.iterations.astype("float64")
        if hyper.decay is not None:
            hyper.learning_rate = hyper.learning_rate / (1 + hyper.decay * hyper.step)
        slots = self.all_slots()
        sparse = self.ignores_zero_gradients() and hyper.weight_decay is None
        sparse = sparse and "average" not in slots
        gradients = []
        for path, variable in self._trained(params).items():
            for name, slot in slots.items():
                self.add_slot(variable, name, slot.initial)
            if found[variable] is not None:
                values = as_tensor(f"the gradient of {path}", found[variable], variable.dtype)
                gradient = Gradient(path, variable, values)
                gradients.append(gradient.sparse() if sparse else gradient)
        if not gradients:
            raise ArgumentError("the cost depends on none of the variables to train")
        self._stored_slots, self.batch_cost = None, cost
        if self.data_parallel and ranks.size() > 1:
            gradients, self.batch_cost = parallel.join_ranks(params, gradients, cost, tokens)
        step = Step(self, hyper, gradients)
        self.gradient_norm = step.gradient_norm
        return [
            *step.updates(),
            (self.iterations, self.iterations + step.is_finite),
            (self.skipped_steps, self.skipped_steps + at.invert(step.is_finite)),
        ]


def load(state: Any, custom_objects: Mapping[str, Any] | None = None) -> Optimizer:
    """The optimizer that `get_state` wrote to an HDF5 file, with its settings and its state."""
    config = state[storage.GROUP].attrs.get("config") if storage.GROUP in state else None
    if config is None:
        raise IncompatibleStateError(f"{file_name(state)} has no optimizer configuration")
    optimizer = deserialize(config, custom_objects)
    optimizer.set_state(state)
    return optimizer
