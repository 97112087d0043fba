"""Gated convolutions over time (Dauphin et al., 2017)."""

from collections.abc import Sequence

import aesara.tensor as at
import numpy as np

from seqlm.engine import ops
from seqlm.engine.variables import Tensor
from seqlm.model import paths
from seqlm.model.convolution import filters
from seqlm.model.layers import window
from seqlm.network.layers import GraphLayer, LayerContext, State, steps_of


class GatedConvolution(GraphLayer):
    """`filters` is (taps, input_size, 2 * size): the linear part, and then the gate.

    The last tap meets the input of `delay` steps ago. The state holds the inputs still needed.
    """

    def __init__(self, context: LayerContext) -> None:
        super().__init__(context)
        layer = context.layer
        self.input_size, (self.taps, self.delay) = layer.input_size, window(layer)
        self.history = self.taps - 1 + self.delay
        blocks = 2 if paths.WEIGHTS in layer.shapes else 1
        weights = {
            path: context.weights(path, blocks) if len(shape) > 1 else context.bias(path)
            for path, shape in layer.shapes.items()
        }
        self.filters, self.bias = filters(layer, weights, at.concatenate)

    def run(
        self, inputs: Sequence[Tensor], mask: Tensor | None, state: State, training: bool
    ) -> tuple[Tensor, State]:
        (x,) = inputs
        time, batch = x.shape[0], x.shape[1]
        if self.delay < 0:
            x = x if mask is None else x * at.neq(mask, 0)[:, :, None]
            x = at.concatenate([x, at.zeros((-self.delay, batch, self.input_size), x.dtype)])
        if self.history:
            before = state[0].reshape((batch, self.history, self.input_size))
            x = at.concatenate([before.transpose(1, 0, 2), x])
            lengths = time if mask is None else at.neq(mask, 0).sum(0)[:, None]
            state = (steps_of(x, lengths + np.arange(self.history)[None]),)
        windows = steps_of(x, at.arange(time)[:, None, None] + np.arange(self.taps))
        matrix = self.filters.reshape((self.taps * self.input_size, 2 * self.size))
        both = ops.affine(windows, matrix, self.bias)
        return both[..., : self.size] * at.sigmoid(both[..., self.size :]), state
