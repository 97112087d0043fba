"""The `function` and `layernorm` layers as ONNX nodes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from seqlm.exporting.onnx.graph import Graph
from seqlm.model.functions import slope_of

_OPS = {
    "selu": "Selu",
    "hard_silu": "HardSwish",
    "softplus": "Softplus",
    "softsign": "Softsign",
    "exp": "Exp",
}
_SLOPED = {"leakyrelu": "LeakyRelu", "elu": "Elu"}
_BOUNDS = {"relu6": (0, 6), "hard_tanh": (-1, 1)}


def function(graph: Graph, options: Mapping[str, Any], x: str) -> str:
    name = options["function"]
    if name in _OPS:
        return graph(_OPS[name], x)
    if name in _SLOPED:
        return graph(_SLOPED[name], x, alpha=float(slope_of(options)))
    if name in _BOUNDS:
        return graph("Clip", x, *map(_number, _BOUNDS[name]))
    if name == "silu":
        return graph("Mul", x, graph("Sigmoid", x))
    if name == "mish":
        return graph("Mul", x, graph("Tanh", graph("Softplus", x)))
    if name == "gelu":
        odd = graph("Erf", graph("Div", x, _number(math.sqrt(2))))
    elif name == "gelu_tanh":
        cubic = graph("Add", x, graph("Mul", graph("Pow", x, _number(3)), _number(0.044715)))
        odd = graph("Tanh", graph("Mul", cubic, _number(math.sqrt(2 / math.pi))))
    else:
        return graph.activated(x, name)
    return graph("Mul", graph("Mul", x, _number(0.5)), graph("Add", odd, _number(1)))


def layer_norm(graph: Graph, options: Mapping[str, Any], x: str, scale: str, shift: str) -> str:
    if options["center"]:
        x = graph("Sub", x, graph("ReduceMean", x, axes=[2]))
    variance = graph("ReduceMean", graph("Mul", x, x), axes=[2])
    x = graph("Div", x, graph("Sqrt", graph("Add", variance, _number(options["epsilon"]))))
    return graph("Add", graph("Mul", x, scale), shift)


def _number(value: float) -> np.ndarray:
    return np.array(value, "float32")
