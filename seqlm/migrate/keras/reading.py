"""From a Keras file to a graph. Every layer, setting and array is used, harmless, or an error."""

import graphlib
import inspect
from collections.abc import Mapping, Sequence

from seqlm.core.errors import ArgumentError, InputError
from seqlm.core.messages import guess
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.keras import images, layers, merges, recurrent  # noqa: F401 (they add rules)
from seqlm.migrate.keras.calls import RULES, Call, Flow, Reading, Supplied, explained, rule
from seqlm.migrate.keras.configs import MODELS, Arguments, Layer, Reference, leaves, mapped, parse
from seqlm.migrate.keras.graph import Graph, Node
from seqlm.migrate.keras.weights import assign_weights, cell_of
from seqlm.migrate.keras_files import is_numbered, model_config, recorded, release_of, weight_groups


def read_graph(
    checkpoint: Checkpoint, supplied: Mapping[str, Supplied] = {}, backend: str | None = None
) -> Graph:
    """`supplied` has the user's functions, by the name of a layer, a class or an activation."""
    if (described := model_config(checkpoint)) is None:
        raise InputError(_why_undescribed(checkpoint))
    release = release_of(checkpoint)
    is_tf_keras = recorded(checkpoint, "keras_version").endswith("-tf") or (2, 4) <= release < (3,)
    reading = Reading(checkpoint, release, backend or _backend(checkpoint), is_tf_keras, supplied)
    with explained("the model's config"):
        model = parse(described, release)
        for layer in model.walk():
            _check_known(layer, reading)
            reading.data_formats.update(filter(None, [layer.config.get("data_format")]))
        assign_weights(model, checkpoint, lambda layer: bool(reading.supplied_for(layer)))
        inputs = {
            name: _input(model.parts[reference.layer], name)
            for name, reference in _named(model.inputs).items()
        }
        flows = Call(reading, model, "", Arguments([*map(Flow, inputs.values())], {})).run()
        outputs = dict(zip(_named(model.outputs), (flow.value for flow in flows), strict=True))
    for name in sorted(supplied.keys() - reading.heeded):
        names = [name for layer in model.walk() for name in (layer.name, layer.class_name)]
        raise ArgumentError(f"functions: the model has no {name!r}{guess(name, names)}")
    if release < (1,) and not backend and "--backend" in reading.heeded:
        reading.notes["assumed --backend theano, which Keras 0.3 does not record"] = None
    sources = {path for layer in model.walk() for path in layer.arrays.values()}
    is_named = isinstance(model.outputs, dict)
    return Graph(inputs, outputs, reading.states, is_named, sources, [*reading.notes])


def _why_undescribed(checkpoint: Checkpoint) -> str:
    if checkpoint.keras_config or "model_config" in checkpoint.attributes.get("", {}):
        return "its config lists no layers: a subclassed model's network is Python code"
    if any(weight_groups(checkpoint)) or checkpoint.object_graph:
        return "it has only weights; --architecture names the JSON that Keras's to_json wrote"
    return "it is no Keras model, and only those describe their whole network"


def _backend(checkpoint: Checkpoint) -> str:
    """Keras 1 does not record it, but only TensorFlow's names of weights end in `:0`."""
    if backend := recorded(checkpoint, "backend"):
        return backend
    is_tensorflow = any(path.endswith(":0") for path in checkpoint.arrays)
    return (
        "tensorflow"
        if is_tensorflow or checkpoint.object_graph or is_numbered(checkpoint)
        else "theano"
    )


def _check_known(layer: Layer, reading: Reading) -> None:
    is_known = layer.kind in (*filter(None, RULES), "StackedRNNCells") or cell_of(layer)
    if not is_known and not reading.supplied_for(layer):
        why = "is Python code, which is never run from a file"
        if layer.kind not in ("", "Lambda"):
            why = "is of a class that seqlm does not have"
        raise InputError(f"{layer} {why}; give its function in load_model's functions=")
    policy = layer.config.get("dtype")
    while isinstance(policy, dict):
        policy = policy["config"].get("mode") or policy["config"]["name"]
    if str(policy).endswith("float16"):
        reading.notes["the original rounded to 16 bits as it computed, and this does not"] = None
    elif policy not in (None, "float32", "float64", "int32", "int64", "uint8", "bool") or (
        isinstance(layer.config.get("dtype"), dict) and policy not in ("float32", "float64")
    ):
        raise InputError(f"{layer} is quantized or has no numbers: its dtype is {policy!r:.40}")


