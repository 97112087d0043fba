"""The update rules other than Adam's."""

from collections.abc import Mapping

import aesara.tensor as at
from typing_extensions import Unpack

from seqlm.core.checks import check_number
from seqlm.core.signatures import passes_on
from seqlm.engine.variables import Tensor
from seqlm.optim.hyperparameters import Flag, Hyperparameter, Value
from seqlm.optim.keras import with_epsilon_placed
from seqlm.optim.optimizer import Optimizer, Options, Values, in_use, register
from seqlm.optim.registry import Config, CustomObjects
from seqlm.optim.slots import Slot


def _check_fraction(name: str, value: object) -> float:
    return check_number(name, value, 0, 1)


def average(old: Tensor, new: Tensor, keep: Tensor) -> Tensor:
    return old * keep + new * (1 - keep)


class _WithMomentum(Optimizer):
    momentum = Hyperparameter(_check_fraction, off=0)
    nesterov = Flag()

    def slots(self) -> dict[str, Slot]:
        return {"momentum": Slot("_velocity")} if self.hyperparameters.is_on("momentum") else {}

    def move(self, hyper: Values, direction: Tensor, slots: Values) -> Tensor:
        push = direction * -hyper.learning_rate
        if hyper.momentum is None:
            return push
        slots.momentum = slots.momentum * hyper.momentum + push
        return slots.momentum * hyper.momentum + push if self.nesterov else slots.momentum


@register
class SGD(_WithMomentum):
    """Gradient descent, with plain or Nesterov momentum.

    With momentum, its slot is `momentum`. `Optimizer` describes the other arguments.

    Args:
        momentum: the share of the previous step that is added to this one.
        nesterov: take the step from where the momentum leads.
    """

    @passes_on(Optimizer.__init__)
    def __init__(
        self,
        learning_rate: Value = 0.01,
        momentum: Value = 0.0,
        nesterov: bool = False,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, name, **options)
        self.momentum, self.nesterov = momentum, nesterov

    def ignores_zero_gradients(self) -> bool:
        return not self.slots()

    def get_config(self) -> Config:
        return super().get_config() | {"nesterov": self.nesterov}


class _WithRoot(Optimizer):
    epsilon = Hyperparameter()
    epsilon_inside_root = Flag()

    @classmethod
    def from_config(
        cls, config: Mapping[str, object], custom_objects: CustomObjects = None
    ) -> Optimizer:
        return super().from_config(with_epsilon_placed(config), custom_objects)

    @staticmethod
    def _root(square: Tensor, epsilon: Tensor, inside: bool) -> Tensor:
        return at.sqrt(square + epsilon) if inside else at.sqrt(square) + epsilon


@register
class Adagrad(_WithRoot):
    """Divides each gradient by the root of the sum of its squares so far.

    Its slot is `accumulator`. `Optimizer` describes the other arguments.

    Args:
        initial_accumulator_value: what the sum starts from.
        epsilon: is added to the root.
        epsilon_inside_root: add it to the sum instead, as TheanoLM does, and Keras from 2.11 on.
    """

    @passes_on(Optimizer.__init__)
    def __init__(
        self,
        learning_rate: Value = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: Value = 1e-7,
        name: str | None = None,
        *,
        epsilon_inside_root: bool = False,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, name, **options)
        self.initial_accumulator_value = check_number(
            "initial_accumulator_value", initial_accumulator_value, 0
        )
        self.epsilon = epsilon
        self.epsilon_inside_root = epsilon_inside_root

    def slots(self) -> dict[str, Slot]:
        return {"accumulator": Slot("_sum_sqr_gradient", self.initial_accumulator_value)}

    def direction(self, hyper: Values, gradient: Tensor, slots: Values) -> Tensor:
        slots.accumulator = slots.accumulator + gradient * gradient
        return gradient / self._root(slots.accumulator, hyper.epsilon, self.epsilon_inside_root)

    def ignores_zero_gradients(self) -> bool:
        return True

    def get_config(self) -> Config:
        own = {"initial_accumulator_value": self.initial_accumulator_value}
        return super().get_config() | own | in_use(epsilon_inside_root=self.epsilon_inside_root)


