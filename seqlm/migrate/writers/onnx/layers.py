"""A network's layers as ONNX nodes. Every value is (time, batch, features)."""

from typing import Any

import numpy as np

from seqlm.engine.compilation import function
from seqlm.migrate.cells.layer import BIAS, GATES, INPUT_WEIGHTS, STEP_WEIGHTS, reorder
from seqlm.migrate.writers.onnx.graph import Graph, Operand
from seqlm.model import fields
from seqlm.network import Network

_ACTIVATIONS = {"tanh": "Tanh", "relu": "Relu", "sigmoid": "Sigmoid", "leakyrelu": "LeakyRelu"}
_SLOPES = {"leakyrelu": 0.3, "linear": 1.0}
_GATE_ORDERS = {"lstm": "iofg", "gru": "Zrn"}
_END = 2**63 - 1


class Translation:
    """Fills `graph`. A stateful one passes its state in and out; the others take `lengths`."""

    def __init__(self, network: Network, graph: Graph) -> None:
        self.network, self.graph = network, graph
        elements = network.architecture.layers
        self.stateful = network.causal and all(layer["type"] != "glu" for layer in elements)
        self.word_ids = graph.input("word_ids", "int64", ["time", "batch"])
        self.lengths = "" if self.stateful else graph.input("lengths", "int64", ["batch"])

    def run(self) -> None:
        graph, architecture = self.graph, self.network.architecture
        vocabulary = self.network.vocabulary
        every_word = np.arange(vocabulary.num_words())
        tables = {"word": vocabulary.to_shortlist, "class": vocabulary.to_classes}
        values = {
            element["name"]: graph("Gather", tables[element["type"]](every_word), self.word_ids)
            for element in architecture.inputs
        }
        for element in architecture.layers:
            inputs = [values[name] for name in element["inputs"]]
            options = fields.options_of(element)
            values[element["name"]] = self._layer(element["type"], element["name"], inputs, options)
        shape: list[int | str] = ["time", "batch", vocabulary.num_classes()]
        graph.output("logprobs", values[architecture.output_layer], shape, first=True)

    def _layer(self, kind: str, name: str, inputs: list[str], options: dict[str, Any]) -> str:
        graph, path = self.graph, f"layers/{name}"
        if kind == "add":
            return graph(
                "Sum", *(self._fitted(x, f"{path}/input{i}/W") for i, x in enumerate(inputs))
            )
        x = inputs[0] if len(inputs) == 1 else graph("Concat", *inputs, axis=2)
        match kind:
            case "projection":
                return graph("Gather", self._weights(f"{path}/W"), x)
            case "dropout":
                return x
            case "fc" | "tanh":
                return self._activated(self._affine(x, path), options["activation"])
            case "highway" | "highwaytanh":
                transform, gate = graph.several(2, "Split", self._affine(x, path), axis=2)
                change = graph("Sub", self._activated(transform, options["activation"]), x)
                return graph("Add", x, graph("Mul", graph("Sigmoid", gate), change))
            case "lstm" | "gru":
                return self._recurrent(kind, name, x, options)
            case "blstm" | "bgru":
                forward = self._recurrent(kind[1:], f"{name}/forward", x, options)
                reverse = options | {"reverse_time": True}
                backward = self._recurrent(kind[1:], f"{name}/backward", x, reverse)
                return graph("Concat", forward, backward, axis=2)
            case "glu":
                return self._convolution(self.network.layers[name], x)
            case "softmax":
                return graph("LogSoftmax", self._affine(x, path, options["tied_to"]), axis=2)
            case "hsoftmax":
                return self._hierarchical(path, x)
        raise NotImplementedError(f"{kind} layers have no ONNX form")

    def _value(self, path: str) -> np.ndarray:
        return self.network.params[path].get_value(borrow=True)

    def _weights(self, path: str) -> str:
        return self.graph.constant(self._value(path), path)

    def _fitted(self, x: str, path: str) -> str:
        return self.graph("MatMul", x, self._weights(path)) if path in self.network.params else x

    def _affine(self, x: str, path: str, tied_to: str | None = None) -> str:
        if tied_to:
            weights = self.graph("Transpose", self._weights(f"layers/{tied_to}/W"))
        else:
            weights = self._weights(f"{path}/input/W")
        return self.graph("Add", self.graph("MatMul", x, weights), self._weights(f"{path}/input/b"))

    def _activated(self, x: str, activation: str) -> str:
        if activation == "linear":
            return x
        leak = {"alpha": _SLOPES[activation]} if activation == "leakyrelu" else {}
        return self.graph(_ACTIVATIONS[activation], x, **leak)

    def _shifted(self, x: str, steps: int) -> str:
        """Step t gets what step t + `steps` had, and zeros where there is no such step."""
        if not steps:
            return x
        padded = self.graph("Pad", x, [max(-steps, 0), 0, 0, max(steps, 0), 0, 0])
        return self.graph("Slice", padded, [max(steps, 0)], [steps if steps < 0 else _END], [0])

    def _recurrent(self, kind: str, name: str, x: str, options: dict[str, Any]) -> str:
        graph, backwards = self.graph, options["reverse_time"]
        input_weights, step_weights, bias = (
            reorder(self._value(f"layers/{name}/{part}"), GATES[kind], _GATE_ORDERS[kind]).T[None]
            for part in (INPUT_WEIGHTS, STEP_WEIGHTS, BIAS)
        )
        biases, units = np.concatenate([bias, np.zeros_like(bias)], axis=1), step_weights.shape[2]
        lengths = ""
        if backwards:  # step t predicts word t + 1, so it sees the words from t + 2 on
            x = self._shifted(x, 2)
            ahead = graph("Max", graph("Sub", self.lengths, 2), 0)
            lengths = graph("Cast", ahead, to=graph.onnx.TensorProto.INT32)
        states = ["hidden", "memory"][: 2 if kind == "lstm" else 1] if self.stateful else []
        initial = [
            graph("Unsqueeze", graph.input(f"{name}/{state}", "float32", ["batch", units]), [0])
            for state in states
        ]
        operands: list[Operand] = [x, input_weights, step_weights, biases, lengths, *initial]
        outputs, *final = graph.several(
            1 + len(states),
            kind.upper(),
            *operands,
            hidden_size=units,
            direction="reverse" if backwards else "forward",
            **_cell_attributes(kind, options),
        )
        for state, value in zip(states, final, strict=True):
            graph.output(f"next/{name}/{state}", graph("Squeeze", value, [0]), ["batch", units])
        return graph("Squeeze", outputs, [1])

    def _convolution(self, layer: Any, x: str) -> str:
        graph = self.graph
        filters, bias = function([], [layer.filters, layer.bias])()
        if not layer.causal:  # it looks ahead, and must find zeros after a sentence
            steps = graph("Range", 0, graph("Gather", graph("Shape", self.word_ids), 0), 1)
            within = graph("Less", graph("Unsqueeze", steps, [1]), self.lengths)
            x = graph("Where", graph("Unsqueeze", within, [2]), x, np.zeros((), np.float32))
        lags = range(layer.taps - 1 + layer.delay, layer.delay - 1, -1)
        windows = graph("Concat", *(self._shifted(x, -lag) for lag in lags), axis=2)
        both = graph("Add", graph("MatMul", windows, filters.reshape(-1, filters.shape[2])), bias)
        linear, gate = graph.several(2, "Split", both, axis=2)
        return graph("Mul", linear, graph("Sigmoid", gate))

    def _hierarchical(self, path: str, x: str) -> str:
        graph, weights = self.graph, self._value(f"{path}/level1/W")
        groups, input_size, members = weights.shape
        logits = graph("MatMul", x, weights.transpose(1, 0, 2).reshape(input_size, -1))
        logits = graph("Reshape", logits, [0, 0, groups, members])
        within = graph(
            "LogSoftmax", graph("Add", logits, self._weights(f"{path}/level1/b")), axis=3
        )
        among = graph("LogSoftmax", self._affine(x, path), axis=2)
        slots = graph("Add", within, graph("Unsqueeze", among, [3]))
        slots = graph("Reshape", slots, [0, 0, groups * members])
        return graph("Slice", slots, [0], [self.network.vocabulary.num_classes()], [2])


def _cell_attributes(kind: str, options: dict[str, Any]) -> dict[str, Any]:
    names = ["sigmoid", options["candidate_activation"]]
    names += [options["activation"]] if kind == "lstm" else []
    attributes: dict[str, Any] = {"linear_before_reset": 1} if kind == "gru" else {}
    attributes["activations"] = [_ACTIVATIONS.get(name, "Affine") for name in names]
    # Only the functions that take a coefficient consume one.
    if slopes := [_SLOPES[name] for name in names if name in _SLOPES]:
        attributes["activation_alpha"] = slopes
    if "linear" in names:
        attributes["activation_beta"] = [0.0] * names.count("linear")
    return attributes
