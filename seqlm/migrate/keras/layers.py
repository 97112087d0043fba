"""The rules for dense layers, embeddings, activations, normalization and shapes."""

from typing import Any

import numpy as np

from seqlm.migrate.cells.keras import activation_name
from seqlm.migrate.keras import graph
from seqlm.migrate.keras.calls import Call, Flow, rule
from seqlm.migrate.keras.graph import Node, elementwise, reduced, where
from seqlm.model.functions import FUNCTIONS

_SYNONYMS = {
    "swish": "silu",
    "hard_swish": "hard_silu",
    "exponential": "exp",
    "softmax_v2": "softmax",
}
_OTHERS = ("softmax", "log_softmax", "leaky_relu")


def function_of(call: Call, key: str, default: str = "linear") -> Any:
    """The name of the function that a setting asks for, or the user's own function."""
    name = call.get(key, default)
    if isinstance(name, dict) and name.get("class_name") == "function":
        is_own = not str(name.get("module")).startswith(("keras", "tensorflow"))
        name = name["config"]
        if is_own and name not in call.reading.supplied:
            call.refuse(
                f"its {key} {name!r:.40} is Python code; give it in load_model's functions="
            )
    if not isinstance(name, str):
        call.refuse_setting(key)
    if supplied := call.reading.function_for(name):
        return supplied.function
    name = activation_name(_SYNONYMS.get(name, name), call.release)
    if name not in (*FUNCTIONS, *_OTHERS):
        call.refuse(f"seqlm has no {key} {name!r:.40}; give it in load_model's functions=")
    return name


def activated(call: Call, x: Node) -> Node:
    described = call.get("activation")
    if isinstance(described, dict) and isinstance(described["config"], dict):
        return call.inner(described, x)
    return applied(function_of(call, "activation"), x)


def function_options(function: Any, slope: float | None = None) -> dict[str, Any]:
    """As `apply_function` takes them. Keras's function leaks less than its layer does."""
    function, slope = ("leakyrelu", 0.2) if function == "leaky_relu" else (function, slope)
    return {"function": function, "slope": slope}


def applied(function: Any, x: Node, slope: float | None = None) -> Node:
    if function in ("softmax", "log_softmax"):
        return Node(function, [x], x.shape, {"axis": x.ndim - 1})
    return (
        x
        if function == "linear"
        else Node("activation", [x], x.shape, function_options(function, slope))
    )


def biased(call: Call, x: Node, axis: int = -1) -> Node:
    if not call.get("use_bias", True):
        return x
    return x + _along(call.weight("bias", x.shape[axis]), x, [axis])


def _along(values: Node, x: Node, axes: list[int]) -> Node:
    """`values` has the given axes of `x`, and is to broadcast along the others."""
    axes = sorted(map(x.axis, axes))
    order = [axes.index(axis) if axis in axes else None for axis in range(axes[0], x.ndim)]
    return graph.transposed(values, order)


@rule("Dropout", "SpatialDropout1D", "SpatialDropout2D", "AlphaDropout", keeps_mask=True)
@rule("GaussianNoise", "GaussianDropout", "ActivityRegularization", "Identity", keeps_mask=True)
def _idle(call: Call) -> Node:
    call.ignore("p", "rate", "noise_shape", "sigma", "stddev", "l1", "l2", "data_format")
    return call.x


@rule("RandomFlip", "RandomRotation", "RandomZoom", "RandomTranslation", "RandomContrast")
def _augmentation(call: Call) -> Node:
    call.ignore("mode", "factor", "height_factor", "width_factor", "value_range", "data_format")
    call.ignore("fill_mode", "fill_value", "interpolation", "bounding_box_format")
    return call.x


@rule("Embedding")
def _embedding(call: Call) -> Flow:
    call.ignore("dropout", "lora_rank", "lora_alpha")  # a file has the merged weights
    call.choice("sparse", False)
    ids, table = call.x, call.weight("embeddings", call["input_dim"], call["units"])
    rows = Node("lookup", [ids, table], (*ids.shape, table.shape[1]))
    return Flow(rows, elementwise("not_equal", ids, 0) if call.get("mask_zero") else None)