@register
class Adadelta(Optimizer):
    """Scales each gradient by the ratio of recent steps to recent gradients.

    Its slots are `accum_grad` and `accum_var`. `Optimizer` describes the other arguments.

    Args:
        rho: the share of both mean squares that a step keeps.
        epsilon: is added to both.
    """

    rho = Hyperparameter(_check_fraction)
    epsilon = Hyperparameter()

    @passes_on(Optimizer.__init__)
    def __init__(
        self,
        learning_rate: Value = 0.001,
        rho: Value = 0.95,
        epsilon: Value = 1e-7,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, name, **options)
        self.rho, self.epsilon = rho, epsilon

    def slots(self) -> dict[str, Slot]:
        return {"accum_grad": Slot("_mean_sqr_gradient"), "accum_var": Slot("_mean_sqr_delta")}

    def direction(self, hyper: Values, gradient: Tensor, slots: Values) -> Tensor:
        slots.accum_grad = average(slots.accum_grad, gradient * gradient, hyper.rho)
        ratio = (slots.accum_var + hyper.epsilon) / (slots.accum_grad + hyper.epsilon)
        return gradient * at.sqrt(ratio)

    def move(self, hyper: Values, direction: Tensor, slots: Values) -> Tensor:
        slots.accum_var = average(slots.accum_var, direction * direction, hyper.rho)
        return super().move(hyper, direction, slots)


@register
class RMSprop(_WithMomentum, _WithRoot):
    """Divides each gradient by its recent root mean square or, if `centered`, its deviation.

    Its slots are `rms`, and where they are in use `mg` and `momentum`, which has SGD's sign.
    `Optimizer` describes the other arguments.

    Args:
        rho: the share of the mean square that a step keeps.
        momentum: as for `SGD`, and so is `nesterov`.
        epsilon: is added to the root.
        centered: subtract the square of the mean gradient from the mean square.
        initial_accumulator_value: what the mean square starts from. TheanoLM's is 1.
        epsilon_inside_root: add it to the mean square instead. As in Keras, momentum implies this.
    """

    rho = Hyperparameter(_check_fraction)
    centered = Flag()

    @passes_on(Optimizer.__init__)
    def __init__(
        self,
        learning_rate: Value = 0.001,
        rho: Value = 0.9,
        momentum: Value = 0.0,
        epsilon: Value = 1e-7,
        centered: bool = False,
        name: str | None = None,
        *,
        nesterov: bool = False,
        initial_accumulator_value: float = 0.0,
        epsilon_inside_root: bool = False,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(learning_rate, name, **options)
        self.rho, self.momentum, self.epsilon = rho, momentum, epsilon
        self.centered = centered
        self.nesterov = nesterov
        self.initial_accumulator_value = check_number(
            "initial_accumulator_value", initial_accumulator_value, 0
        )
        self.epsilon_inside_root = epsilon_inside_root

    def slots(self) -> dict[str, Slot]:
        squares = {"rms": Slot("_mean_sqr_gradient", self.initial_accumulator_value)}
        return squares | super().slots() | ({"mg": Slot("_mean_gradient")} if self.centered else {})

    def direction(self, hyper: Values, gradient: Tensor, slots: Values) -> Tensor:
        spread = slots.rms = average(slots.rms, gradient * gradient, hyper.rho)
        if self.centered:
            slots.mg = average(slots.mg, gradient, hyper.rho)
            spread = at.maximum(spread - slots.mg * slots.mg, 0)  # rounding can make it negative
        inside = self.epsilon_inside_root or hyper.momentum is not None
        return gradient / self._root(spread, hyper.epsilon, inside)

    def get_config(self) -> Config:
        own = in_use(
            nesterov=self.nesterov,
            initial_accumulator_value=self.initial_accumulator_value,
            epsilon_inside_root=self.epsilon_inside_root,
        )
        return super().get_config() | {"centered": self.centered} | own
