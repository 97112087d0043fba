"""Gated convolutions over time (Dauphin et al., 2017), as each release of TheanoLM had them."""

from collections.abc import Sequence

import aesara.tensor as at
import numpy as np

from seqlm.core.errors import InputError
from seqlm.engine import ops
from seqlm.engine.variables import Tensor
from seqlm.network.layers import Layer, State, joined, steps_of
from seqlm.network.plan import Plan


class GatedConvolution(Layer):
    """`filters` is (taps, input_size, 2 * size): the linear part, and then the gate.

    The last tap meets the input of `delay` steps ago. The state holds the inputs still needed.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.input_size, self.taps, self.delay = plan.input_size, plan.options["filter_size"], 0
        self.filters, self.bias = self._create_weights(plan)
        self.causal = self.delay >= 0
        self.history = self.taps - 1 + self.delay
        self.state_sizes = (self.history * self.input_size,) if self.history else ()

    def run(
        self, inputs: Sequence[Tensor], mask: Tensor | None, state: State, training: bool
    ) -> tuple[Tensor, State]:
        (x,) = inputs
        time, batch = x.shape[0], x.shape[1]
        if not self.causal:
            x = x if mask is None else x * at.neq(mask, 0)[:, :, None]
            x = at.concatenate([x, at.zeros((-self.delay, batch, self.input_size), x.dtype)])
        if self.history:
            before = state[0].reshape((batch, self.history, self.input_size))
            x = at.concatenate([before.transpose(1, 0, 2), x])
            lengths = time if mask is None else at.neq(mask, 0).sum(0)[:, None]
            state = (steps_of(x, lengths + np.arange(self.history)[None]),)
        windows = steps_of(x, at.arange(time)[:, None, None] + np.arange(self.taps))
        filters = self.filters.reshape((self.taps * self.input_size, 2 * self.size))
        both = ops.affine(windows, filters, self.bias)
        return both[..., : self.size] * at.sigmoid(both[..., self.size :]), state

    def _create_weights(self, plan: Plan) -> tuple[Tensor, Tensor]:
        filters = plan.weights("input/W", (self.taps, self.input_size, 2 * self.size), blocks=2)
        return filters, plan.bias("input/b", (2 * self.size,))


class _DelayedConvolution(GatedConvolution):
    """Releases 1.2.2 and 1.2.3 padded the input by half the layer's size, not the filter's."""

    def _create_weights(self, plan: Plan) -> tuple[Tensor, Tensor]:
        self.delay = self.size // 2 - (self.taps - 1) // 2
        shape, parts = (self.taps, self.input_size, self.size), ("linear", "gate")
        filters = [plan.weights(f"{part}/W", shape) for part in parts]
        return joined(filters), joined([plan.bias(f"{part}/b", (self.size,)) for part in parts])


class _PlanarConvolution(GatedConvolution):
    """Releases up to 1.2.0 slid the filter along the features too, in `depth` channels."""

    def _create_weights(self, plan: Plan) -> tuple[Tensor, Tensor]:
        self.depth, input_depth = plan.options["depth"], getattr(plan.inputs[0], "depth", 1)
        width = self.input_size // input_depth
        if plan.options["size"] not in (None, width):
            raise InputError(f"this glu layer must be as wide as its input, {width}")
        self.size, self.taps = width * self.depth, plan.options["kernel_size"]
        self.delay = 1 - self.taps % 2
        offsets = np.arange(width)[:, None] - np.arange(width) + width // 2
        within = (offsets >= 0) & (offsets < width)
        filters, biases = [], []
        for part in ("linear", "gate"):
            stored = plan.weights(f"{part}/W", (self.depth, input_depth, self.taps, width))
            banded = stored.take(offsets * within, axis=3) * within
            shape = self.taps, self.input_size, self.size
            filters.append(banded.transpose(2, 3, 1, 4, 0).reshape(shape))
            biases += [plan.bias(f"{part}/b", (self.depth,))[np.arange(self.size) % self.depth]]
        return joined(filters), joined(biases)


def glu_layer(plan: Plan) -> GatedConvolution:
    older = {"1.2.0": _PlanarConvolution, "1.2.3": _DelayedConvolution}
    return older.get(plan.options["release"], GatedConvolution)(plan)