def _named(ends: list[Reference] | dict[str, Reference]) -> dict[str, Reference]:
    if isinstance(ends, dict):
        return ends
    names = [end.layer for end in ends]
    return {n if names.count(n) == 1 else f"{n}_{i}": ends[i] for i, n in enumerate(names)}


def _input(layer: Layer, name: str) -> Node:
    shape = layer.config["batch_input_shape"]
    if not all(size is None or (type(size) is int and size > 0) for size in shape):
        raise InputError(f"{layer} has the shape {shape!r:.80}")
    return Node("input", [], (None, *shape[1:]), layer=name)


@rule("InputLayer")
def _input_layer(call: Call) -> Flow:
    call.ignore("sparse", "optional")
    call.choice("ragged", False)
    return call.flows[0]


@rule(*MODELS)
def _model(call: Call) -> list[Flow]:
    model = call.layer
    results = {
        (end.layer, 0): call.part(end.layer, Arguments([flow], {})).run()
        for end, flow in zip(_named(model.inputs).values(), call.flows, strict=True)
    }
    calls = {(name, n): given for name, some in model.calls.items() for n, given in enumerate(some)}
    needs = {
        key: [end[:2] for end in leaves(given) if isinstance(end, Reference)]
        for key, given in calls.items()
    }

    def flow_of(reference: Reference) -> Flow:
        return results[reference[:2]][reference.result]

    for key in graphlib.TopologicalSorter(needs).static_order():
        if key not in results:
            results[key] = call.part(key[0], mapped(calls[key], flow_of)).run()
    return [*map(flow_of, _named(model.outputs).values())]


@rule("")
def _supplied(call: Call) -> list[Flow]:
    """The user's function, which is given those of `weights`, `config` and `mask` that it takes."""
    function, measure = call.reading.supplied_for(call.layer) or call.refuse_code()
    wanted = inspect.signature(function).parameters
    arrays = call.layer.arrays
    if arrays and "weights" not in wanted:
        call.refuse(f"it has {len(arrays)} arrays, so its function must take weights=")
    weights = [call.weight(role) for role in arrays]
    masks = [call.mask_of(flow) for flow in call.flows] if "mask" in wanted else []
    keywords = dict(call.get("arguments") or {})
    keywords |= {"config": call.layer.config} if "config" in wanted else {}
    call.ignore(*(key for key, value in call.settings.items() if not isinstance(value, Flow)))

    def compute(*tensors: object) -> object:
        given = iter(tensors)
        groups: dict[str, Sequence[Node | None]] = {
            "x": call.inputs,
            "mask": masks,
            "weights": weights,
        }
        taken = {key: [node and next(given) for node in nodes] for key, nodes in groups.items()}
        lone = {key: some[0] for key, some in taken.items() if len(some) == 1 and key != "weights"}
        others = taken | lone
        return function(
            others.pop("x"), **{k: others[k] for k in others if k in wanted}, **keywords
        )

    operands = [*call.inputs, *filter(None, masks), *weights]
    node = Node("supplied", operands, (), {"function": compute})
    drops_mask = call.layer.kind == "Lambda" and call.layer.config.get("mask") is None
    is_masked = any(flow.mask is not None for flow in call.flows) and not drops_mask
    mask = f"the file does not say which one {call.layer} passes on" if is_masked else None
    try:
        shapes = enumerate(measure(node))
    except Exception as error:  # of the user's code
        raise ArgumentError(f"the function for {call.layer} failed: {error!r:.200}") from error
    return [Flow(Node("item", [node], shape, {"index": index}), mask) for index, shape in shapes]
