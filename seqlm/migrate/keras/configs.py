"""The architecture of any release of Keras, as one tree of layers with Keras 2's names."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from seqlm.core.errors import InputError
from seqlm.migrate.keras_files import snake_case

MODELS = ("Sequential", "Functional", "Model", "Container", "Graph")

_OLD_CLASSES = {
    "TimeDistributedDense": "Dense",
    "Deconvolution2D": "Conv2DTranspose",
    "SeparableConvolution2D": "SeparableConv2D",
    "SyncBatchNormalization": "BatchNormalization",
    **{f"{kind}Convolution{n}D": f"Conv{n}D" for kind in ("", "Atrous") for n in (1, 2)},
}
_OLD_KEYS = {
    **dict.fromkeys(["batch_shape", "build_input_shape"], "batch_input_shape"),
    **dict.fromkeys(["subsample", "subsample_length", "stride"], "strides"),
    "atrous_rate": "dilation_rate",
    "bias": "use_bias",
    "border_mode": "padding",
    "dim_ordering": "data_format",
    "filter_length": "kernel_size",
    "inner_activation": "recurrent_activation",
    "length": "size",
    "nb_filter": "filters",
    "output_dim": "units",
    "pool_length": "pool_size",
}
# What stands beside a layer's `config`. None of it changes what the layer computes.
_ENVELOPE = {
    *("class_name", "config", "name", "inbound_nodes", "module", "registered_name"),
    *("build_config", "compile_config", "shared_object_id", "keras_version", "backend"),
    *("loss", "loss_weights", "optimizer", "sample_weight_mode", "sample_weight_modes"),
    "class_mode",
}


class Reference(NamedTuple):
    """One of the results of one of a layer's calls."""

    layer: str
    call: int = 0
    result: int = 0


class Arguments(NamedTuple):
    """Those of one call: nests of references and constants."""

    positional: list[Any]
    keywords: dict[str, Any]


@dataclass(eq=False, repr=False)
class Layer:
    """`parts` has a model's layers by name, and what a wrapper wraps by Keras's attribute.

    `calls`, `inputs` and `outputs` wire a model's parts. `class_name` is as the file has it, and
    `kind` is empty for a class of the user's own. `arrays` has the paths of the weights by role.
    """

    name: str
    class_name: str
    kind: str
    config: dict[str, Any]
    parts: dict[str, "Layer"] = field(default_factory=dict)
    calls: dict[str, list[Arguments]] = field(default_factory=dict)
    inputs: list[Reference] | dict[str, Reference] = field(default_factory=list)
    outputs: list[Reference] | dict[str, Reference] = field(default_factory=list)
    arrays: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"layer {self.name!r:.80} ({repr(self.class_name)[1:-1]:.80})"

    def walk(self) -> Iterator["Layer"]:
        yield self
        for part in self.parts.values():
            yield from part.walk()


def parse(described: Any, release: tuple[int, ...]) -> Layer:
    if "class_name" not in described:  # Keras 0.3 has no envelope
        config = {key: value for key, value in described.items() if key not in _ENVELOPE}
        config["name"] = config.pop("custom_name", described["name"].lower())
        described = {"class_name": described["name"], "config": config}
    class_name, config = str(described["class_name"]), described["config"]
    config = {"layers": config} if isinstance(config, list) else config
    config = {_OLD_KEYS.get(key, key): value for key, value in config.items()}
    name = str(described.get("name") or config.get("name") or class_name.lower())
    layer = Layer(name, class_name, _kind(described, config, release), config)
    if unknown := described.keys() - _ENVELOPE:
        raise InputError(f"seqlm does not know what {min(unknown)!r:.80} means for {layer}")
    if (shape := config.pop("input_shape", None)) is not None:
        config["batch_input_shape"] = [None, *shape]
    if class_name == "Embedding" and release < (1,):  # whose input_shape is that of a one-hot row
        config["batch_input_shape"] = [None, config.get("input_length")]
    _find_parts(layer, lambda inner: parse(inner, release), release)
    return layer


def _kind(described: dict[str, Any], config: dict[str, Any], release: tuple[int, ...]) -> str:
    class_name, module = described["class_name"], described.get("module")
    if module and not re.match(r"(tf_|tensorflow\.(python\.)?)?keras(\.|$)", module):
        return ""
    if class_name == "TFOpLambda":
        return "ops." + config.pop("function").rpartition(".")[2].removeprefix("reduce_")
    is_layer = "trainable" in config or class_name in ("InputLayer", *MODELS)
    if ".ops." in (module or "") or (release >= (3,) and not module and not is_layer):
        return f"ops.{snake_case(class_name)}"
    return _OLD_CLASSES.get(class_name, class_name)


