"""The element-wise functions that have names, for NumPy and for modules like it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Function = Callable[[Any], Any]

HARD_SLOPES = {"hard_sigmoid": 0.2, "hard_sigmoid_sixth": 1 / 6}
"""`clip(slope * x + 0.5, 0, 1)`. The first is Theano's and old Keras's, the second Keras 3's."""

LEAK = 0.3
"""The slope of `leakyrelu` below zero, which is TheanoLM's."""


def _times(x: Any, number: float) -> Any:
    """Aesara would make a float32 tensor float64 for a Python float."""
    return x * np.dtype(x.dtype).type(number)


# These are objects, not closures, so that a layer that holds one can be pickled and compared.
@dataclass(frozen=True)
class _HardSigmoid:
    clip: Callable[..., Any]
    slope: float

    def __call__(self, x: Any) -> Any:
        return self.clip(_times(x, self.slope) + 0.5, 0, 1)


@dataclass(frozen=True)
class _Rectifier:
    where: Callable[..., Any]
    leak: float

    def __call__(self, x: Any) -> Any:
        return self.where(x > 0, x, _times(x, self.leak) if self.leak else 0)


def _linear(x: Any) -> Any:
    return x


def functions_for(xp: Any, sigmoid: Function) -> dict[str, Function]:
    """Each function by name, in the order of `Function` in cells.h."""
    return {
        "tanh": xp.tanh,
        "sigmoid": sigmoid,
        **{name: _HardSigmoid(xp.clip, slope) for name, slope in HARD_SLOPES.items()},
        "relu": _Rectifier(xp.where, 0),
        "leakyrelu": _Rectifier(xp.where, LEAK),
        "linear": _linear,
    }


ACTIVATIONS = functions_for(np, lambda x: 0.5 * np.tanh(0.5 * x) + 0.5)


def slope_at(name: Any, result: np.ndarray) -> np.ndarray:
    """The derivative of a function, where it gave `result`."""
    if name == "tanh":
        return 1 - result * result
    if name == "sigmoid":
        return result * (1 - result)
    if name in HARD_SLOPES:
        return HARD_SLOPES[name] * ((result > 0) & (result < 1))
    return np.where(result > 0, 1, {"relu": 0, "leakyrelu": LEAK, "linear": 1}[name])
