"""Adam and its variants."""

from functools import cached_property

import aesara.tensor as at
import h5py
import numpy as np
from typing_extensions import Unpack

from seqlm.core.checks import check_rate
from seqlm.core.signatures import passes_on
from seqlm.engine.variables import Tensor, shape_of
from seqlm.model.groups import OWN_OPTIMIZER
from seqlm.optim import storage
from seqlm.optim.clipping import Gradient
from seqlm.optim.hyperparameters import Flag, Hyperparameter, Value
from seqlm.optim.optimizer import CommonOptions, Optimizer, Options, Values, register
from seqlm.optim.registry import Config
from seqlm.optim.rules import average
from seqlm.optim.slots import RowCounters, Slot

# After so many steps, a product of Nadam's ramp has reached its limit or zero.
_RAMP_STEPS = np.arange(1.0, 2049.0)


class _WithMoments(Optimizer):
    beta_1 = Hyperparameter(check_rate)
    beta_2 = Hyperparameter(check_rate)
    epsilon = Hyperparameter()

    def slots(self) -> dict[str, Slot]:
        return {"m": Slot("_mean_gradient"), "v": Slot("_mean_sqr_gradient")}


@register
class Adam(_WithMoments):
    """Divides the recent mean gradient by its root mean square (Kingma and Ba, 2015).

    Its slots are `m`, `v` and, with `amsgrad`, `vhat`. `Optimizer` describes the other arguments.

    Args:
        beta_1: the share of the mean gradient that a step keeps.
        beta_2: the same for the mean square.
        epsilon: is added to the divisor.
        amsgrad: use the largest mean square so far (Reddi et al., 2018).

    >>> Adam(0.002, global_clipnorm=1.0).get_config()["beta_1"]
    0.9
    """

    amsgrad = Flag()

    @passes_on(Optimizer.__init__)
    def __init__(
        self,
        learning_rate: Value = 0.001,
        beta_1: Value = 0.9,
        beta_2: Value = 0.999,
        epsilon: Value = 1e-7,
        amsgrad: bool = False,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, name, **options)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon
        self.amsgrad = amsgrad

    def slots(self) -> dict[str, Slot]:
        return super().slots() | ({"vhat": Slot("_max_sqr_gradient")} if self.amsgrad else {})

    def direction(self, hyper: Values, gradient: Tensor, slots: Values) -> Tensor:
        slots.m = average(slots.m, gradient, hyper.beta_1)
        square = slots.v = average(slots.v, gradient * gradient, hyper.beta_2)
        if self.amsgrad:
            square = slots.vhat = at.maximum(square, slots.vhat)
        return slots.m / (at.sqrt(square) + hyper.epsilon)

    def move(self, hyper: Values, direction: Tensor, slots: Values) -> Tensor:
        count = hyper.step + 1
        unbiasing = at.sqrt(1 - hyper.beta_2**count) / (1 - hyper.beta_1**count)
        return direction * (-hyper.learning_rate * unbiasing)

    def get_config(self) -> Config:
        return super().get_config() | {"amsgrad": self.amsgrad}

    def _write(self, section: h5py.Group) -> None:
        super()._write(section)
        storage.write_timestep(section, self.iterations.get_value().astype(self._store.dtype))


@register
class AdamW(Adam):
    """`Adam` with `weight_decay` on by default (Loshchilov and Hutter, 2019).

    Each step shrinks the weights by `weight_decay` times the rate.
    """

    @passes_on(Optimizer.__init__)
    def __init__(
        self,
        learning_rate: Value = 0.001,
        weight_decay: Value = 0.004,
        beta_1: Value = 0.9,
        beta_2: Value = 0.999,
        epsilon: Value = 1e-7,
        amsgrad: bool = False,
        name: str | None = None,
        **options: Unpack[CommonOptions],
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, name, **options)
        self.weight_decay = weight_decay

    def get_config(self) -> Config:
        return {"weight_decay": 0.0, **super().get_config()}  # left out, it would be on again


