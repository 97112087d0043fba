"""Element-wise functions by name."""

from collections.abc import Callable

import aesara.tensor as at

from seqlm.core.checks import choose
from seqlm.engine.variables import Tensor, as_tensor

Activation = Callable[[Tensor], Tensor]


def hard_sigmoid(x: Tensor) -> Tensor:
    """Theano's and old Keras's. Keras 3 has another slope."""
    return at.clip(x * as_tensor("slope", 0.2, x.dtype) + 0.5, 0, 1)


def relu(x: Tensor) -> Tensor:
    return at.switch(x > 0, x, 0)


def leaky_relu(x: Tensor) -> Tensor:
    """With TheanoLM's slope."""
    return at.switch(x > 0, x, x * as_tensor("slope", 0.3, x.dtype))


def linear(x: Tensor) -> Tensor:
    return x


ACTIVATIONS: dict[str, Activation] = {
    "tanh": at.tanh,
    "sigmoid": at.sigmoid,
    "hard_sigmoid": hard_sigmoid,
    "relu": relu,
    "leakyrelu": leaky_relu,
    "linear": linear,
}


def as_activation(name: str, value: str | Activation) -> Activation:
    return value if callable(value) else choose(name, value, ACTIVATIONS)
