"""The `glu` layer of each release of TheanoLM, as one gated convolution over time.

Releases 1.2.2 and 1.2.3 padded the input by half the layer's size, not the filter's. Those up to
1.2.0 slid the filter along the features too, in `depth` channels.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from seqlm.model import paths
from seqlm.model.layers import Layer, channels, window


def filters(
    layer: Layer, weights: Mapping[str, Any], concatenate: Callable[..., Any] = np.concatenate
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
        width = layer.size // channels(layer)
        shape = window(layer)[0], layer.input_size, layer.size
        offsets = np.arange(width)[:, None] - np.arange(width) + width // 2
        within = (offsets >= 0) & (offsets < width)
        banded = [part.take(offsets * within, axis=3) * within for part in parts]
        parts = [part.transpose(2, 3, 1, 4, 0).reshape(shape) for part in banded]
        biases = [bias[np.arange(layer.size) % channels(layer)] for bias in biases]
    return concatenate(parts, axis=-1), concatenate(biases, axis=-1)