@register
class LazyAdam(Adam):
    """`Adam` whose step costs as much as the rows of an embedding that it uses, and not all of it.

    Where a matrix is only looked up, a row changes only in the steps that use it. It then makes up
    for those that it missed, at the present rate: its mean square and its weights decay for so many
    steps, and it coasts on its momentum for as many. So each gradient moves it about as far as
    under `Adam`. For other variables, for rows in steady use, and with averaging or accumulation,
    this is `Adam`.

    >>> LazyAdam(0.002, weight_decay=0.01).get_slot_names()
    ['m', 'v']
    """

    def direction(self, hyper: Values, gradient: Tensor, slots: Values) -> Tensor:
        if hyper.missed_steps is None:
            return super().direction(hyper, gradient, slots)
        slots.v = slots.v * hyper.beta_2**hyper.missed_steps
        direction, kept = (
            super().direction(hyper, gradient, slots),
            hyper.beta_1**hyper.missed_steps,
        )
        slots.m = slots.m * kept
        return direction * ((1 - kept * hyper.beta_1) / (1 - hyper.beta_1))

    def _sparse(self, gradient: Gradient) -> Gradient:
        if (gradient := gradient.sparse()).rows is None:
            return gradient
        rows = shape_of(gradient.variable)[gradient.transposed]
        return gradient._replace(last_used=self._last_used.of(gradient.path, rows))

    @cached_property
    def _last_used(self) -> RowCounters:
        return RowCounters(f"{OWN_OPTIMIZER}/last_used")

    def _write(self, section: h5py.Group) -> None:
        super()._write(section)
        self._last_used.get_state(section)

    def _read(self, state: h5py.Group, prefix: str) -> None:
        counts = self._last_used.read(state[prefix or "."])
        super()._read(state, prefix)
        self._last_used.assign(counts)


@register
class Adamax(_WithMoments):
    """`Adam` with the recent largest gradient as its divisor, which `beta_2` lets fade.

    Its slots are `m` and `v`.
    """

    @passes_on(Optimizer.__init__)
    def __init__(
        self,
        learning_rate: Value = 0.001,
        beta_1: Value = 0.9,
        beta_2: Value = 0.999,
        epsilon: Value = 1e-7,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, name, **options)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon

    def slots(self) -> dict[str, Slot]:
        return super().slots() | {"v": Slot("_max_gradient")}

    def direction(self, hyper: Values, gradient: Tensor, slots: Values) -> Tensor:
        slots.m = average(slots.m, gradient, hyper.beta_1)
        slots.v = at.maximum(slots.v * hyper.beta_2, abs(gradient))
        return slots.m / (slots.v + hyper.epsilon)

    def move(self, hyper: Values, direction: Tensor, slots: Values) -> Tensor:
        return direction * (-hyper.learning_rate / (1 - hyper.beta_1 ** (hyper.step + 1)))


@register
class Nadam(_WithMoments):
    """`Adam` with Nesterov momentum (Dozat, 2016). Its slots are `m` and `v`.

    The momentum rises from half of `beta_1` to all of it, at the pace `schedule_decay`. From Keras
    2.11 on, that is always 1.
    """

    schedule_decay = Hyperparameter()

    @passes_on(Optimizer.__init__)
    def __init__(
        self,
        learning_rate: Value = 0.001,
        beta_1: Value = 0.9,
        beta_2: Value = 0.999,
        epsilon: Value = 1e-7,
        name: str | None = None,
        *,
        schedule_decay: Value = 0.004,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, name, **options)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon
        self.schedule_decay = schedule_decay

    def direction(self, hyper: Values, gradient: Tensor, slots: Values) -> Tensor:
        def ramp(step: Tensor) -> Tensor:
            return 1 - np.float64(0.96) ** (step * hyper.schedule_decay) / 2

        count, steps = hyper.step + 1, at.as_tensor(_RAMP_STEPS)
        now, coming = hyper.beta_1 * ramp(count), hyper.beta_1 * ramp(count + 1)
        so_far = hyper.beta_1**count * at.exp((at.log(ramp(steps)) * (steps <= count)).sum())
        slots.m = average(slots.m, gradient, hyper.beta_1)
        slots.v = average(slots.v, gradient * gradient, hyper.beta_2)
        mean = slots.m * (coming / (1 - so_far * coming)) + gradient * ((1 - now) / (1 - so_far))
        return mean / (at.sqrt(slots.v / (1 - hyper.beta_2**count)) + hyper.epsilon)
