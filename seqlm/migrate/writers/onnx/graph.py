"""Collect the nodes of an ONNX graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqlm.core.extras import import_extra

_OPSET, _IR_VERSION = 17, 8

Operand = str | np.ndarray | Sequence[int] | int
"""The name of a value in the graph, or a constant."""


class Graph:
    def __init__(self) -> None:
        self.onnx = import_extra("onnx")
        self.constants: dict[str, np.ndarray] = {}
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def __call__(self, op: str, *operands: Operand, **attributes: Any) -> str:
        """Add a node, and return the name of its result."""
        return self.several(1, op, *operands, **attributes)[0]

    def several(self, count: int, op: str, *operands: Operand, **attributes: Any) -> list[str]:
        inputs = [value if isinstance(value, str) else self.constant(value) for value in operands]
        outputs = [f"{op}_{len(self._nodes)}_{index}" for index in range(count)]
        self._nodes.append(self.onnx.helper.make_node(op, inputs, outputs, **attributes))
        return outputs

    def constant(self, value: Any, name: str | None = None) -> str:
        """Python's integers become int64."""
        name = name or f"constant_{len(self.constants)}"
        self.constants[name] = value if isinstance(value, np.ndarray) else np.array(value, np.int64)
        return name

    def input(self, name: str, dtype: str, shape: Sequence[int | str]) -> str:
        self._inputs.append(self._described(name, dtype, shape))
        return name

    def output(
        self, name: str, value: str, shape: Sequence[int | str], first: bool = False
    ) -> None:
        self._nodes.append(self.onnx.helper.make_node("Identity", [value], [name]))
        position = 0 if first else len(self._outputs)
        self._outputs.insert(position, self._described(name, "float32", shape))

    def model(self) -> Any:
        helper, as_tensor = self.onnx.helper, self.onnx.numpy_helper.from_array
        tensors = [as_tensor(array, name) for name, array in self.constants.items()]
        graph = helper.make_graph(self._nodes, "seqlm", self._inputs, self._outputs, tensors)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="seqlm"
        )

    def _described(self, name: str, dtype: str, shape: Sequence[int | str]) -> Any:
        helper = self.onnx.helper
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
        )
