"""What all optimizers share: settings, slots, the graph's updates and the saved state."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from types import MappingProxyType, SimpleNamespace
from typing import TypeAlias, TypedDict

import aesara
import aesara.tensor as at
import h5py
import numpy as np
from aesara.compile import SharedVariable
from aesara.graph.basic import io_toposort
from aesara.graph.op import compute_test_value

from seqlm.core.atomic import StrPath
from seqlm.core.checks import check_integer, check_number, check_pattern, check_positive, check_rate
from seqlm.core.errors import ArgumentError, IncompatibleStateError
from seqlm.core.state import opened, stamp_version
from seqlm.engine import ranks
from seqlm.engine.streams import renewals
from seqlm.engine.variables import Shared, Tensor, as_tensor, assign, save_variables
from seqlm.model import groups
from seqlm.model.sections import Label
from seqlm.optim import accumulation, keras, parallel, schedules, storage
from seqlm.optim.clipping import Gradient
from seqlm.optim.hyperparameters import Flag, Hyperparameter, Hyperparameters, Value
from seqlm.optim.registry import Config, CustomObjects, Registry
from seqlm.optim.skipping import SkipReporter
from seqlm.optim.slots import Slot, SlotStore
from seqlm.optim.step import Step
from seqlm.optim.targets import (
    Frozen,
    Switches,
    Trainable,
    by_path,
    check_frozen,
    check_patterns,
    frozen_among,
    without_frozen,
)

Values: TypeAlias = SimpleNamespace  # tensors, by the names of hyperparameters or of slots

_registry: "Registry[Optimizer]" = Registry("optimizer")
register = _registry.register
"""`register(cls)` lets `deserialize` find a class by its name. It works as a decorator."""
serialize = _registry.serialize
"""`serialize(instance)` gives the class's name and the settings of an optimizer, as JSON values."""
deserialize = _registry.deserialize
"""`deserialize(config, custom_objects=None)` builds an optimizer from those, or from Keras's."""


class CommonOptions(TypedDict, total=False):
    """The keywords of `Optimizer`, for a subclass to pass on."""

    lr: Value
    decay: Value
    clipvalue: Value
    clipnorm: Value
    global_clipnorm: Value
    update_clipnorm: Value
    clipvalue_last: bool
    frozen: Frozen
    rate_scales: Mapping[str, float] | None
    exclude_from_weight_decay: Iterable[str] | str
    gradient_accumulation_steps: int | None
    use_ema: bool
    ema_momentum: Value
    average_from: Value
    data_parallel: bool


class Options(CommonOptions, total=False):
    weight_decay: Value  # which AdamW takes by position


