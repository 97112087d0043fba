"""Collect the nodes of an ONNX graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from seqlm.core.checks import import_extra
from seqlm.kernels.activations import HARD_SLOPES, LEAK

_IR_VERSION = 8

Operand = str | np.ndarray | Sequence[int] | int
"""The name of a value in the graph, or a constant."""

Dimensions = Sequence[int | str | None]

ACTIVATIONS: dict[str, tuple[str, dict[str, float]]] = {
    "tanh": ("Tanh", {}),
    "sigmoid": ("Sigmoid", {}),
    **{name: ("HardSigmoid", {"alpha": a, "beta": 0.5}) for name, a in HARD_SLOPES.items()},
    "relu": ("Relu", {}),
    "leakyrelu": ("LeakyRelu", {"alpha": LEAK}),
    "linear": ("Affine", {"alpha": 1.0, "beta": 0.0}),
}
"""ONNX's name for each function, and its coefficients."""


class Graph:
    """With an `outer` graph, this is the body of one of its loops, and shares its constants."""

    def __init__(self, outer: "Graph | None" = None) -> None:
        self.onnx = import_extra("onnx")
        self.constants: dict[str, np.ndarray] = outer.constants if outer else {}
        self.reserved: set[str] = outer.reserved if outer else set()  # the user's own names
        self._numbers: count[int] = outer._numbers if outer else count()
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def __call__(self, op: str, *operands: Operand, **attributes: Any) -> str:
        """Add a node, and return the name of its result."""
        return self.several(1, op, *operands, **attributes)[0]

    def several(self, results: int, op: str, *operands: Operand, **attributes: Any) -> list[str]:
        inputs = [value if isinstance(value, str) else self.constant(value) for value in operands]
        outputs = [self.new_name(op) for _ in range(results)]
        self._nodes.append(self.onnx.helper.make_node(op, inputs, outputs, **attributes))
        return outputs

    def activated(self, x: str, activation: str) -> str:
        op, coefficients = ACTIVATIONS[activation]
        return x if activation == "linear" else self(op, x, **coefficients)

    def new_name(self, stem: str) -> str:
        return next(name for n in self._numbers if (name := f"{stem}_{n}") not in self.reserved)

    def constant(self, value: Operand, name: str | None = None) -> str:
        """Python's integers become int64."""
        name = name or self.new_name("constant")
        self.constants[name] = value if isinstance(value, np.ndarray) else np.array(value, np.int64)
        return name

    def input(self, name: str, dtype: str, shape: Dimensions) -> str:
        self._inputs.append(self._described(name, dtype, shape))
        return name

    def output(
        self, name: str, value: str, shape: Dimensions, first: bool = False, dtype: str = "float32"
    ) -> None:
        self._nodes.append(self.onnx.helper.make_node("Identity", [value], [name]))
        position = 0 if first else len(self._outputs)
        self._outputs.insert(position, self._described(name, dtype, shape))

    def body(self) -> Any:
        return self.onnx.helper.make_graph(self._nodes, "seqlm", self._inputs, self._outputs)

    def model(self, opset: int = 17) -> Any:
        helper, graph = self.onnx.helper, self.body()
        as_tensor = self.onnx.numpy_helper.from_array
        graph.initializer.extend(as_tensor(array, name) for name, array in self.constants.items())
        opsets = [helper.make_opsetid("", opset)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="seqlm"
        )

    def _described(self, name: str, dtype: str, shape: Dimensions) -> Any:
        helper = self.onnx.helper
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
        )


@dataclass(frozen=True)
class Value:
    """A value whose arithmetic adds nodes, so that equations written for NumPy can be traced."""

    graph: Graph
    name: str

    def __add__(self, other: "Value") -> "Value":
        return Value(self.graph, self.graph("Add", self.name, other.name))

    def __sub__(self, other: "Value") -> "Value":
        return Value(self.graph, self.graph("Sub", self.name, other.name))

    def __mul__(self, other: "Value") -> "Value":
        return Value(self.graph, self.graph("Mul", self.name, other.name))

    def activated(self, activation: str) -> "Value":
        return Value(self.graph, self.graph.activated(self.name, activation))
