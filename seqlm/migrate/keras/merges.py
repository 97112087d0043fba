"""The rules for merging layers, and for operations on tensors between a model's layers."""

from functools import partial, reduce

import numpy as np

from seqlm.migrate.keras import graph
from seqlm.migrate.keras.calls import Call, Flow, rule
from seqlm.migrate.keras.graph import Node, elementwise, where
from seqlm.migrate.keras.layers import applied, unit_length

_OLD_MODES = {"sum": "add", "mul": "multiply", "ave": "average", "max": "maximum"}
_OPERATORS = {
    **{name: name for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum")},
    **{name: name for name in ("not_equal", "equal", "greater", "logical_and", "logical_or")},
    **dict.fromkeys(["true_divide", "truediv"], "divide"),
}
_UNARY = {"abs": "abs", "absolute": "abs", "sqrt": "sqrt", "exp": "exp", "log": "log"}
_NEW_MASKS = (3, 4)
"""From this release on, a merged step is real if it is so in any input, and no longer in all."""


def merged(mode: str, inputs: list[Node]) -> Node:
    """By one of the element-wise modes, under its old name or its new."""
    mode, rank = _OLD_MODES.get(mode, mode), max(x.ndim for x in inputs)
    inputs = [
        graph.transposed(x, [0, *[None] * (rank - x.ndim), *range(1, x.ndim)]) for x in inputs
    ]
    total = reduce(partial(elementwise, "add" if mode == "average" else mode), inputs)
    return total / len(inputs) if mode == "average" else total


def _joint_mask(call: Call) -> Node | str | None:
    if (3, 0) <= call.release < _NEW_MASKS:  # whose merges saw no masks
        return None
    masks = list(dict.fromkeys(flow.mask for flow in call.flows))
    known = [mask for mask in masks if isinstance(mask, Node)]
    if not known or any(isinstance(mask, str) for mask in masks):
        return next((mask for mask in masks if isinstance(mask, str)), None)
    if call.release == (3,):
        return f"the file does not record its release, which decides the mask of {call.layer}"
    is_new = call.release >= _NEW_MASKS
    if None in masks and is_new:
        return None
    return reduce(partial(elementwise, "logical_or" if is_new else "logical_and"), known)


@rule("Add", "Subtract", "Average", "Multiply", "Maximum", "Minimum")
def _elementwise_merge(call: Call) -> Flow:
    mode, inputs, joint = call.layer.kind.lower(), call.inputs, _joint_mask(call)
    is_masked = any(flow.mask is not None for flow in call.flows)
    is_old = call.release < _NEW_MASKS and call.release != (3,)
    if is_old or not is_masked or mode in ("add", "subtract", "average"):
        return Flow(merged(mode, inputs), joint)
    if call.release == (3,) or len({x.ndim for x in inputs}) > 1:
        call.refuse("the file does not tell what it gave for masked inputs")
    masks = [mask and graph.expanded(mask, -1) for mask in map(call.mask_of, call.flows)]
    if mode == "multiply":  # a masked factor is left out
        pairs = zip(inputs, masks, strict=True)
        y = merged(mode, [where(mask, x, 1) if mask else x for x, mask in pairs])
        return Flow(where(graph.expanded(joint, -1), y, 0) if isinstance(joint, Node) else y, joint)
    y, real = inputs[0], masks[0]
    for x, mask in zip(inputs[1:], masks[1:], strict=True):  # a masked value yields to the other
        x = where(mask, x, y) if mask else x
        y = elementwise(mode, where(real, y, x) if real else y, x)
        real = real and mask and elementwise("logical_or", real, mask)
    return Flow(y, joint)


def _concatenation(call: Call, axis: int) -> Flow:
    y = graph.concatenated(call.inputs, axis)
    is_plain = all(flow.mask is None for flow in call.flows) or (3,) <= call.release < _NEW_MASKS
    if is_plain or y.axis(axis) == y.ndim - 1:
        return Flow(y, _joint_mask(call))
    masks = [
        call.mask_of(flow)
        or elementwise("logical_or", graph.reduced("any", flow.value, [-1]), True)
        for flow in call.flows
    ]
    return Flow(y, graph.concatenated(masks, y.axis(axis)))


@rule("Concatenate")
def _concatenate(call: Call) -> Flow:
    return _concatenation(call, call.get("axis", -1))


def _pair(axes: int | list[int]) -> list[int]:
    return np.broadcast_to(axes, 2).tolist()


@rule("Dot")
def _dot(call: Call) -> Node:
    (x, y), axes = call.inputs, _pair(call["axes"])
    if call.get("normalize"):
        least = 1e-14 if call.release >= (3,) else 1e-7 if call.is_theano else 1e-12
        x, y = unit_length(x, axes[:1], least), unit_length(y, axes[1:], least)
    return _batch_dot(call, x, y, axes)


def _batch_dot(call: Call, x: Node, y: Node, axes: list[int]) -> Node:
    if max(x.ndim, y.ndim) > 3:
        call.refuse("back ends differ in the product of tensors with more than three axes")
    return graph.contracted(x, y, axes)


@rule("Merge")
def _old_merge(call: Call) -> Flow | Node:
    """Keras 0.3's and 1's."""
    if call.get("mode_type", "raw") != "raw":
        call.refuse_code()
    call.ignore("output_shape", "output_shape_type", "output_mask", "output_mask_type", "arguments")
    call.ignore("concat_axis", "dot_axes")  # each serves some of the modes
    mode = call.choice("mode", *_OLD_MODES, "concat", "dot", "cos")
    if mode in _OLD_MODES:
        return Flow(merged(mode, call.inputs), _joint_mask(call))
    if mode == "concat":
        return _concatenation(call, call.get("concat_axis", -1))
    (x, y), axes = call.inputs, _pair(np.ravel(call["dot_axes"]).tolist())
    product = _batch_dot(call, x, y, axes)
    if mode == "dot":
        return product
    squares = _batch_dot(call, x, x, axes) * _batch_dot(call, y, y, axes)
    cosine = product / elementwise("maximum", elementwise("sqrt", squares), 1e-7)
    return graph.expanded(cosine, 1) if call.release >= (1,) else cosine


@rule("TimeDistributedMerge")
def _merge_over_time(call: Call) -> Node:
    function = {"sum": "sum", "ave": "mean", "mul": "prod"}[
        call.choice("mode", "sum", "ave", "mul")
    ]
    return graph.reduced(function, call.x, [1])


def _operation(call: Call, y: Node) -> Flow:
    """tf.keras may pass a mask through an operation, and Keras 3 never does."""
    is_masked = call.release < (3,) and any(flow.mask is not None for flow in call.flows)
    return Flow(y, f"releases differ in whether {call.layer} passes one on" if is_masked else None)


def _operations(*names: str) -> list[str]:
    return [f"ops.{name}" for name in names]


def _name(call: Call) -> str:
    return call.layer.kind.removeprefix("ops.")


@rule(*_operations(*_OPERATORS))
def _operator(call: Call) -> Flow:
    x, y = call.operands()
    return _operation(call, elementwise(_OPERATORS[_name(call)], x, y))


@rule(*_operations(*_UNARY, "square", "negative", "tanh", "sigmoid", "relu"))
def _unary(call: Call) -> Flow:
    x, name = call.x, _name(call)
    if name in ("square", "negative"):
        return _operation(call, x * (x if name == "square" else -1))
    return _operation(call, elementwise(_UNARY[name], x) if name in _UNARY else applied(name, x))


@rule(*_operations("sum", "mean", "max", "min", "any", "all"))
def _reduction(call: Call) -> Flow:
    axes, keep = np.ravel(call["axis"]).tolist(), bool(call.get("keepdims"))
    if 0 in map(call.x.axis, axes):
        call.refuse("it mixes the rows of a batch")
    return _operation(call, graph.reduced(_name(call), call.x, axes, keep))


@rule(*_operations("concat", "concatenate"))
def _joining(call: Call) -> Flow:
    return _operation(call, graph.concatenated(call.inputs, call["axis"]))


@rule(*_operations("expand_dims"))
def _expand_dims(call: Call) -> Flow:
    return _operation(call, graph.expanded(call.x, call["axis"]))


@rule(*_operations("zeros_like", "ones_like"))
def _filled(call: Call) -> Flow:
    value = float(_name(call) == "ones_like")
    return _operation(call, where(elementwise("equal", call.x, 0), value, value))


@rule(*_operations("convert_to_tensor"))
def _converted(call: Call) -> Node:
    call.ignore("sparse", "ragged")
    return call.x


@rule(*_operations("get_item"))
def _item(call: Call) -> Node:
    x, key = call.flows[0].value, call.get("key") or call.arguments[1]
    for axis, index in reversed(list(enumerate(key if isinstance(key, list) else [key]))):
        if index != slice(None):
            if axis == 0 or type(index) not in (int, slice):
                call.refuse(f"it has the index {index!r:.40} on axis {axis}")
            x = graph.sliced(x, axis, index)
    return x
