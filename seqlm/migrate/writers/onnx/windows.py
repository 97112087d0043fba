"""A model's fixed window as ONNX nodes: each step of each sentence becomes a sequence."""

import numpy as np

from seqlm.exporting.onnx.graph import Graph
from seqlm.model.window import Window


class Windows:
    """`ids` is (size, time * batch), and `lengths` says how many of each column are read."""

    def __init__(self, graph: Graph, window: Window, word_ids: str) -> None:
        self.graph, self.shape = graph, graph("Shape", word_ids)
        places = np.arange(window.size, dtype="int64")[:, None]
        steps = graph("Range", 0, graph("Gather", self.shape, 0), 1)
        padded = graph("Pad", word_ids, [window.size - 1, 0, 0, 0], -1)
        ids = graph("Gather", padded, graph("Add", places, steps))
        ids = graph("Reshape", ids, [window.size, -1])
        is_gap = graph("Less", ids, 0)
        if window.skipped is not None:
            is_gap = graph("Or", is_gap, graph("Equal", ids, window.skipped))
        empty = graph("ReduceMax", graph("Where", is_gap, places + 1, 0), axes=[0], keepdims=0)
        if window.padding is not None:
            self.ids = graph("Where", graph("Less", places, empty), window.padding, ids)
            self.lengths = graph("Max", empty, window.size)
        else:
            shifted = graph("Min", graph("Add", places, empty), window.size - 1)
            self.ids = graph("Max", graph("GatherElements", ids, shifted, axis=0), 0)
            self.lengths = graph("Sub", window.size, empty)

    def last(self, x: str) -> str:
        """Each sequence's last step, as (time, batch, features) again."""
        graph = self.graph
        rows = graph("Gather", graph("ReverseSequence", x, graph("Max", self.lengths, 1)), 0)
        return graph("Reshape", rows, graph("Concat", self.shape, [-1], axis=0))
