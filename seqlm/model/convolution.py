"""The `glu` layer of each release of TheanoLM, as one gated convolution over time.

Releases 1.2.2 and 1.2.3 padded the input by half the layer's size, not the filter's. Those up to
1.2.0 slid the filter along the features too, in `depth` channels.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from seqlm.core.errors import InputError
from seqlm.model import paths

if TYPE_CHECKING:
    from seqlm.model.layers import Layer


def measure_glu(layer: "Layer") -> None:
    options, (source,) = layer.options, layer.inputs
    if options["release"] == "1.2.0":
        width = source.size // _depth(source)
        if options["size"] not in (None, width):
            raise InputError(f"this glu layer must be as wide as its input, {width}")
        layer.size = width * _depth(layer)
    taps, delay = window(layer)
    if options["release"] is None:
        both = 2 * layer.size
        layer.shapes = {paths.WEIGHTS: (taps, source.size, both), paths.BIAS: (both,)}
    else:
        is_planar = options["release"] == "1.2.0"
        planar = _depth(layer), _depth(source), taps, layer.size // _depth(layer)
        for weights, bias in zip(paths.SEPARATE_FILTERS, paths.SEPARATE_BIASES, strict=True):
            layer.shapes[weights] = planar if is_planar else (taps, source.size, layer.size)
            layer.shapes[bias] = (_depth(layer) if is_planar else layer.size,)
    layer.causal = delay >= 0
    if history := taps - 1 + delay:
        layer.state = {"inputs": history * source.size}


def window(layer: "Layer") -> tuple[int, int]:
    """The number of taps, and how many steps ago the input was that the last of them meets."""
    match layer.options:
        case {"release": "1.2.0", "kernel_size": taps}:
            return taps, 1 - taps % 2
        case {"release": "1.2.3", "filter_size": taps}:
            return taps, layer.size // 2 - (taps - 1) // 2
    return layer.options["filter_size"], 0


def filters(
    layer: "Layer", weights: Mapping[str, Any], concatenate: Callable[..., Any] = np.concatenate
) -> tuple[Any, Any]:
    """The filters (taps, input_size, 2 * size) and their bias: the linear part, then the gate.

    `weights` go by their paths within the layer. They are arrays, or tensors of the library that
    `concatenate` is from.
    """
    if layer.options["release"] is None:
        return weights[paths.WEIGHTS], weights[paths.BIAS]
    parts = [weights[path] for path in paths.SEPARATE_FILTERS]
    biases = [weights[path] for path in paths.SEPARATE_BIASES]
    if layer.options["release"] == "1.2.0":
        width, shape = layer.size // _depth(layer), (window(layer)[0], layer.input_size, layer.size)
        offsets = np.arange(width)[:, None] - np.arange(width) + width // 2
        within = (offsets >= 0) & (offsets < width)
        banded = [part.take(offsets * within, axis=3) * within for part in parts]
        parts = [part.transpose(2, 3, 1, 4, 0).reshape(shape) for part in banded]
        biases = [bias[np.arange(layer.size) % _depth(layer)] for bias in biases]
    return concatenate(parts, axis=-1), concatenate(biases, axis=-1)


def _depth(layer: "Layer") -> int:
    return layer.options["depth"] if layer.options.get("release") == "1.2.0" else 1
