"""A model's layers as ONNX nodes. Every value is (time, batch, features)."""

import numpy as np

from seqlm.exporting.onnx.graph import Graph
from seqlm.migrate.writers.onnx.functions import function, layer_norm
from seqlm.migrate.writers.onnx.recurrent import recurrent
from seqlm.migrate.writers.onnx.windows import Windows
from seqlm.model import paths
from seqlm.model.convolution import filters
from seqlm.model.file import Model
from seqlm.model.layers import Layer, split_groups, window
from seqlm.model.window import Window

_END = 2**63 - 1


class Translation:
    """Fills `graph`. A stateful one passes its state in and out; the others take `lengths`.

    Each kind of layer has the method of its name, from the layer and its input to its output.
    """

    def __init__(self, model: Model, graph: Graph) -> None:
        self.model, self.graph = model, graph
        self.stateful = model.causal and all(layer.kind != "glu" for layer in model.layers.values())
        self.word_ids = graph.input("word_ids", "int64", ["time", "batch"])
        fixed = Window.of(model.layers, model.vocabulary)
        self.windows = fixed and Windows(graph, fixed, self.word_ids)
        if self.windows:
            self.stateful, self.word_ids, self.lengths = (
                False,
                self.windows.ids,
                self.windows.lengths,
            )
        else:
            self.lengths = "" if self.stateful else graph.input("lengths", "int64", ["batch"])
        self.values: dict[str, str] = {}

    def run(self) -> None:
        graph, vocabulary, output = self.graph, self.model.vocabulary, self.model.output
        tables = {"word": vocabulary.to_shortlist, "class": vocabulary.to_classes}
        for name, layer in self.model.layers.items():
            inputs = [self.values[source.name] for source in layer.inputs]
            if layer.kind in tables:
                table = tables[layer.kind](np.arange(vocabulary.num_words()))
                self.values[name] = graph("Gather", table, self.word_ids)
            elif layer.kind == "add":
                self.values[name] = self._sum(layer, inputs)
            else:
                x = inputs[0] if len(inputs) == 1 else graph("Concat", *inputs, axis=2)
                x = self.windows.last(x) if self.windows and layer is output else x
                self.values[name] = getattr(self, layer.kind)(layer, x)
                if self.windows and layer.state:
                    self.values[name] = self._zeroed_beyond(self.values[name], self.lengths)
        shape: list[int | str] = ["time", "batch", output.size]
        graph.output("logprobs", self.values[output.name], shape, first=True)

    def projection(self, layer: Layer, ids: str) -> str:
        return self.graph("Gather", self._weights(layer, paths.EMBEDDING), ids)

    def onehot(self, layer: Layer, ids: str) -> str:
        return self.graph("OneHot", ids, layer.size, np.array([0, 1], "float32"))

    def dropout(self, layer: Layer, x: str) -> str:
        return x

    def fc(self, layer: Layer, x: str) -> str:
        return self.graph.activated(self._affine(layer, x), layer.options["activation"])

    def function(self, layer: Layer, x: str) -> str:
        return function(self.graph, layer.options, x)

    def layernorm(self, layer: Layer, x: str) -> str:
        weights = (self._weights(layer, path) for path in (paths.SCALE, paths.SHIFT))
        return layer_norm(self.graph, layer.options, x, *weights)

    def reverse(self, layer: Layer, x: str) -> str:
        return self.graph("ReverseSequence", x, self.lengths)

    def flatten(self, layer: Layer, x: str) -> str:
        whole = self.graph(
            "Reshape", self.graph("Transpose", x, perm=[1, 0, 2]), [1, -1, layer.size]
        )
        return self.graph("Tile", whole, [layer.size // layer.input_size, 1, 1])

    def highway(self, layer: Layer, x: str) -> str:
        graph = self.graph
        transform, gate = graph.several(2, "Split", self._affine(layer, x), axis=2)
        change = graph("Sub", graph.activated(transform, layer.options["activation"]), x)
        return graph("Add", x, graph("Mul", graph("Sigmoid", gate), change))

    def lstm(self, layer: Layer, x: str) -> str:
        graph, weights = self.graph, self.model.weights_of(layer)
        if layer.causal:
            return recurrent(graph, layer, weights, x, self.stateful)
        # Step t predicts word t + 1, so it sees the words from t + 2 on.
        ahead = graph("Max", graph("Sub", self.lengths, 2), 0)
        x = graph("ReverseSequence", self._shifted(x, 2), ahead)
        outputs = graph("ReverseSequence", recurrent(graph, layer, weights, x, False), ahead)
        return self._zeroed_beyond(outputs, ahead)

    gru = rnn = lstm

    def blstm(self, layer: Layer, x: str) -> str:
        return self.graph("Concat", *(self.lstm(half, x) for half in layer.halves), axis=2)

    bgru = blstm

    def glu(self, layer: Layer, x: str) -> str:
        graph, (taps, delay) = self.graph, window(layer)
        weights, bias = filters(layer, self.model.weights_of(layer))
        if not layer.causal:  # it looks ahead, and must find zeros after a sentence
            x = self._zeroed_beyond(x, self.lengths)
        lags = range(taps - 1 + delay, delay - 1, -1)
        windows = graph("Concat", *(self._shifted(x, -lag) for lag in lags), axis=2)
        both = graph("Add", graph("MatMul", windows, weights.reshape(-1, len(bias))), bias)
        linear, gate = graph.several(2, "Split", both, axis=2)
        return graph("Mul", linear, graph("Sigmoid", gate))

    def softmax(self, layer: Layer, x: str) -> str:
        return self.graph("LogSoftmax", self._affine(layer, x), axis=2)

    def hsoftmax(self, layer: Layer, x: str) -> str:
        graph, weights = self.graph, self.model.weights_of(layer)[paths.MEMBER_WEIGHTS]
        groups, input_size, members = weights.shape
        logits = graph("MatMul", x, weights.transpose(1, 0, 2).reshape(input_size, -1))
        logits = graph("Reshape", logits, [0, 0, groups, members])
        logits = graph("Add", logits, self._weights(layer, paths.MEMBER_BIAS))
        among = graph("Unsqueeze", self.softmax(layer, x), [3])
        slots = graph("Add", graph("LogSoftmax", logits, axis=3), among)
        slots = graph("Reshape", slots, [0, 0, groups * members])
        return graph("Slice", slots, [0], [layer.size], [2])

    def splitsoftmax(self, layer: Layer, x: str) -> str:
        graph, own, (heads, spans) = self.graph, self.model.weights_of(layer), split_groups(layer)
        among, first = self.softmax(layer, x), layer.options["cutoffs"][0]
        logits = graph("Add", graph("MatMul", x, own[paths.MEMBER_WEIGHTS]), own[paths.MEMBER_BIAS])
        groups = (
            graph("Slice", logits, [s.start], [s.stop], [2]) for s in spans if s.stop > s.start
        )
        within = graph("Concat", *(graph("LogSoftmax", g, axis=2) for g in groups), axis=2)
        within = graph("Pad", within, [0, 0, first, 0, 0, 0])
        return graph("Add", graph("Gather", among, heads, axis=2), within)

    def _sum(self, layer: Layer, terms: list[str]) -> str:
        fitted = [
            self.graph("MatMul", x, self._weights(layer, path)) if path in layer.shapes else x
            for x, path in zip(terms, map(paths.term_weights, range(len(terms))), strict=True)
        ]
        return self.graph("Sum", *fitted)

    def _weights(self, layer: Layer, path: str) -> str:
        name = f"{layer.path}/{path}"
        return self.graph.constant(self.model.weights[name], name)

    def _affine(self, layer: Layer, x: str) -> str:
        graph = self.graph
        if tied_to := layer.options.get("tied_to"):
            weights = graph("Transpose", self._weights(self.model.layers[tied_to], paths.EMBEDDING))
        else:
            weights = self._weights(layer, paths.WEIGHTS)
        return graph("Add", graph("MatMul", x, weights), self._weights(layer, paths.BIAS))

    def _shifted(self, x: str, steps: int) -> str:
        """Step t gets what step t + `steps` had, and zeros where there is no such step."""
        if not steps:
            return x
        padded = self.graph("Pad", x, [max(-steps, 0), 0, 0, max(steps, 0), 0, 0])
        return self.graph("Slice", padded, [max(steps, 0)], [steps if steps < 0 else _END], [0])

    def _zeroed_beyond(self, x: str, lengths: str) -> str:
        graph = self.graph
        steps = graph("Range", 0, graph("Gather", graph("Shape", self.word_ids), 0), 1)
        within = graph("Less", graph("Unsqueeze", steps, [1]), lengths)
        return graph("Where", graph("Unsqueeze", within, [2]), x, np.zeros((), np.float32))
