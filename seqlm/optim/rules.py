"""The five update rules. `Optimizer` describes the options that all of them take."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import aesara.tensor as at

from seqlm.core.checks import check_flag, check_number, check_rate
from seqlm.core.state import write_array
from seqlm.engine.variables import Tensor
from seqlm.optim.hyperparameters import Hyperparameter, Value
from seqlm.optim.optimizer import Optimizer, register
from seqlm.optim.slots import Slot
from seqlm.optim.storage import TIMESTEP

Values = SimpleNamespace


def _check_fraction(name: str, value: Any) -> float:
    return check_number(name, value, 0, 1)


def _average(old: Tensor, new: Tensor, keep: Tensor) -> Tensor:
    return old * keep + new * (1 - keep)


def _root(square: Tensor, epsilon: Tensor, epsilon_inside: bool) -> Tensor:
    return at.sqrt(square + epsilon) if epsilon_inside else at.sqrt(square) + epsilon


def _in_use(**settings: Any) -> dict[str, Any]:
    """Keras refuses settings that it lacks, so those are written only when they matter."""
    return {name: value for name, value in settings.items() if value}


def _with_epsilon_placed(config: Mapping[str, Any]) -> dict[str, Any]:
    """Keras moved epsilon under the root in the release that added this key."""
    return {"epsilon_inside_root": "ema_overwrite_frequency" in config, **config}


class _WithMomentum(Optimizer):
    momentum = Hyperparameter(_check_fraction, off=0)
    nesterov: bool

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
    """Gradient descent, with plain or Nesterov momentum."""

    def __init__(
        self,
        learning_rate: Value = 0.01,
        momentum: Value = 0.0,
        nesterov: bool = False,
        name: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, name, **options)
        self.momentum, self.nesterov = momentum, check_flag("nesterov", nesterov)

    def ignores_zero_gradients(self) -> bool:
        return not self.slots()

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"nesterov": self.nesterov}


@register
class Adagrad(Optimizer):
    """Divides each gradient by the root of the sum of its squares so far."""

    epsilon = Hyperparameter()

    def __init__(
        self,
        learning_rate: Value = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: Value = 1e-7,
        name: str | None = None,
        *,
        epsilon_inside_root: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, name, **options)
        self.initial_accumulator_value = check_number(
            "initial_accumulator_value", initial_accumulator_value, 0
        )
        self.epsilon = epsilon
        self.epsilon_inside_root = check_flag("epsilon_inside_root", epsilon_inside_root)

    def slots(self) -> dict[str, Slot]:
        return {"accumulator": Slot("_sum_sqr_gradient", self.initial_accumulator_value)}

    def direction(self, hyper: Values, gradient: Tensor, slots: Values) -> Tensor:
        slots.accumulator = slots.accumulator + gradient * gradient
        return gradient / _root(slots.accumulator, hyper.epsilon, self.epsilon_inside_root)

    def ignores_zero_gradients(self) -> bool:
        return True

    def get_config(self) -> dict[str, Any]:
        own = {"initial_accumulator_value": self.initial_accumulator_value}
        return super().get_config() | own | _in_use(epsilon_inside_root=self.epsilon_inside_root)

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Any = None) -> Optimizer:
        return super().from_config(_with_epsilon_placed(config), custom_objects)


@register
class Adadelta(Optimizer):
    """Scales each gradient by the ratio of recent steps to recent gradients."""

    rho = Hyperparameter(_check_fraction)
    epsilon = Hyperparameter()

    def __init__(
        self,
        learning_rate: Value = 0.001,
        rho: Value = 0.95,
        epsilon: Value = 1e-7,
        name: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, name, **options)
        self.rho, self.epsilon = rho, epsilon

    def slots(self) -> dict[str, Slot]:
        return {"accum_grad": Slot("_mean_sqr_gradient"), "accum_var": Slot("_mean_sqr_delta")}

    def direction(self, hyper: Values, gradient: Tensor, slots: Values) -> Tensor:
        slots.accum_grad = _average(slots.accum_grad, gradient * gradient, hyper.rho)
        ratio = (slots.accum_var + hyper.epsilon) / (slots.accum_grad + hyper.epsilon)
        return gradient * at.sqrt(ratio)

    def move(self, hyper: Values, direction: Tensor, slots: Values) -> Tensor:
        slots.accum_var = _average(slots.accum_var, direction * direction, hyper.rho)
        return super().move(hyper, direction, slots)


@register
class RMSprop(_WithMomentum):
    """Divides each gradient by its recent root mean square or, if `centered`, its deviation.

    As in Keras, momentum moves epsilon under the root.
    """

    rho = Hyperparameter(_check_fraction)
    epsilon = Hyperparameter()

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
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, name, **options)
        self.rho, self.momentum, self.epsilon = rho, momentum, epsilon
        self.centered = check_flag("centered", centered)
        self.nesterov = check_flag("nesterov", nesterov)
        self.initial_accumulator_value = check_number(
            "initial_accumulator_value", initial_accumulator_value, 0
        )
        self.epsilon_inside_root = check_flag("epsilon_inside_root", epsilon_inside_root)

    def slots(self) -> dict[str, Slot]:
        squares = {"rms": Slot("_mean_sqr_gradient", self.initial_accumulator_value)}
        return squares | super().slots() | ({"mg": Slot("_mean_gradient")} if self.centered else {})

    def direction(self, hyper: Values, gradient: Tensor, slots: Values) -> Tensor:
        spread = slots.rms = _average(slots.rms, gradient * gradient, hyper.rho)
        if self.centered:
            slots.mg = _average(slots.mg, gradient, hyper.rho)
            spread = at.maximum(spread - slots.mg * slots.mg, 0)  # rounding can make it negative
        inside = self.epsilon_inside_root or hyper.momentum is not None
        return gradient / _root(spread, hyper.epsilon, inside)

    def get_config(self) -> dict[str, Any]:
        own = _in_use(
            nesterov=self.nesterov,
            initial_accumulator_value=self.initial_accumulator_value,
            epsilon_inside_root=self.epsilon_inside_root,
        )
        return super().get_config() | {"centered": self.centered} | own

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Any = None) -> Optimizer:
        return super().from_config(_with_epsilon_placed(config), custom_objects)


@register
class Adam(Optimizer):
    """Divides the recent mean gradient by its root mean square, or the largest so far (AMSGrad)."""

    beta_1 = Hyperparameter(check_rate)
    beta_2 = Hyperparameter(check_rate)
    epsilon = Hyperparameter()

    def __init__(
        self,
        learning_rate: Value = 0.001,
        beta_1: Value = 0.9,
        beta_2: Value = 0.999,
        epsilon: Value = 1e-7,
        amsgrad: bool = False,
        name: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, name, **options)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon
        self.amsgrad = check_flag("amsgrad", amsgrad)

    def slots(self) -> dict[str, Slot]:
        means = {"m": Slot("_mean_gradient"), "v": Slot("_mean_sqr_gradient")}
        return means | ({"vhat": Slot("_max_sqr_gradient")} if self.amsgrad else {})

    def direction(self, hyper: Values, gradient: Tensor, slots: Values) -> Tensor:
        slots.m = _average(slots.m, gradient, hyper.beta_1)
        square = slots.v = _average(slots.v, gradient * gradient, hyper.beta_2)
        if self.amsgrad:
            square = slots.vhat = at.maximum(square, slots.vhat)
        return slots.m / (at.sqrt(square) + hyper.epsilon)

    def move(self, hyper: Values, direction: Tensor, slots: Values) -> Tensor:
        count = hyper.step + 1
        unbiasing = at.sqrt(1 - hyper.beta_2**count) / (1 - hyper.beta_1**count)
        return direction * (-hyper.learning_rate * unbiasing)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"amsgrad": self.amsgrad}

    def get_state(self, state: Any) -> None:
        super().get_state(state)
        write_array(state, TIMESTEP, self.iterations.get_value().astype(self._store.dtype))
