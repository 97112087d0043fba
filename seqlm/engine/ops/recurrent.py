"""An LSTM, GRU or plain recurrent layer over a whole sequence, as one Op each way."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from aesara.link.c.type import generic

from seqlm.engine.ops.base import FusedOp, fitted, is_absent, no_gradient, tensor_type
from seqlm.engine.variables import Tensor
from seqlm.kernels import buffers
from seqlm.kernels.arrays import expect_shape, packed
from seqlm.kernels.layer import LSTM_GATES, Activations, Layer

_LAYER_INPUTS = len(Layer._fields)


class _RecurrentOp(FusedOp):
    """With `recompute`, only the state at the start of each stretch of steps is kept."""

    __props__ = ("gates", "recompute")

    def __init__(self, gates: int, recompute: bool) -> None:
        self.gates, self.recompute = gates, recompute
        self.states = 2 if gates == LSTM_GATES else 1

    def stretches(self, time: int) -> list[slice]:
        length = max(1, math.isqrt(time) if self.recompute else time)
        return [slice(first, first + length) for first in range(0, max(time, 1), length)]


def _copies(state: Sequence[Any]) -> list[Any]:
    return [None if array is None else np.array(array, order="C") for array in state]


class Recurrent(_RecurrentOp):
    """From the fields of `Layer` to the outputs, the final states, and a tape for the gradient."""

    def output_types(self, *inputs: Any) -> list[Any]:
        dtype = inputs[0].dtype
        return [tensor_type(dtype, 3), *[tensor_type(dtype, 2)] * self.states, generic]

    def compute(self, *inputs: Any) -> list[Any]:
        layer = Layer.checked(self.gates, *inputs)
        outputs = buffers.empty((*layer.x.shape[:2], layer.units), layer.x.dtype)
        state = _copies([layer.hidden, layer.memory])
        tape = []
        for steps in self.stretches(len(outputs)):
            start = _copies(state) if self.recompute else None
            activations = layer.forward(steps, state, outputs[steps])
            tape.append(start or activations)
        return [outputs, *state[: self.states], tape]

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        (time, batch, _), units = shapes[0], shapes[3][0]
        return [(time, batch, units), *[(batch, units)] * self.states, None]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        differentiable = [index < 4 + self.states for index in range(_LAYER_INPUTS)]
        return [[connected] * (1 + self.states) + [False] for connected in differentiable]

    def L_op(self, inputs: list[Tensor], outputs: list[Tensor], gradients: list[Tensor]) -> Any:
        given = [None if is_absent(g) else g.astype(inputs[0].dtype) for g in gradients[:-1]]
        found = RecurrentGradient(self.gates, self.recompute)(*inputs, outputs[-1], *given)
        return [*map(fitted, found, inputs), *(no_gradient() for _ in inputs[len(found) :])]


class RecurrentGradient(_RecurrentOp):
    """From `Layer`, the tape and the results' gradients to those of `x`, weights and states."""

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type(v.dtype, v.ndim) for v in inputs[: 4 + self.states]]

    def compute(self, *inputs: Any) -> list[Any]:
        layer = Layer.checked(self.gates, *inputs[:_LAYER_INPUTS])
        tape, d_outputs, *d_final = inputs[_LAYER_INPUTS:]
        expect_shape("the outputs' gradient", d_outputs, (*layer.x.shape[:2], layer.units))
        d_state: list[Any] = [None, None]
        for index, gradient in enumerate(d_final):
            expect_shape("the final state's gradient", gradient, layer.hidden.shape)
            d_state[index] = np.zeros_like(layer.hidden) if gradient is None else gradient
        d_state = _copies(d_state)
        d_x = buffers.empty(layer.x.shape, layer.x.dtype)
        d_parameters = [None, np.zeros_like(layer.bias), None]
        for steps, kept in reversed(list(zip(self.stretches(len(d_x)), tape, strict=True))):
            if not isinstance(kept, Activations):
                unused = buffers.empty((*d_x[steps].shape[:2], layer.units), d_x.dtype)
                kept = layer.forward(steps, _copies(kept), unused)
            d_some = None if d_outputs is None else packed(d_outputs[steps])
            layer.backward(steps, kept, d_state, d_some, d_x[steps], d_parameters)
        return [d_x, *d_parameters, *d_state[: self.states]]

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        return shapes[: 4 + self.states]


def recur(
    gates: int,
    x: Tensor,
    weights: Sequence[Tensor],
    state: Sequence[Tensor],
    *,
    mask: Tensor | None,
    dropout_masks: Sequence[Tensor | None],
    recompute: bool = False,
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Run an LSTM (4 gates), a GRU (3) or a plain tanh layer (1), giving outputs and final state.

    `x` is (time, batch, features) and `mask` (time, batch). `weights` are the input matrix, the
    bias and the recurrent matrix. `state` and `dropout_masks` have one entry for each state.
    """
    floats = [x, *weights, *[*state, None][:2], *[*dropout_masks, None][:2]]
    floats = [None if tensor is None else tensor.astype(weights[0].dtype) for tensor in floats]
    outputs, *final, _ = Recurrent(gates, recompute)(*floats[:6], mask, *floats[6:])
    return outputs, tuple(final)
