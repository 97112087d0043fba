"""Follow the config of a whole Keras model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from seqlm.core.errors import InputError
from seqlm.migrate.cells.keras import RECURRENT_CLASSES, activation_name
from seqlm.migrate.cells.layer import Layer
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.keras_files import Node, layers_of, release_of, weight_groups
from seqlm.migrate.language_model.draft import Draft, Part

_IDLE_WHEN_PREDICTING = {
    *("Dropout", "SpatialDropout1D", "GaussianDropout", "GaussianNoise", "AlphaDropout"),
    *("ActivityRegularization", "Masking", "Identity"),
}
_MERGE_MODES = {"sum": "Add", "concat": "Concatenate"}  # of Keras 1

Value = list[Part]
"""A layer's output is these parts side by side. Token ids are none."""


def follow_config(model: Node, checkpoint: Checkpoint, layers: list[Layer], draft: Draft) -> None:
    walk = _Walk(checkpoint, layers, draft)
    values: dict[str, Value] = {}
    try:
        for node in layers_of(model):
            name, is_sequential = str(node["config"].get("name")), "inbound_nodes" not in node
            sources = [*values][-1:] if is_sequential else [*_sources(node["inbound_nodes"])]
            inputs = [values[source] for source in sources] or [walk.start(node)]
            values[name] = walk.take(name, node, inputs)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"the model's config does not fit its weights ({error!r:.80})") from error
    if draft.parts and draft.parts[-1].fields.get("activation") == "linear":
        draft.notes.append(f"assumed that {draft.parts[-1].name} gives logits")
        draft.activate(draft.parts[-1], "softmax")


def _sources(nodes: Any) -> Iterator[str]:
    """A reference to another layer is `[name, node, tensor]`, at a depth that varies by release."""
    if isinstance(nodes, list) and len(nodes) > 2 and [*map(type, nodes[:3])] == [str, int, int]:
        yield nodes[0]
    elif isinstance(nodes, dict):
        for key, item in nodes.items():
            yield from _sources(item) if key != "mask" else ()
    elif isinstance(nodes, list):
        for item in nodes:
            yield from _sources(item)


class _Walk:
    def __init__(self, checkpoint: Checkpoint, layers: list[Layer], draft: Draft) -> None:
        self.arrays, self.draft, self.release = checkpoint.arrays, draft, release_of(checkpoint)
        self.groups = dict(weight_groups(checkpoint))
        self.recurrent = {layer.name: layer for layer in layers}
        self.has_input = False

    def start(self, node: Node) -> Value:
        if self.has_input:
            raise InputError("the model has several inputs, and a language model has only tokens")
        self.has_input, config = True, node["config"]
        shape = config.get("batch_input_shape") or config.get("batch_shape") or [None, None]
        shape = (
            [None, None, config["input_dim"]]
            if "inner_init" in config and len(shape) < 3
            else shape
        )
        if shape[1] and shape[1] > 1:
            self.draft.notes.append(
                f"the original read {shape[1]} tokens at a time, and this model reads a whole line"
            )
        if len(shape) == 3 and shape[2] == 1:
            raise InputError("the model reads a token as a number, not by embedding or one-hot")
        return [self.draft.one_hot(shape[2])] if len(shape) == 3 else []

    def take(self, name: str, node: Node, inputs: list[Value]) -> Value:
        kind, config, value = node["class_name"], node["config"], inputs[0]
        kind = _MERGE_MODES.get(config.get("mode"), kind) if kind == "Merge" else kind
        if kind == "TimeDistributed":
            return self.take(name, config["layer"], inputs)
        if kind == "Concatenate" and config.get("axis", config.get("concat_axis")) in (-1, 2):
            return [part for parts in inputs for part in parts]
        if kind == "Add" and all(len(parts) == 1 for parts in inputs):
            return [self.draft.add(Part(name, "add", value[0].size, [p[0] for p in inputs]))]
        if len(inputs) == 1 and (kind == "InputLayer" or kind in _IDLE_WHEN_PREDICTING):
            return value
        if len(inputs) == 1 and (part := self._part(name, str(kind), config, value)):
            return [part]
        raise InputError(f"seqlm has no layer that computes what {name}, a {kind}, did")

    def _part(self, name: str, kind: str, config: dict[str, Any], value: Value) -> Part | None:
        activation = {"Softmax": "softmax"}.get(kind, config.get("activation", "linear"))
        activation = activation_name(activation, self.release)
        if kind == "Embedding" and not value:
            return self.draft.embedding(name, *self._weights(name))
        if (kind == "RNN" or RECURRENT_CLASSES.fullmatch(kind)) and name in self.recurrent:
            return self.draft.recurrent(self.recurrent[name], value)
        if kind in ("Dense", "TimeDistributedDense"):
            matrix, *bias = self._weights(name)
            return self.draft.dense(name, value, matrix, bias[0] if bias else None, activation)
        if kind == "BatchNormalization" and config.get("mode", 0) == 0:
            return self._normalization(name, config, value)
        if kind in ("Activation", "Softmax"):
            if [part.fields for part in value] == [{"activation": "linear"}] and value[
                0
            ].kind == "fc":
                self.draft.activate(value[0], activation)
                return value[0]
            identity = np.eye(sum(part.size for part in value), dtype="float32")
            return self.draft.dense(name, value, identity, None, activation)
        return None

    def _normalization(self, name: str, config: dict[str, Any], value: Value) -> Part:
        """With its stored statistics, it scales and shifts each feature."""
        *learned, mean, variance = self._weights(name)
        scale = learned[0] if config.get("scale", True) else 1
        shift = learned[-1] if config.get("center", True) else 0
        scale = scale / np.sqrt(variance + config["epsilon"])
        return self.draft.dense(name, value, np.diag(scale), shift - mean * scale, "linear")

    def _weights(self, name: str) -> list[np.ndarray]:
        self.draft.used.update(self.groups[name].values())
        return [self.arrays[path] for path in self.groups[name].values()]