def _find_parts(layer: Layer, parse: Callable[[Any], Layer], release: tuple[int, ...]) -> None:
    config = layer.config
    if layer.kind == "Graph":
        _wire_graph(layer, parse)
    elif layer.kind in MODELS and "input_layers" in config:
        _wire_functional(layer, parse, release)
    elif layer.kind == "Sequential":
        _wire_sequential(layer, parse)
    elif layer.kind == "TimeDistributed":
        layer.parts = {"layer": parse(config.pop("layer"))}
    elif layer.kind == "RNN":
        layer.parts = {"cell": parse(config.pop("cell"))}
    elif layer.kind == "StackedRNNCells":
        layer.parts = {str(n): parse(cell) for n, cell in enumerate(config.pop("cells"))}
    elif layer.kind == "Bidirectional":
        forward, own = config.pop("layer"), config.pop("backward_layer", None)
        backward = parse(own or forward)
        if not own:
            backward.config["go_backwards"] = not backward.config.get("go_backwards")
        layer.parts = {"forward_layer": parse(forward), "backward_layer": backward}


def _add(model: Layer, part: Layer, *inputs: Reference) -> Reference:
    """Call a part, whose name may be taken: Keras 0.3 names a layer after its class."""
    if part.name in model.parts:
        part.name = f"{part.name}_{len(model.parts)}"
    if model.parts.setdefault(part.name, part) is not part:
        raise InputError(f"two layers are called {part.name!r:.80}")
    model.calls[part.name] = [Arguments(list(inputs), {})] if inputs else []
    return Reference(part.name)


def _wire_sequential(model: Layer, parse: Callable[[Any], Layer]) -> None:
    inputs: list[Reference] = []
    shared: dict[str, Layer] = {}

    def chain(described: list[Any], shape: Any) -> Reference:
        previous: list[Reference] = []
        for entry in described:
            part = parse(entry)
            if part.kind == "Merge" and not previous:  # whole models lead into it
                previous = [branch(inner) for inner in part.config.pop("layers")]
            elif not previous and part.kind != "InputLayer":
                previous = [_add(model, _input_for(part, shape))]
                inputs.extend(previous)
            if "class_name" in entry and shared.setdefault(part.name, part) is not part:
                calls = model.calls[part.name]
                calls += [Arguments(previous, {})] if previous else []
                previous = [Reference(part.name, max(len(calls) - 1, 0))]
            else:
                previous = [_add(model, part, *previous)]
            inputs.extend(previous if part.kind == "InputLayer" else ())
        return previous[0]

    def branch(entry: Any) -> Reference:
        if entry.get("class_name", entry.get("name")) != "Sequential":
            return chain([entry], None)
        config = entry.get("config", entry)
        return chain(config if isinstance(config, list) else config["layers"], None)

    last = chain(model.config.pop("layers"), model.config.get("batch_input_shape"))
    model.inputs, model.outputs = inputs, [last]


def _input_for(first: Layer, built_for: Any) -> Layer:
    """Without a recorded shape, the kind of the first layer tells the number of axes."""
    shapes = (layer.config.get("batch_input_shape") for layer in first.walk())
    shape = first.config.get("batch_input_shape") or built_for
    if not shape and first.kind in MODELS:
        shape = next(filter(None, shapes), None)
    if not shape:
        is_sequence = re.search("LSTM|GRU|RNN|Bidirectional|TimeDistributed|1D", first.class_name)
        shape = [None] * (4 if first.kind.endswith("2D") else 3 if is_sequence else 2)
    return Layer(f"{first.name}_input", "InputLayer", "InputLayer", {"batch_input_shape": shape})


