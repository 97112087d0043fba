"""What `function` and `layernorm` layers compute, for NumPy and for modules like it."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from seqlm.kernels.activations import ACTIVATIONS, LEAK, functions_for

SLOPES = {"leakyrelu": LEAK, "elu": 1.0}
"""The functions that take a slope below zero, with its default."""

_SELU_SCALE, _SELU_SLOPE = 1.0507009873554805, 1.6732632423543772


def _functions(xp: Any, sigmoid: Any, erf: Any, slope: float) -> dict[str, Callable[[Any], Any]]:
    def elu(x: Any, slope: float = slope) -> Any:
        return xp.where(x > 0, x, slope * xp.expm1(xp.minimum(x, 0)))

    def softplus(x: Any) -> Any:
        return xp.maximum(x, 0) + xp.log1p(xp.exp(-abs(x)))

    def gelu_tanh(x: Any) -> Any:
        return x * (1 + xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2

    return functions_for(xp, sigmoid) | {
        "leakyrelu": lambda x: xp.where(x > 0, x, slope * x),
        "elu": elu,
        "selu": lambda x: _SELU_SCALE * elu(x, _SELU_SLOPE),
        "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
        "gelu_tanh": gelu_tanh,
        "silu": lambda x: x * sigmoid(x),
        "hard_silu": lambda x: x * xp.clip(x + 3, 0, 6) / 6,
        "mish": lambda x: x * xp.tanh(softplus(x)),
        "softplus": softplus,
        "softsign": lambda x: x / (1 + abs(x)),
        "relu6": lambda x: xp.clip(x, 0, 6),
        "hard_tanh": lambda x: xp.clip(x, -1, 1),
        "exp": xp.exp,
    }


FUNCTIONS = (
    *ACTIVATIONS,
    *("elu", "selu", "gelu", "gelu_tanh", "silu", "hard_silu", "mish", "softplus", "softsign"),
    *("relu6", "hard_tanh", "exp"),
)


def slope_of(options: Mapping[str, Any]) -> float:
    return SLOPES.get(options["function"], 0) if options["slope"] is None else options["slope"]


def apply_function(xp: Any, sigmoid: Any, erf: Any, options: Mapping[str, Any], x: Any) -> Any:
    return _functions(xp, sigmoid, erf, slope_of(options))[options["function"]](x).astype(x.dtype)


def normalize(options: Mapping[str, Any], x: Any, scale: Any, shift: Any) -> Any:
    if options["center"]:
        x = x - x.mean(axis=-1, keepdims=True)
    variance = (x * x).mean(axis=-1, keepdims=True)
    return (x / (variance + options["epsilon"]) ** 0.5 * scale + shift).astype(scale.dtype)