@rule("Masking")
def _masking(call: Call) -> Flow:
    mask = reduced("any", elementwise("not_equal", call.x, call.get("mask_value", 0)), [-1])
    return Flow(where(graph.expanded(mask, -1), call.x, 0), mask)


@rule("Dense", keeps_mask=True)
def _dense(call: Call) -> Node:
    call.ignore("lora_rank", "lora_alpha")
    kernel = call.weight("kernel", call.x.shape[-1], call["units"])
    return activated(call, biased(call, call.x @ kernel))


@rule("MaxoutDense")
def _maxout(call: Call) -> Node:
    pieces, units = call["nb_feature"], call["units"]
    kernel = np.hstack(list(call.array("kernel", pieces, call.x.shape[-1], units)))
    x = graph.rows_reshaped(call.x @ call.parameter("kernel", kernel), [pieces, units])
    return reduced(
        "max", x + call.weight("bias", pieces, units) if call.get("use_bias", True) else x, [1]
    )


@rule("Highway")
def _highway(call: Call) -> Node:
    call.ignore("transform_bias", "use_bias")
    # Some releases list each matrix with its bias, and others both matrices first.
    arrays = sorted(map(call.array, call.layer.arrays), key=lambda array: -array.ndim)
    kernel, gate_kernel, *biases = map(call.parameter, call.layer.arrays, arrays)
    x, sums = call.x, [call.x @ kernel, call.x @ gate_kernel]
    sums = [total + bias for total, bias in zip(sums, biases, strict=False)] or sums
    return x + (activated(call, sums[0]) - x) * applied("sigmoid", sums[1])


@rule("Activation", keeps_mask=True)
def _activation(call: Call) -> Node:
    return activated(call, call.x)


@rule("Softmax", keeps_mask=True)
def _softmax(call: Call) -> Node:
    if call.release >= (2, 4) and call.mask is not None:
        call.refuse("it is given a mask")
    (axis,) = np.ravel(call.get("axis", -1)).tolist()
    return Node("softmax", [call.x], call.x.shape, {"axis": call.x.axis(axis)})


def _above(x: Node, threshold: float, otherwise: Node | float) -> Node:
    return where(elementwise("greater", x, threshold), x, otherwise)


@rule("ReLU")
def _relu(call: Call) -> Flow:
    x, threshold, top = call.x, call.get("threshold", 0), call.get("max_value")
    slope, mask = call.get("negative_slope", 0), call.flows[0].mask
    y = (
        _above(x, threshold, (x - threshold) * slope)
        if threshold
        else applied("leakyrelu" if slope else "relu", x, float(slope) or None)
    )
    if mask is not None and call.reading.is_tf_keras and call.release < (2, 5):
        mask = f"releases of that time differ in whether {call.layer} passes one on"
    return Flow(y if top is None else elementwise("minimum", y, top), mask)


@rule("LeakyReLU", keeps_mask=True)
def _leaky_relu(call: Call) -> Node:
    slope = call.get("negative_slope", call.get("alpha", 0.3))
    return applied("leakyrelu", call.x, float(slope))


@rule("PReLU", keeps_mask=True)
def _prelu(call: Call) -> Node:
    call.ignore("shared_axes")  # the slopes' shape shows them
    return _above(call.x, 0, call.x * call.weight("alpha", *[None] * (call.x.ndim - 1)))


@rule("ELU", keeps_mask=True)
def _elu(call: Call) -> Node:
    return applied("elu", call.x, float(call.get("alpha", 1)))


@rule("ThresholdedReLU", keeps_mask=True)
def _thresholded_relu(call: Call) -> Node:
    return _above(call.x, call["theta"], 0)


def _axes(call: Call) -> list[int]:
    return sorted(map(call.x.axis, np.ravel(call.get("axis", -1)).tolist()))


def _scaled(call: Call, x: Node, axes: list[int]) -> Node:
    shape = [x.shape[axis] for axis in axes]
    if call.get("scale", True):
        x = x * _along(call.weight("gamma", *shape), x, axes)
    return x + _along(call.weight("beta", *shape), x, axes) if call.get("center", True) else x


