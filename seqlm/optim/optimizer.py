"""What all optimizers share: settings, slots, the graph's updates and the saved state."""

import json
import math
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any

import aesara
import aesara.tensor as at
import numpy as np
from aesara.compile import SharedVariable

from seqlm.core.checks import check_flag, check_positive, check_rate
from seqlm.core.errors import ArgumentError, IncompatibleStateError
from seqlm.core.state import file_name, stamp_version
from seqlm.engine import ranks
from seqlm.engine.variables import Shared, Tensor, as_tensor, read_variables, save_variables
from seqlm.optim import parallel, schedules, storage
from seqlm.optim.clipping import Gradient
from seqlm.optim.hyperparameters import Hyperparameter, Hyperparameters, Value
from seqlm.optim.registry import Registry
from seqlm.optim.slots import Slot, SlotStore
from seqlm.optim.step import Step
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

    learning_rate = lr = Hyperparameter()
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
        lr: Value = None,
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
        self.learning_rate = learning_rate if lr is None else lr  # Keras's older name
        self.decay, self.weight_decay = decay, weight_decay
        self.clipvalue, self.clipnorm = clipvalue, clipnorm
        self.global_clipnorm, self.update_clipnorm = global_clipnorm, update_clipnorm
        self.use_ema, self.ema_momentum, self.average_from = use_ema, ema_momentum, average_from
        self.frozen = [frozen] if isinstance(frozen, str | SharedVariable) else list(frozen)
        self.data_parallel = check_flag("data_parallel", data_parallel)
        self.iterations = aesara.shared(np.array(0), "iterations")
        self.skipped_steps = aesara.shared(np.array(0), "skipped_steps")
        self.gradient_norm: Tensor | None = None  # before clipping; `updates` makes its graph
        self.batch_cost: Tensor | None = None  # the mean over all ranks; likewise
        self._store = SlotStore()

    # The rule. `hyper` has the hyperparameters and `step`; assign to `slots` to change one.
    # On arrays it may use +, -, *, /, abs, square, sqrt, maximum and minimum.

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

    def build(self, params: Trainable) -> dict[str, Shared]:
        """Make the slots, as `updates` does, and give the variables that are trained, by path."""
        variables = self._trained(params)
        for variable in variables.values():
            for name, slot in self.all_slots().items():
                self._store.add(variable, name, slot)
        self._store.unclaimed.required = False
        return variables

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
        """The updates for one step, from pairs of a gradient and its variable. Repeats add up."""
        gradients: dict[Shared, Any] = {}
        for gradient, variable in pairs:
            terms = [term for term in (gradients.get(variable), gradient) if term is not None]
            gradients[variable] = sum(terms[1:], terms[0]) if terms else None
        return self._updates(list(gradients), gradients, None, tokens)

    def add_slot(self, variable: Shared, name: str, initial: float = 0.0) -> Shared:
        """State of the shape of `variable`, which is saved beside it. It is made only once."""
        suffix = self.all_slots().get(name, Slot(f"_{name}")).suffix
        return self._store.add(variable, name, Slot(suffix, initial))

    def get_slot(self, variable: Shared, name: str) -> Shared:
        if (variable, name) not in self._store.by_owner:
            raise ArgumentError(f"{variable} has no slot {name!r}; `updates` makes the slots")
        return self._store.by_owner[variable, name]

    def get_slot_names(self) -> list[str]:
        return list(dict.fromkeys([*self.all_slots(), *(name for _, name in self._store.by_owner)]))

    def current_learning_rate(self) -> float:
        """The rate that the next update will use."""
        step, number = int(self.iterations.get_value()), self.hyperparameters.number
        return number("learning_rate", step) / (1 + number("decay", step) * step)

    def averaged_weights(self) -> AbstractContextManager[None]:
        """Within the block, the variables hold their averages."""
        if "average" not in self.all_slots():
            raise ArgumentError("the optimizer keeps no average; give it use_ema or average_from")
        return self._store.swapped_in("average") if self.iterations.get_value() else nullcontext()

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments. Those that Keras 2 lacks appear only if they are in use."""
        hyper = self.hyperparameters
        config = {"name": self.name} | {
            name: hyper.serialized(name)
            for name, value in hyper.values.items()
            if value is not None and (name != "ema_momentum" or self.use_ema)
        }
        frozen = [
            e if isinstance(e, str) else self._store.paths.get(e, e.name) for e in self.frozen
        ]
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
        self._store.get_state(state)
        save_variables(state, self._schedule_variables())
        state.require_group(storage.GROUP).attrs.update(
            config=config,
            iterations=self.iterations.get_value(),
            skipped_steps=self.skipped_steps.get_value(),
        )
        rate = self.hyperparameters.number("learning_rate", int(self.iterations.get_value()))
        storage.write_rate(state, rate, self._store.dtype)
        stamp_version(state)

    def set_state(self, state: Any) -> None:
        """Read what `get_state` or TheanoLM wrote or, on any error, nothing.

        A learning rate that is a number or a shared variable takes the stored value.
        """
        if storage.THEANOLM_GROUP not in state:
            raise IncompatibleStateError(f"{file_name(state)} has no optimizer state")
        remembered = {p: v for p, v in self._schedule_variables().items() if p in state}
        values = read_variables(state, self._store.by_path | remembered)
        values[self.iterations] = np.array(storage.stored_iterations(state))
        skipped = storage.stored_number(state, storage.GROUP, "skipped_steps")
        values[self.skipped_steps] = np.array(int(skipped or 0))
        rate = storage.stored_rate(state)
        suffixes = [slot.suffix for slot in self.all_slots().values()]
        self._store.unclaimed = self._store.read_unclaimed(state, suffixes)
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
        self._store.paths = {v: path for path, v in variables.items()} | self._store.paths
        return without_frozen(variables, self.frozen)

    def _updates(
        self, params: Trainable, found: Mapping[Shared, Any], cost: Tensor | None, tokens: Any
    ) -> list[tuple[Shared, Tensor]]:
        hyper = self.hyperparameters.graph(self.iterations)
        hyper.step = self.iterations.astype("float64")
        if hyper.decay is not None:
            hyper.learning_rate = hyper.learning_rate / (1 + hyper.decay * hyper.step)
        sparse = self.ignores_zero_gradients() and hyper.weight_decay is None
        sparse = sparse and "average" not in self.all_slots()
        gradients = []
        for path, variable in self.build(params).items():
            if found[variable] is not None:
                values = as_tensor(f"the gradient of {path}", found[variable], variable.dtype)
                gradient = Gradient(path, variable, values)
                gradients.append(gradient.sparse() if sparse else gradient)
        if not gradients:
            raise ArgumentError("the cost depends on none of the variables to train")
        self.batch_cost = cost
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