class Optimizer:
    """The base class of the optimizers, with the arguments that all of them take.

    A hyperparameter is a number, an Aesara scalar, a schedule, or a callable that is called at each
    step. It is also an attribute, which can be set after compiling, unless it was off (0 or None)
    at that time. A subclass declares its `slots`, and defines `direction`, `move`, or both.

    An embedding is updated row by row where that is exact: under plain SGD and Adagrad, without
    tying, weight decay or averaging. `LazyAdam` does so too.

    Args:
        learning_rate: the size of a step. `lr` is its older name, as an attribute too.
        name: by default that of the class. It tells optimizers in one file apart.
        decay: divides the rate by `1 + decay * step`.
        clipvalue: limits each element of the gradients.
        clipnorm: then limits the norm of each gradient.
        global_clipnorm: then limits the norm of all the gradients together.
        update_clipnorm: limits the norm of all the adapted gradients, before the rate and momentum
            apply, as TheanoLM does.
        clipvalue_last: apply `clipvalue` after the two limits of norms, as Keras did before 2.4.
        weight_decay: shrinks the weights by its product with the rate.
        exclude_from_weight_decay: regular expressions for the paths that are not to shrink.
        rate_scales: a factor on the rate, by a regular expression that is searched for in each
            path. The first that matches counts. Clipping is still over all the gradients together.
        gradient_accumulation_steps: update only once in so many calls, from the mean gradient.
            As in Keras 3, `iterations` then counts the updates, while schedules and `use_ema` go
            by the calls.
        frozen: variables, paths, groups or patterns to leave alone. It can be set after compiling,
            but to thaw what was frozen before `updates` takes a new call of that. A run
            can resume with less frozen than it was saved with: the new slots start afresh.
        use_ema: keep a moving average of the weights, which forgets by `ema_momentum`.
        average_from: keep the mean of the weights from this step on.
        data_parallel: the ranks of an MPI job each take a share of the batch.

    Attributes:
        iterations: a shared count of the steps.
        skipped_steps: a step whose gradient is not finite changes nothing but this shared count.
            The first such step warns, and the 20th in a row raises `NumberError`.
        gradient_norm: after `updates`, the graph of the norm before clipping, to use as an output.
        batch_cost: after `updates`, the graph of the mean cost over all ranks.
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
    clipvalue_last = Flag()
    use_ema = Flag()
    data_parallel = Flag()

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
        clipvalue_last: bool = False,
        weight_decay: Value = None,
        exclude_from_weight_decay: Iterable[str] | str = (),
        rate_scales: Mapping[str, float] | None = None,
        gradient_accumulation_steps: int | None = None,
        frozen: Frozen = (),
        use_ema: bool = False,
        ema_momentum: Value = 0.99,
        average_from: Value = None,
        data_parallel: bool = False,
    ) -> None:
        if use_ema and average_from is not None:
            raise ArgumentError("give use_ema or average_from, not both")
        self.hyperparameters = Hyperparameters()
        self.name = name or type(self).__name__
        self.learning_rate = learning_rate if lr is None else lr
        self.decay, self.weight_decay = decay, weight_decay
        self.clipvalue, self.clipnorm = clipvalue, clipnorm
        self.global_clipnorm, self.update_clipnorm = global_clipnorm, update_clipnorm
        self.clipvalue_last = clipvalue_last
        self.use_ema, self.ema_momentum, self.average_from = use_ema, ema_momentum, average_from
        self.data_parallel = data_parallel
        self.iterations = aesara.shared(np.array(0), "iterations")
        self.skipped_steps = aesara.shared(np.array(0), "skipped_steps")
        self.rate_scales = rate_scales or {}
        self.exclude_from_weight_decay(var_names=exclude_from_weight_decay)
        if (steps := gradient_accumulation_steps) is not None:
            steps = check_integer("gradient_accumulation_steps", steps)
        self._accumulation_steps = None if steps == 1 else steps
        self._pending = aesara.shared(np.array(0), "accumulated_batches")
        self.skip_reporter = SkipReporter()
        self.gradient_norm: Tensor | None = None
        self.batch_cost: Tensor | None = None
        self._store = SlotStore()
        self._switches: list[Switches] = []
        self._frozen = _entries(frozen)
        self._label = Label(settings=_summary(self.learning_rate))
        self._stored_label: Label | None = None  # in the file that it last saved or loaded

    @property
    def frozen(self) -> tuple[Shared | str, ...]:
        """What is left alone, also by the functions that are already compiled."""
        return self._frozen

    @frozen.setter
    def frozen(self, frozen: Frozen) -> None:
        entries, before = _entries(frozen), self._frozen_variables()
        if self._switches:
            check_frozen({path: v for v, path in self._store.paths.items()}, entries)
        self._frozen = entries
        for switches in self._switches:
            switches.freeze(entries)
        for variable in before - self._frozen_variables():
            if average := self._store.by_owner.get((variable, "average")):
                average.set_value(variable.get_value())

    @property
    def rate_scales(self) -> Mapping[str, float]:
        """The factors on the rate, by pattern. They can be replaced until `updates` is called."""
        return MappingProxyType(self._rate_scales)

    @rate_scales.setter
    def rate_scales(self, scales: Mapping[str, float]) -> None:
        self._require_unbuilt("rate_scales")
        if not isinstance(scales, Mapping):
            raise ArgumentError(f"rate_scales must be a dict of factors by pattern, not {scales!r}")
        self._rate_scales = {
            check_pattern("rate_scales", key).pattern: check_number(f"rate_scales: {key}", value, 0)
            for key, value in scales.items()
        }

    @property
    def gradient_accumulation_steps(self) -> int | None:
        """How many calls make one update, if more than one."""
        return self._accumulation_steps

    def exclude_from_weight_decay(
        self, var_list: Iterable[Shared] | None = None, var_names: Iterable[str] | str | None = None
    ) -> None:
        """Before `updates`, say which variables `weight_decay` is to leave alone, as in Keras.

        Args:
            var_list: the variables themselves.
            var_names: regular expressions, which are searched for in each path. A bias of seqlm's
                layers ends in `/b`, and the weights of a normalization in `/scale` and `/bias`.
        """
        self._require_unbuilt("exclude_from_weight_decay")
        names = [var_names] if isinstance(var_names, str) else var_names or ()
        self._undecayed = [check_pattern("exclude_from_weight_decay", n).pattern for n in names]
        self._undecayed_variables = [*by_path(() if var_list is None else var_list).values()]

    def hyperparameters_at(self, path: str, hyper: Values) -> Values:
        """`hyper`, with the rate and the weight decay of one variable."""
        own = SimpleNamespace(**vars(hyper))
        scales = [scale for key, scale in self._rate_scales.items() if re.search(key, path)]
        if scales:
            own.learning_rate = hyper.learning_rate * np.float64(scales[0])
        if any(re.search(pattern, path) for pattern in self._undecayed_patterns()):
            own.weight_decay = None
        return own

    def slots(self) -> dict[str, Slot]:
        """The state that the rule keeps for each variable, by name."""
        return {}

    def direction(self, hyper: Values, gradient: Tensor, slots: Values) -> Tensor:
        """The gradient, adapted. This is what `update_clipnorm` clips.

        `hyper` has the hyperparameters and `step`, as scalars. Assign to `slots` to change one.
        On arrays, a rule may use any element-wise function.
        """
        return gradient

    def move(self, hyper: Values, direction: Tensor, slots: Values) -> Tensor:
        """What to add to the weights. The arguments are like those of `direction`."""
        return direction * -hyper.learning_rate

    def ignores_zero_gradients(self) -> bool:
        """Whether a zero gradient changes nothing, so that unused embeddings can be skipped."""
        return False

    def build(self, params: Trainable) -> dict[str, Shared]:
        """Make the slots, as `updates` does, and give the variables that are trained, by path."""
        variables = self._trained(params)
        label = self._label._replace(paths=self._label.paths | _paths(variables))
        if not self._label.paths and (loaded := self._stored_label) and loaded.excludes(label):
            raise IncompatibleStateError(
                f"the optimizer has loaded the state of {loaded}, but is to train "
                f"{', '.join(variables)}; call updates() or build(params) before set_state"
            )
        self._label = label
        for variable in variables.values():
            for name, slot in self.all_slots().items():
                # An average that begins late begins from the weights.
                is_late = name == "average" and self.iterations.get_value() > 0
                self._store.add(variable, name, slot, from_variable=is_late)
        self._store.unclaimed.required = False
        return variables

    def updates(
        self, cost: Tensor, params: Trainable, *, tokens: int | Tensor = 1
    ) -> list[tuple[Shared, Tensor]]:
        """The updates for one step down `cost`. `params` is a mapping or a list of variables.

        `cost` is a mean over so many `tokens`, which is this rank's weight among several.

        >>> import seqlm
        >>> params = seqlm.Parameters()
        >>> w = params.add("w", 3.0)
        >>> step = seqlm.function([], updates=Optimizer(0.25).updates(w**2, params))
        >>> _ = step()
        >>> float(w.get_value())
        1.5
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
        self, pairs: Iterable[tuple[Tensor, Shared]], *, tokens: int | Tensor = 1
    ) -> list[tuple[Shared, Tensor]]:
        """The updates for one step, from pairs of a gradient and its variable. Repeats add up."""
        gradients: dict[Shared, Tensor | None] = {}
        for gradient, variable in pairs:
            terms = [term for term in (gradients.get(variable), gradient) if term is not None]
            gradients[variable] = sum(terms[1:], terms[0]) if terms else None
        return self._updates(list(gradients), gradients, None, tokens)

    def add_slot(self, variable: Shared, name: str, initial: float = 0.0) -> Shared:
        """State of the shape of `variable`, which is saved beside it. It is made only once."""
        suffix = self.all_slots().get(name, Slot(f"_{name}")).suffix
        return self._store.add(variable, name, Slot(suffix, initial))

    def get_slot(self, variable: Shared, name: str) -> Shared:
        """The state of that name that is kept for `variable`."""
        if (variable, name) not in self._store.by_owner:
            raise ArgumentError(f"{variable} has no slot {name!r}; `updates` makes the slots")
        return self._store.by_owner[variable, name]

    def get_slot_names(self) -> list[str]:
        """The names that `get_slot` takes."""
        return list(dict.fromkeys([*self.all_slots(), *(name for _, name in self._store.by_owner)]))

    def current_learning_rate(self) -> float:
        """The rate that the next update will use."""
        step, number = self._schedule_step(), self.hyperparameters.number
        decay = number("decay", step) * int(self.iterations.get_value())
        return number("learning_rate", step) / (1 + decay)

    def averaged_weights(self) -> AbstractContextManager[None]:
        """Within the block, the variables hold their averages. After `load`, `build` first."""
        if "average" not in self.all_slots():
            raise ArgumentError("the optimizer keeps no average; give it use_ema or average_from")
        if not self.iterations.get_value():
            return nullcontext()
        return self._store.swapped_in("average", spared=self._frozen_variables())

    def get_config(self) -> Config:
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
        own = in_use(use_ema=self.use_ema, frozen=frozen, clipvalue_last=self.clipvalue_last)
        return config | own | self._fine_tuning()

    @classmethod
    def from_config(
        cls, config: Mapping[str, object], custom_objects: CustomObjects = None
    ) -> "Optimizer":
        """Build from `get_config`'s result or Keras's, with its meaning in that release.

        Where the keys leave the release open and that matters, a warning says what is assumed.
        """
        arguments = keras.translated(config, [rule.__name__ for rule in cls.__mro__])
        for key, value in arguments.items():
            if isinstance(value, Mapping) and "class_name" in value:
                arguments[key] = schedules.deserialize(value, custom_objects)
        return cls(**arguments)

    def get_state(self, state: h5py.Group) -> None:
        """Write the configuration, the counts, the slots and the schedules' state to HDF5.

        Several optimizers can share a file, if they differ in their names, their variables or the
        learning rates that they were made with.
        """
        label = self._present_label()
        self._write(storage.section_to_write(state, self, label, self._stored_label))
        self._stored_label = label

    def set_state(self, state: h5py.Group | StrPath) -> None:
        """Read what `get_state` or TheanoLM wrote or, on any error, nothing.

        `state` is an open file, a group or a path. A learning rate that is a number or a shared
        variable takes the stored value.
        """
        with opened(state) as source:
            label = self._label._replace(name=self.name)
            remedy = "call updates() or build(params) first, or give each optimizer a name="
            self._read(source, storage.sections_of(source).best_match(label, remedy))

    def all_slots(self) -> dict[str, Slot]:
        """The rule's slots, and those for the averaged weights and the accumulated gradient."""
        averages = self.use_ema or self.hyperparameters.is_on("average_from")
        slots = self.slots() | ({"average": Slot("_average")} if averages else {})
        return slots | ({accumulation.NAME: accumulation.SLOT} if self._accumulation_steps else {})

    def _fine_tuning(self) -> dict[str, object]:
        return in_use(
            rate_scales=dict(self._rate_scales),
            exclude_from_weight_decay=self._undecayed_patterns(),
            gradient_accumulation_steps=self._accumulation_steps,
        )

    def _undecayed_patterns(self) -> list[str]:
        paths = (self._store.paths.get(v, v.name or repr(v)) for v in self._undecayed_variables)
        return [*self._undecayed, *(f"^{re.escape(path)}$" for path in paths)]

    def _require_unbuilt(self, name: str) -> None:
        if self.hyperparameters.is_compiled:
            raise ArgumentError(f"{name} cannot change once the updates are built; set it before")

    def _schedule_step(self) -> int:
        steps = int(self.iterations.get_value()) * (self._accumulation_steps or 1)
        return steps + int(self._pending.get_value())

    def _present_label(self) -> Label:
        paths = self._label.paths or (self._stored_label or self._label).paths
        return Label(self.name, self._label.settings, paths)

    def _write(self, section: h5py.Group) -> None:
        config, step = json.dumps(serialize(self)), int(self.iterations.get_value())
        if self._fine_tuning():
            stamp_version(section, 3)
        self._store.get_state(section)
        save_variables(section, self._own_variables())
        rate = self.hyperparameters.number("learning_rate", self._schedule_step())
        progress = storage.Progress(step, int(self.skipped_steps.get_value()), rate)
        storage.write(section, config, progress, self._store.dtype, self.data_parallel)

    def _read(self, state: h5py.Group, prefix: str) -> None:
        section, sections = state[prefix or "."], storage.sections_of(state)
        iterations, skipped, rate = storage.read_progress(section)
        remembered = {p: v for p, v in self._own_variables().items() if p in section}
        untrained = storage.untrained(section, sections.labels.get(prefix))
        values = {self._pending: np.array(0)}
        values |= self._store.read(section, self.all_slots(), untrained, remembered)
        values |= {self.iterations: np.array(iterations), self.skipped_steps: np.array(skipped)}
        suffixes = [slot.suffix for slot in self.all_slots().values()]
        self._store.unclaimed = self._store.read_unclaimed(section, suffixes, untrained)
        assign(values)
        if rate is not None and isinstance(self.learning_rate, SharedVariable):
            self.learning_rate.set_value(np.array(rate, self.learning_rate.dtype))
        elif rate is not None and isinstance(self.learning_rate, float):
            self.learning_rate = rate
        self._stored_label = sections.labels[prefix] or self._label
        sections.hand_over(prefix, self)

    def _frozen_variables(self) -> set[Shared]:
        met = self._store.paths.items()
        return {v for v, path in met if frozen_among({path: v}, self._frozen)}

    def _own_variables(self) -> dict[str, Shared]:
        """The state that belongs to no weight: the schedules', and the count of summed batches."""
        pending = {f"{groups.OWN_OPTIMIZER}/accumulated_batches": self._pending}
        return (pending if self._accumulation_steps else {}) | {
            f"{groups.OWN_OPTIMIZER}/{owner}/{name}": variable
            for owner, schedule in self.hyperparameters.schedules().items()
            for name, variable in schedule.get_variables().items()
        }

    def _trained(self, params: Trainable) -> dict[str, Shared]:
        variables = by_path(params)
        self._store.paths = {v: path for path, v in variables.items()} | self._store.paths
        return without_frozen(variables, self.frozen)

    def _sparse(self, gradient: Gradient) -> Gradient:
        """Only its used rows, if the rule can do without the others."""
        can_skip = self.ignores_zero_gradients() and not self.hyperparameters.is_on("weight_decay")
        return gradient.sparse() if can_skip else gradient

    def _updates(
        self,
        params: Trainable,
        found: Mapping[Shared, Tensor | None],
        cost: Tensor | None,
        tokens: int | Tensor,
    ) -> list[tuple[Shared, Tensor]]:
        # A rule is traced on placeholders, which have no test values.
        with aesara.config.change_flags(compute_test_value="off"):
            updates = self._graph(params, found, cost, tokens)
        if aesara.config.compute_test_value != "off":
            results = [x for x in (self.gradient_norm, self.batch_cost) if x is not None]
            for node in io_toposort([], results):
                if not hasattr(node.outputs[0].tag, "test_value"):
                    compute_test_value(node)
            for variable, new in updates:  # to take the step would call the hyperparameters
                new.tag.test_value = variable.get_value()
        return updates

    def _graph(
        self,
        params: Trainable,
        found: Mapping[Shared, Tensor | None],
        cost: Tensor | None,
        tokens: int | Tensor,
    ) -> list[tuple[Shared, Tensor]]:
        switches = Switches(by_path(params), self.frozen)
        paths, steps = (
            dict.fromkeys([*self._store.paths.values(), *by_path(params)]),
            self._accumulation_steps,
        )
        check_patterns("rate_scales", self._rate_scales, paths)
        calls = self.iterations * steps + self._pending if steps else self.iterations
        hyper = self.hyperparameters.graph(calls, switches.check)
        hyper.step = self.iterations.astype("float64")
        if hyper.decay is not None:
            hyper.learning_rate = hyper.learning_rate / (1 + hyper.decay * hyper.step)
        may_be_sparse = "average" not in self.all_slots() and not steps
        gradients = []
        for path, variable in self.build(params).items():
            if found[variable] is not None:
                values = as_tensor(f"the gradient of {path}", found[variable], variable.dtype)
                gradient = Gradient(path, variable, values, is_trained=switches.is_trained(path))
                gradients.append(self._sparse(gradient) if may_be_sparse else gradient)
        if not gradients:
            raise ArgumentError("the cost depends on none of the variables to train")
        check_patterns("exclude_from_weight_decay", self._undecayed_patterns(), paths)
        self._switches.append(switches)
        self.batch_cost = cost
        if self.data_parallel and ranks.size() > 1:
            gradients, self.batch_cost = parallel.join_ranks(params, gradients, cost, tokens)
        if steps:
            sums = accumulation.Accumulation(steps, self._pending, gradients, self.get_slot)
            step = Step(self, hyper, sums.means(), sums.is_due)
            summed, is_taken = sums.updates(step.is_finite), step.is_finite & sums.is_due
        else:
            step = Step(self, hyper, gradients)
            summed, is_taken = [], step.is_finite
        self.gradient_norm = step.gradient_norm
        return [
            *step.updates(),
            *summed,
            (self.iterations, self.iterations + is_taken),
            (self.skipped_steps, self.skipped_steps + at.invert(step.is_finite)),
            self.skip_reporter.update(step.is_finite, step.squares),
            *renewals(gradient.values for gradient in gradients),
        ]


