"""A recurrent layer, forwards in time, as one of ONNX's own nodes where that computes the same."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from seqlm.exporting.onnx.cells import CellArrays, cell_node, has_node
from seqlm.exporting.onnx.graph import ACTIVATIONS, Graph, Value
from seqlm.kernels.cells import Inputs
from seqlm.model import paths
from seqlm.model.cells import recurrence_of
from seqlm.model.layers import STARTED, Layer

Weights = Mapping[str, np.ndarray]


def recurrent(graph: Graph, layer: Layer, weights: Weights, x: str, stateful: bool) -> str:
    """The outputs. If `stateful`, the layer's state becomes inputs and outputs of the graph."""
    names = ["hidden", "memory"][: 1 + (layer.kind == "lstm")]
    given = {
        name: graph.input(f"{layer.name}/{name}", "float32", ["batch", layer.state[name]])
        for name in (*names, STARTED)
        if stateful and name in layer.state
    }
    initial = [_initial(graph, layer, weights, name, x, given) for name in names]
    outputs, *final = (_node if has_node(recurrence_of(layer)) else _scan)(
        graph, layer, weights, x, initial
    )
    following = dict(zip(names, final, strict=True))
    if STARTED in given:
        following[STARTED] = graph("Max", given[STARTED], np.ones((), "float32"))
    for name in given:
        graph.output(f"next/{layer.name}/{name}", following[name], ["batch", layer.state[name]])
    return outputs


def _initial(
    graph: Graph, layer: Layer, weights: Weights, name: str, x: str, given: Mapping[str, str]
) -> str:
    if name in given and STARTED not in given:
        return given[name]
    start = weights.get(paths.INITIAL_STATE[name], np.zeros(layer.size, "float32"))
    if given:
        is_new = graph("Equal", given[STARTED], np.zeros((), "float32"))
        return graph("Where", is_new, start, given[name])
    batch = graph("Shape", x, start=1, end=2)
    return graph("Expand", start, graph("Concat", batch, [layer.size], axis=0))


def _node(graph: Graph, layer: Layer, weights: Weights, x: str, initial: list[str]) -> list[str]:
    arrays = CellArrays(
        weights[paths.INPUT_WEIGHTS],
        weights[paths.INPUT_BIAS],
        weights[paths.STEP_WEIGHTS],
        weights.get(paths.STEP_BIAS),
        [weights[path] for path in paths.PEEPHOLES if path in weights],
    )
    return cell_node(graph, recurrence_of(layer), x, initial, arrays)


def _scan(graph: Graph, layer: Layer, weights: Weights, x: str, initial: list[str]) -> list[str]:
    """A loop over the cell's own equations."""
    direct = graph("MatMul", x, weights[paths.INPUT_WEIGHTS])
    direct = graph("Add", direct, weights[paths.INPUT_BIAS])
    body, gates = Graph(graph), len(paths.GATES[layer.kind])
    shape: list[int | str] = ["batch", layer.size]
    state = [Value(body, body.input(body.new_name("state"), "float32", shape)) for _ in initial]
    step = body.input(body.new_name("step"), "float32", ["batch", gates * layer.size])
    step_weights = body.constant(weights[paths.STEP_WEIGHTS])

    def by_gate(joined: str) -> list[Value]:
        return [Value(body, part) for part in body.several(gates, "Split", joined, axis=1)]

    def from_hidden(hidden: Value) -> list[Value]:
        product = body("MatMul", hidden.name, step_weights)
        has_bias = paths.STEP_BIAS in weights
        return by_gate(body("Add", product, weights[paths.STEP_BIAS]) if has_bias else product)

    peepholes = [Value(body, body.constant(weights[p])) for p in paths.PEEPHOLES if p in weights]
    functions = {name: partial(Value.activated, activation=name) for name in ACTIVATIONS}
    given = Inputs(by_gate(step), from_hidden, state, peepholes=peepholes)
    following = recurrence_of(layer).step(given, functions).state
    for value in (*following, following[0]):
        body.output(body.new_name("next"), value.name, shape)
    *final, outputs = graph.several(
        len(initial) + 1, "Scan", *initial, direct, body=body.body(), num_scan_inputs=1
    )
    return [outputs, *final]