def _wire_graph(model: Layer, parse: Callable[[Any], Layer]) -> None:
    """Keras 0.3's `Graph`, whose nodes merge their inputs themselves."""
    config, places = model.config, dict[str, Reference]()

    def source(link: dict[str, Any]) -> Reference:
        if link.get("input"):
            return places[link["input"]]
        settings = {key: link[key] for key in ("concat_axis", "dot_axes") if key in link}
        merge = Layer("merge", "Merge", "Merge", settings | {"mode": link["merge_mode"]})
        return _add(model, merge, *(places[name] for name in link["inputs"]))

    for given in config.pop("input_config"):
        shape = given.get("batch_input_shape") or [None, *given["input_shape"]]
        entry = Layer(given["name"], "InputLayer", "InputLayer", {"batch_input_shape": shape})
        places[given["name"]] = _add(model, entry)
    model.inputs, nodes = [places[name] for name in config.pop("input_order")], config.pop("nodes")
    for link in config.pop("node_config"):
        part = parse(nodes[link["name"]])
        part.name = link["name"]
        places[link["name"]] = _add(model, part, source(link))
    outputs = {link["name"]: source(link) for link in config.pop("output_config")}
    model.outputs = {name: outputs[name] for name in config.pop("output_order")}


def _wire_functional(model: Layer, parse: Callable[[Any], Layer], release: tuple[int, ...]) -> None:
    for entry in model.config.pop("layers"):
        if model.parts.setdefault((part := parse(entry)).name, part) is not part:
            raise InputError(f"two layers are called {part.name!r:.80}")
        model.calls[part.name] = [*map(_arguments, entry["inbound_nodes"])]
    model.inputs, model.outputs = (
        _ends(_decoded(model.config.pop(key))) for key in ("input_layers", "output_layers")
    )
    if release >= (3,):  # here alone, the calls of an inner functional model count from 1
        inner = {name for name, part in model.parts.items() if part.kind == "Functional"}
        model.outputs = mapped(
            model.outputs, lambda end: end._replace(call=max(end.call - (end.layer in inner), 0))
        )
    # Releases differ in the first number of a layer's calls, but all keep their order.
    numbers: dict[str, set[int]] = {name: set() for name in model.parts}
    for reference in leaves([model.calls, model.inputs, model.outputs]):
        if isinstance(reference, Reference):
            numbers[reference.layer].add(reference.call)

    def renumbered(reference: Reference) -> Reference:
        used, count = sorted(numbers[reference.layer]), len(model.calls[reference.layer])
        if count > 1 and len(used) != count:
            raise InputError(f"the calls of {model.parts[reference.layer]} cannot be told apart")
        return reference._replace(call=used.index(reference.call) if count > 1 else 0)

    model.calls, model.inputs, model.outputs = mapped(
        [model.calls, model.inputs, model.outputs], renumbered
    )


def _ends(nest: Any) -> list[Reference] | dict[str, Reference]:
    return dict(sorted(nest.items())) if isinstance(nest, dict) else list(leaves(nest))


def _arguments(node: Any) -> Arguments:
    if isinstance(node, dict) and "args" in node:
        return Arguments(_decoded(node["args"]), _decoded(node.get("kwargs", {})))
    keywords: dict[str, Any] = {}  # before Keras 3, each of the inputs repeats them
    return Arguments([_decoded(node, keywords)], keywords)


def _decoded(value: Any, keywords: dict[str, Any] | None = None) -> Any:
    match value:
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history}}:
            return _decoded(history)
        case {"class_name": "__tensor__" | "__numpy__", "config": {"value": numbers}}:
            return np.array(numbers, float)
        case {"class_name": "__tuple__", "config": {"value": items}}:
            return _decoded(items)
        case {"class_name": "__slice__", "config": {"start": start, "stop": stop, "step": step}}:
            return slice(start, stop, step)
        case [str(name), int(call), result, *rest] if len(rest) < 2:
            if rest and keywords is not None:
                keywords |= _decoded(rest[0] or {})
            return result if name == "_CONSTANT_VALUE" else Reference(name, call, int(result))
        case list():
            return [_decoded(item, keywords) for item in value]
        case dict():
            return {key: _decoded(item, keywords) for key, item in value.items()}
    return value


def leaves(nest: Any) -> Iterator[Any]:
    """A dict's come in the order of its keys, as in Keras."""
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    if isinstance(nest, list | Arguments):
        for item in nest:
            yield from leaves(item)
    else:
        yield nest


def mapped(nest: Any, function: Callable[[Reference], Any]) -> Any:
    """The nest, with `function` applied to each reference."""
    if isinstance(nest, Arguments):
        return Arguments(*(mapped(part, function) for part in nest))
    if isinstance(nest, dict):
        return {key: mapped(item, function) for key, item in nest.items()}
    if isinstance(nest, list):
        return [mapped(item, function) for item in nest]
    return function(nest) if isinstance(nest, Reference) else nest