def _entries(frozen: Frozen) -> tuple[Shared | str, ...]:
    return (frozen,) if isinstance(frozen, str | SharedVariable) else tuple(frozen)


def _paths(variables: Iterable[str]) -> frozenset[str]:
    return frozenset(path.lstrip("/") for path in variables)


def _summary(rate: Value) -> str:
    """A learning rate as text that is the same in every run of a script."""
    if isinstance(rate, schedules.LearningRateSchedule):
        return rate.summary()
    rate = float(rate.get_value()) if isinstance(rate, SharedVariable) else rate
    return repr(rate) if isinstance(rate, float) else ""


def in_use(**settings: object) -> dict[str, object]:
    """Keras refuses settings that it lacks, so a configuration has those only when they matter."""
    return {name: value for name, value in settings.items() if value}


def load(
    state: h5py.Group | StrPath,
    custom_objects: CustomObjects = None,
    *,
    name: str | None = None,
    params: Trainable | None = None,
) -> Optimizer:
    """The optimizer that `get_state` wrote to an HDF5 file, with its settings and its state.

    If the file has several, `name` or the `params` that it trained must say which.
    """
    with opened(state) as source:
        paths = _paths(() if params is None else by_path(params))
        prefix = storage.section_named(source, name, paths)
        section = source[prefix or "."]
        optimizer = deserialize(storage.stored_config(section), custom_objects)
        optimizer.data_parallel = storage.was_data_parallel(section)
        optimizer._read(source, prefix)
    if stored := optimizer._stored_label:  # the rate may have changed since it was made
        optimizer._label = Label(settings=stored.settings)
    return optimizer