@rule("BatchNormalization", keeps_mask=True)
def _batch_normalization(call: Call) -> Node:
    call.ignore("momentum", "fused", "synchronized", "renorm_clipping", "renorm_momentum")
    call.choice("mode", 0)
    call.choice("renorm", False)
    x, (axis,), epsilon = call.x, _axes(call), call["epsilon"]
    mean, spread = (call.array(f"moving_{name}", x.shape[axis]) for name in ("mean", "variance"))
    if call.release < (1, 0, 7):  # which stored the deviation itself
        deviation = spread + epsilon
    elif call.release == (1, 0, 7) and call.is_theano:
        deviation = np.sqrt(spread) + epsilon
    else:
        deviation = np.sqrt(spread + epsilon)
    centre, width = (_along(graph.constant(array), x, [axis]) for array in (mean, deviation))
    return _scaled(call, (x - centre) / width, [axis])


def _require_tf_keras(call: Call) -> None:
    if not call.reading.is_tf_keras and call.release < (3,):
        call.refuse("that release had no such layer; give its function in load_model's functions=")


@rule("LayerNormalization", keeps_mask=True)
def _layer_normalization(call: Call) -> Node:
    _require_tf_keras(call)
    call.choice("rms_scaling", False)
    return _scaled(call, graph.standardized(call.x, _axes(call), call["epsilon"]), _axes(call))


@rule("GroupNormalization", keeps_mask=True)
def _group_normalization(call: Call) -> Node:
    _require_tf_keras(call)
    if call.mask is not None:
        call.refuse("it is given a mask")
    (axis,) = _axes(call)
    x = graph.moved(call.x, axis, 1)
    channels = len(call.array("gamma")) if x.shape[1] is None else x.shape[1]
    groups = channels if call["groups"] == -1 else call["groups"]
    graph.agree(channels % groups, 0)
    y = graph.standardized(graph.rows_reshaped(x, [groups, -1]), [2], call["epsilon"])
    return _scaled(call, graph.moved(graph.reshaped(y, graph.sizes_of(x)), 1, axis), [axis])


def unit_length(x: Node, axes: list[int], least_square: float) -> Node:
    square = elementwise("maximum", reduced("sum", x * x, axes, keep=True), least_square)
    return x / elementwise("sqrt", square)


@rule("UnitNormalization", keeps_mask=True)
def _unit_normalization(call: Call) -> Node:
    return unit_length(call.x, _axes(call), 1e-24 if call.release >= (3,) else 1e-12)


@rule("Normalization", keeps_mask=True)
def _normalization(call: Call) -> Node:
    x, axes = call.x, [] if call.settings.get("axis", -1) in (None, []) else _axes(call)
    shape = [(size or -1) if axis in axes else 1 for axis, size in enumerate(x.shape)]
    mean, variance = (
        np.asarray(call.get(role) if call.get("mean") is not None else call.array(role), float)
        for role in ("mean", "variance")
    )
    mean, deviation = (
        array.reshape(shape) if array.size > 1 else array.reshape(())
        for array in (mean, np.maximum(np.sqrt(variance), 1e-7))
    )
    call.ignore("axis")
    return x * deviation + mean if call.get("invert") else (x - mean) / deviation


@rule("Rescaling", keeps_mask=True)
def _rescaling(call: Call) -> Node:
    return call.x * float(call["scale"]) + float(call.get("offset", 0))


def is_channels_first(call: Call) -> bool:
    if call.release < (2,) and "2D" in call.layer.kind and "data_format" not in call.settings:
        # It followed the user's keras.json, as the layers that record their order will have.
        orders = call.reading.data_formats or ({"th"} if call.release < (1,) else set())
        if len(orders) != 1:
            call.refuse("the file does not record whether its channels come first")
        return "th" in orders
    order = call.choice("data_format", "channels_last", "tf", "channels_first", "th")
    return order in ("channels_first", "th")


@rule("Flatten")
def _flatten(call: Call) -> Node:
    return graph.rows_reshaped(
        graph.moved(call.x, 1, -1) if is_channels_first(call) else call.x, [-1]
    )


@rule("Reshape")
def _reshape(call: Call) -> Node:
    return graph.rows_reshaped(call.x, call.get("dims") or call["target_shape"])


@rule("Permute")
def _permute(call: Call) -> Node:
    return graph.transposed(call.x, [0, *call["dims"]])


@rule("RepeatVector")
def _repeat_vector(call: Call) -> Node:
    return graph.expanded(call.x, 1) * np.ones((*call.counts("n", 1), 1))
