"""Element-wise functions by name."""

from collections.abc import Callable

from seqlm.core.checks import choose
from seqlm.engine.ops.stepping import ACTIVATIONS
from seqlm.engine.variables import Tensor

__all__ = ["ACTIVATIONS", "Activation", "as_activation", "name_of"]

Activation = Callable[[Tensor], Tensor]


def as_activation(name: str, value: str | Activation) -> Activation:
    return value if callable(value) else choose(name, value, ACTIVATIONS)


def name_of(function: Activation) -> str | Activation:
    """The name by which the kernels know a function, or else the function itself."""
    return next((name for name, known in ACTIVATIONS.items() if known == function), function)
