"""Make the graph of a whole Keras model into the layers of a language model."""

from collections import Counter
from typing import NamedTuple, NoReturn

import numpy as np

from seqlm.core.errors import InputError
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.keras.graph import Graph, Node, in_order
from seqlm.migrate.keras.reading import read_graph
from seqlm.migrate.language_model.draft import ZEROS, Draft, Part
from seqlm.model import paths

_REVERSE = {"axis": 1, "index": slice(None, None, -1)}


class Value(NamedTuple):
    """These parts side by side. A value without an axis of time is their last step."""

    parts: list[Part]
    is_reversed: bool = False


def follow_config(checkpoint: Checkpoint, draft: Draft) -> None:
    graph = read_graph(checkpoint)
    if len(graph.inputs) > 1 or len(graph.outputs) > 1:
        raise InputError("a language model has one input and one output, and this has several")
    draft.used |= graph.sources
    draft.notes += graph.notes
    last = _Translation(graph, draft).result.parts[-1]
    if last.fields == {"activation": "linear"} and last.kind == "fc":
        draft.notes.append(f"assumed that {last.name} gives logits")
        draft.activate(last, "softmax")


class _Translation:
    def __init__(self, graph: Graph, draft: Draft) -> None:
        (self.source,), (output,) = graph.inputs.values(), graph.outputs.values()
        self.draft, nodes = draft, in_order([output])
        self.readers = Counter(source for node in nodes for source in node.inputs)
        self.values: dict[Node, Value] = {}
        runs = [node for node in nodes if node.op == "recurrent"]
        self._start(output.ndim == 2 and not graph.states, runs, nodes)
        for node in self._on_the_way(output, nodes):
            self.values[node] = self._translated(node)
        self.result = self.values[output]
        if self.result.is_reversed and output.ndim > 2:
            self._refuse(output, "gives its steps in reverse")

    def _start(self, predicts_once: bool, runs: list[Node], nodes: list[Node]) -> None:
        draft, shape = self.draft, self.source.shape
        is_embedded = any(node.op == "lookup" for node in nodes)
        if len(shape) != (2 if is_embedded else 3) or shape[2:] == (1,):
            raise InputError(
                "the model does not read its tokens by an embedding or as one-hot rows"
            )
        if not is_embedded:
            width = shape[2] or (runs[0].options["cell"].input_size if runs else 0)
            self.values[self.source] = Value([draft.one_hot(width)])
        self.has_window = predicts_once and bool(shape[1] or draft.choices.window)
        draft.masks_padding = any(run.options["is_masked"] for run in runs)
        draft.hides_window = predicts_once and not (self.has_window or draft.masks_padding)
        if self.has_window:
            draft.window = shape[1]
            draft.padding = None if draft.masks_padding else 0 if is_embedded else ZEROS
        elif shape[1] and not any(node.op == "state" for node in nodes):
            draft.notes.append(
                f"the original read {shape[1]} tokens at a time, and this model reads a whole line"
            )

    def _on_the_way(self, output: Node, nodes: list[Node]) -> list[Node]:
        """The nodes that carry the signal, as opposed to weights, masks, sizes and states."""
        needed, varying = {output}, {self.source}
        for node in nodes:
            if node.op not in ("size", "state") and varying.intersection(node.inputs):
                varying.add(node)
        for node in reversed(nodes):
            if node in needed:
                inputs = node.inputs[:1] if node.op in ("recurrent", "hold") else node.inputs
                needed.update(inputs[1:] if _function(node) == "where" else inputs)
        return [node for node in nodes if node in needed & varying and node is not self.source]

    def _translated(self, node: Node) -> Value:
        draft, name = self.draft, node.layer
        if node.op == "lookup" and node.inputs[0] is self.source and not draft.parts:
            return Value([draft.embedding(name, _array(node.inputs[1]))])
        is_masking = _function(node) == "where" and node.inputs[1] is self.source
        if is_masking and self._mask_direction(node.inputs[0].inputs[0]) is not None:
            return self.values[self.source]  # only rows of zeros are masked
        given = [self.values[x] for x in node.inputs if x in self.values]
        if not given or len({value.is_reversed for value in given}) > 1:
            self._refuse(node)
        parts, is_reversed = given[0]
        if node.op == "slice" and node.options == _REVERSE:
            if not self.has_window:
                self._refuse(node, "runs backwards, which needs one prediction from a --window")
            return Value([draft.reverse(f"{name}_reverse", parts)], not is_reversed)
        if node.op == "recurrent":
            self._check_recurrent(node, is_reversed)
        return Value(self._parts(node, parts, given), is_reversed and node.ndim != 2)

    def _parts(self, node: Node, parts: list[Part], given: list[Value]) -> list[Part]:
        draft, name, options, x = self.draft, node.layer, node.options, node.inputs[0]
        is_last_axis = options.get("axes", [options.get("axis")]) == [node.ndim - 1]
        match node.op:
            case "recurrent":
                return [draft.recurrent(options["cell"], parts)]
            case "item" if x.op == "recurrent" and options["index"] < 2:
                return parts
            case "hold":
                return parts
            case "slice" if options == {"axis": 1, "index": -1} and x.ndim == 3:
                return parts
            case "reshape" if (x.ndim, node.ndim) == (3, 2) and self.has_window:
                if not draft.masks_padding:
                    return [draft.flatten(name, parts)]
            case "product":
                return [draft.dense(name, parts, _array(node.inputs[1]), None, "linear")]
            case "activation":
                function, slope, is_shared = (
                    options["function"],
                    options["slope"],
                    self.readers[x] > 1,
                )
                return [draft.function(name, parts, function, slope, is_shared)]
            case "softmax" | "log_softmax" if is_last_axis:
                return [draft.activate(self._open(node, parts, ["fc"]), "softmax")]
            case "standardize" if is_last_axis:
                return [draft.layer_norm(name, parts, None, None, options["epsilon"])]
            case "concatenate" if is_last_axis and len(given) == len(node.inputs):
                return [part for value in given for part in value.parts]
            case "elementwise" if len(given) == 1 and len(node.inputs) == 2:
                return [self._with_constant(node, parts)]
            case "elementwise" if options["function"] == "add":
                if node.inputs[1].shape == x.shape or node.inputs[1].shape[-1] == x.shape[-1] != 1:
                    terms = [self._single(node, value.parts) for value in given]
                    return [draft.add(Part(name, "add", terms[0].size, terms))]
        return self._refuse(node)

    def _with_constant(self, node: Node, parts: list[Part]) -> Part:
        function, is_first = node.options["function"], node.inputs[0] in self.values
        x, other = node.inputs if is_first else node.inputs[::-1]
        is_affine = function in ("add", "multiply") or (
            is_first and function in ("subtract", "divide")
        )
        if not is_affine or other.op not in ("weight", "constant") or x.shape != node.shape:
            self._refuse(node)
        if (array := _array(other)).ndim > 1:
            self._refuse(node)
        part, apply = self._open(node, parts, ["fc", "layernorm"], x), getattr(np, function)
        names = (paths.WEIGHTS, paths.BIAS) if part.kind == "fc" else (paths.SCALE, paths.SHIFT)
        for path in names[function in ("add", "subtract") :]:
            part.weights[path] = apply(part.weights[path], array).astype(part.weights[path].dtype)
        return part

    def _open(self, node: Node, parts: list[Part], kinds: list[str], x: Node | None = None) -> Part:
        """A linear layer that gives these parts, and that nothing but `node` reads."""
        first = parts[0]
        is_linear = first.kind in kinds and first.fields.get("activation", "linear") == "linear"
        is_own = len(parts) == 1 and self.readers[x or node.inputs[0]] == 1
        return first if is_linear and is_own else self._copy(node, parts)

    def _single(self, node: Node, parts: list[Part]) -> Part:
        return parts[0] if len(parts) == 1 else self._copy(node, parts)

    def _copy(self, node: Node, parts: list[Part]) -> Part:
        identity = np.eye(sum(part.size for part in parts), dtype="float32")
        return self.draft.dense(node.layer, parts, identity, None, "linear")

    def _check_recurrent(self, node: Node, is_reversed: bool) -> None:
        is_masked = node.options["is_masked"]
        if any(state.op != "state" for state in node.inputs[1 + is_masked :]):
            self._refuse(node, "starts from the state of another layer")
        if is_masked and self._mask_direction(node.inputs[1]) is not is_reversed:
            self._refuse(node, "has another mask than that of the padding")
        if self.has_window and self.draft.masks_padding and not is_masked:
            self._refuse(node, "reads the padding, which other layers skip")

    def _mask_direction(self, mask: Node) -> bool | None:
        """Whether a mask of the input's zeros is reversed. Any other mask gives None."""
        if mask.op == "slice" and mask.options == _REVERSE:
            direction = self._mask_direction(mask.inputs[0])
            return None if direction is None else not direction
        if _function(mask) in ("logical_and", "logical_or", "any"):
            directions = set(map(self._mask_direction, mask.inputs))
            return directions.pop() if len(directions) == 1 else None
        is_test = _function(mask) == "not_equal" and mask.inputs[0] is self.source
        return False if is_test and not np.any(mask.inputs[1].options.get("value", 1)) else None

    def _refuse(self, node: Node, reason: str = "") -> NoReturn:
        reason = reason or "computes what no layer of seqlm's language models does"
        raise InputError(f"layer {node.layer!r} {reason}; migrate.load_model reads the network")


def _function(node: Node) -> object:
    return node.options.get("function")


def _array(node: Node) -> np.ndarray:
    return np.array(node.options["value"])
