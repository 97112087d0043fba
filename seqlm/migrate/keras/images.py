"""The rules for convolution, pooling, padding and cropping, along one axis or two."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqlm.migrate.keras import graph
from seqlm.migrate.keras.calls import Call, Flow, rule
from seqlm.migrate.keras.graph import Node
from seqlm.migrate.keras.layers import activated, applied, biased, function_of, is_channels_first

Margins = tuple[int, int] | None
"""The padding before and after an axis. None is TensorFlow's "same", which depends on the size."""


def _both(*names: str) -> list[str]:
    return [name.replace("#", rank) for name in names for rank in "12"]


def _space(call: Call) -> list[int]:
    """The axes that the layer works along."""
    rank = 1 if "1D" in call.layer.kind else 2
    if call.x.ndim != rank + 2:
        call.refuse(f"its input has {call.x.ndim} axes, not {rank + 2}")
    return [axis + is_channels_first(call) for axis in range(1, rank + 1)]


def _channels(call: Call) -> int:
    return 1 if is_channels_first(call) else -1


def _window(
    op: str, inputs: list[Node], channels: int | None, reaches: Sequence[int], **options: Any
) -> Node:
    """Slide a window over the axes that follow the batch and the channels."""
    sizes: list[int | None] = []
    steps = zip(inputs[0].shape[2:], reaches, options["strides"], options["margins"], strict=True)
    for size, reach, stride, margins in steps:
        room = size and (size + sum(margins) - reach if margins else size - 1)
        if room is not None and room < 0:
            raise ValueError(f"a window of {reach} does not fit in a size of {size}")
        sizes.append(None if room is None else room // stride + 1)
    return Node(op, inputs, (inputs[0].shape[0], channels, *sizes), options | {"reaches": reaches})


def _margins(call: Call, reach: int, padding: str | None = None) -> Margins:
    padding = padding or call.choice("padding", "valid", "same", "causal", "full")
    if padding == "same":
        is_trimmed = not call.layer.kind.startswith("Separable")  # an even window gives one more
        return (reach // 2, (reach - is_trimmed) // 2) if call.is_theano else None
    return (reach - 1) * (padding != "valid"), (reach - 1) * (padding == "full")


def _kernel(call: Call, role: str, outputs: int | None) -> np.ndarray:
    """As Keras 2 has it: the window's axes, the input's channels and the output's."""
    rank = len(_space(call))
    rows, columns = call.get("nb_row"), call.get("nb_col")
    window = [rows, columns] if rows else call.counts("kernel_size", rank)
    is_old = call.release < (2,)
    if is_old and rank == 1:
        if (call.array(role).shape[0], *call.array(role).shape[2:]) == (outputs, window[0], 1):
            return call.array(role)[..., 0].T
        return call.array(role, window[0], 1, None, outputs)[:, 0]
    if is_old and is_channels_first(call):
        return call.array(role, outputs, None, *window).transpose(2, 3, 1, 0)
    return call.array(role, *window, None, outputs)


def _correlated(call: Call, x: Node, role: str, kernel: np.ndarray, groups: int = 1) -> Node:
    rank = x.ndim - 2
    graph.agree(x.shape[1], kernel.shape[-2] * groups)
    graph.agree(kernel.shape[-1] % groups, 0)
    dilation = call.counts("dilation_rate", rank, 1)
    reaches = [(size - 1) * step + 1 for size, step in zip(kernel.shape, dilation, strict=False)]
    return _window(
        "correlate",
        [x, _filters(call, role, kernel)],
        kernel.shape[-1],
        reaches,
        strides=call.counts("strides", rank, 1),
        margins=[_margins(call, reach) for reach in reaches],
        dilation=dilation,
        groups=groups,
    )


def _filters(call: Call, role: str, kernel: np.ndarray) -> Node:
    return call.parameter(role, np.moveaxis(kernel, [-1, -2], [0, 1]))


def _flipped(kernel: np.ndarray) -> np.ndarray:
    return np.flip(kernel, tuple(range(kernel.ndim - 2)))


def _finished(call: Call, y: Node) -> Node:
    return activated(call, biased(call, graph.moved(y, 1, _channels(call)), _channels(call)))


@rule(*_both("Conv#D"))
def _convolution(call: Call) -> Node:
    call.ignore("lora_rank", "lora_alpha")
    kernel, x = _kernel(call, "kernel", call["filters"]), graph.moved(call.x, _channels(call), 1)
    kernel = _flipped(kernel) if max(kernel.shape[:-2]) > 1 and call.is_theano else kernel
    return _finished(call, _correlated(call, x, "kernel", kernel, *call.counts("groups", 1, 1)))


@rule(*_both("DepthwiseConv#D", "SeparableConv#D"))
def _separable(call: Call) -> Node:
    """No back end flips these kernels."""
    call.choice("groups", 1)
    if call.release < (2,) and is_channels_first(call):
        call.refuse_setting("data_format")
    kernel = _kernel(call, "depthwise_kernel", call.get("depth_multiplier", 1))
    joined = kernel.reshape(*kernel.shape[:-2], 1, -1)
    x = graph.moved(call.x, _channels(call), 1)
    y = _correlated(call, x, "depthwise_kernel", joined, kernel.shape[-2])
    if call.layer.kind.startswith("Separable"):
        mixing = call.array("pointwise_kernel", *[1] * (x.ndim - 2), y.shape[1], call["filters"])
        matrix = call.parameter("pointwise_kernel", mixing.reshape(mixing.shape[-2:]))
        y = graph.moved(graph.moved(y, 1, -1) @ matrix, -1, 1)
    return _finished(call, y)


@rule(*_both("Conv#DTranspose"))
def _transposed_convolution(call: Call) -> Node:
    """A convolution of the input with zeros between its items."""
    if call.release < (2,) or call.is_theano:
        call.refuse("seqlm has it only as TensorFlow and Keras 3 compute it")
    call.choice("groups", 1)
    x, rank = graph.moved(call.x, _channels(call), 1), len(_space(call))
    kernel = _flipped(_kernel(call, "kernel", x.shape[1])).swapaxes(-1, -2)
    graph.agree(kernel.shape[-1], call["filters"])
    dilation, is_same = (
        call.counts("dilation_rate", rank, 1),
        call.choice("padding", "valid", "same") == "same",
    )
    reaches = [(size - 1) * step + 1 for size, step in zip(kernel.shape, dilation, strict=False)]
    margins = []
    for axis, (reach, stride) in enumerate(
        zip(reaches, call.counts("strides", rank, 1), strict=True)
    ):
        x, overlap = graph.repeated(x, axis + 2, stride, fill=False), max(reach - stride, 0)
        margins.append(
            (reach - 1 - overlap // 2, overlap // 2) if is_same else (reach - 1, overlap)
        )
    inputs = [x, _filters(call, "kernel", kernel)]
    options = {"strides": [1] * rank, "margins": margins, "dilation": dilation, "groups": 1}
    return _finished(call, _window("correlate", inputs, kernel.shape[-1], reaches, **options))


@rule(*_both("ConvLSTM#D"))
def _convolutional_lstm(call: Call) -> list[Flow]:
    call.ignore(
        "dropout", "recurrent_dropout", "unit_forget_bias", "unroll", "zero_output_for_mask"
    )
    call.choice("stateful", False)
    call.choice("time_major", False)
    if call.release < (2,) or call.mask is not None:
        call.refuse("seqlm has it only from Keras 2 on, and without a mask")
    x, units, channels = call.x, call["filters"], 2 if is_channels_first(call) else -1
    x = graph.moved(graph.in_reverse(x) if call.get("go_backwards") else x, channels, 2)
    window = call.counts("kernel_size", rank := x.ndim - 3)
    kernel = call.array("kernel", *window, None, 4 * units)
    recurrent = call.array("recurrent_kernel", *window, units, 4 * units)
    if call.is_theano:
        kernel, recurrent = _flipped(kernel), _flipped(recurrent)
    batch, time, *sizes = graph.sizes_of(x)
    sums = biased(call, _correlated(call, graph.reshaped(x, [-1, *sizes]), "kernel", kernel), 1)
    direct = Node("step", [], sums.shape)
    hidden, memory = (Node("step", [], graph.resized(sums.shape, 1, units)) for _ in "hc")
    margins = [_margins(call, size, "same") for size in window]
    options = {"strides": [1] * rank, "margins": margins, "dilation": [1] * rank, "groups": 1}
    inputs = [hidden, _filters(call, "recurrent_kernel", recurrent)]
    total = direct + _window("correlate", inputs, 4 * units, window, **options)
    i, f, g, o = (graph.sliced(total, 1, slice(n * units, (n + 1) * units)) for n in range(4))
    function, gate = function_of(call, "activation"), function_of(call, "recurrent_activation")
    if {function, gate} & {"softmax", "log_softmax"}:
        call.refuse("its cell has a softmax")
    new = applied(gate, f) * memory + applied(gate, i) * applied(function, g)
    step = {direct: None, hidden: applied(gate, o) * applied(function, new), memory: new}
    sequence = graph.reshaped(sums, [batch, time, *graph.sizes_of(sums)[1:]])
    loop = Node("loop", [sequence], (), {"step": step})
    shape = (*x.shape[:2], *hidden.shape[1:])
    both = [graph.moved(Node("item", [loop], shape, {"index": n}), 2, channels) for n in (0, 1)]
    final = [graph.sliced(states, 1, -1) for states in both]
    output = both[0] if call.get("return_sequences") else final[0]
    return [*map(Flow, [output, *final] if call.get("return_state") else [output])]


@rule(*_both("MaxPooling#D", "AveragePooling#D"))
def _pooling(call: Call) -> Node:
    window = call.counts("pool_size", rank := len(_space(call)))
    function = "max" if call.layer.kind.startswith("Max") else "mean"
    margins: list[Margins] = [(0, 0)] * rank
    if call.choice("padding", "valid", "same") == "same":
        margins = [None] * rank
        if call.is_theano:
            fronts = [size - 1 - (size > 2 and size % 2) for size in window]
            margins = [(n, size - 1 - n) for n, size in zip(fronts, window, strict=True)]
            if function == "mean" and (2, 0, 4) <= call.release < (2, 1, 5):
                function = "mean_with_margins"
    x, strides = graph.moved(call.x, _channels(call), 1), call.counts("strides", rank, window)
    y = _window(
        "pool", [x], x.shape[1], window, strides=strides, margins=margins, function=function
    )
    return graph.moved(y, 1, _channels(call))


@rule(*_both("GlobalMaxPooling#D", "GlobalAveragePooling#D"))
def _global_pooling(call: Call) -> Node:
    x, axes, keep = call.x, _space(call), bool(call.get("keepdims"))
    if call.layer.kind == "GlobalAveragePooling1D" and call.mask is not None:
        if call.reading.is_tf_keras and call.release < (2, 2, 4):
            call.refuse("releases of that time differ in whether it heeds its mask")
        real = graph.expanded(call.mask, _channels(call))
        return graph.reduced("sum", x * real, axes, keep) / graph.reduced("sum", real, axes, keep)
    return graph.reduced("max" if "Max" in call.layer.kind else "mean", x, axes, keep)


def _sides(call: Call, key: str) -> list[tuple[int, int, int]]:
    """Each axis, with a number for its start and one for its end."""
    axes = _space(call)
    if np.size(call[key]) == len(axes):
        numbers = np.repeat(call.counts(key, len(axes), least=0), 2).tolist()
    else:
        numbers = call.counts(key, 2 * len(axes), least=0)
    return list(zip(axes, numbers[::2], numbers[1::2], strict=True))


@rule(*_both("ZeroPadding#D"))
def _zero_padding(call: Call) -> Node:
    x = call.x
    for axis, before, after in _sides(call, "padding"):
        x = graph.padded(x, axis, before, after)
    return x


@rule(*_both("Cropping#D"))
def _cropping(call: Call) -> Node:
    x = call.x
    for axis, before, after in _sides(call, "cropping"):
        x = graph.sliced(x, axis, slice(before, -after or None))
    return x


@rule(*_both("UpSampling#D"))
def _upsampling(call: Call) -> Node:
    call.choice("interpolation", "nearest")
    x, axes = call.x, _space(call)
    for axis, times in zip(axes, call.counts("size", len(axes)), strict=True):
        x = graph.repeated(x, axis, times)
    return x
