"""A recurrent layer over a whole sequence, as one Op each way."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from aesara.link.c.type import generic

from seqlm.engine.ops import skipping, stepping
from seqlm.engine.ops.base import FusedOp, fitted, is_absent, no_gradient, pull_back, tensor_type
from seqlm.engine.variables import Tensor
from seqlm.kernels import buffers
from seqlm.kernels.arrays import expect_shape, packed
from seqlm.kernels.cells import Recurrence, masked
from seqlm.kernels.layer import DIFFERENTIABLE, Activations, Layer, Operands

OPERANDS = len(Operands._fields)


class _RecurrentOp(FusedOp):
    """With `recompute`, only the state at the start of each stretch of steps is kept."""

    __props__ = ("cell", "recompute")

    def __init__(self, cell: Recurrence, recompute: bool) -> None:
        self.cell, self.recompute, self.states = cell, recompute, len(cell.states)

    def __str__(self) -> str:
        return f"{type(self).__name__}{{{self.cell.kernel}}}"

    def stretches(self, time: int) -> list[slice]:
        length = max(1, math.isqrt(time) if self.recompute else time)
        return [slice(first, first + length) for first in range(0, max(time, 1), length)]


def _copies(state: Sequence[Any]) -> list[Any]:
    return [None if array is None else np.array(array, order="C") for array in state]


def with_gradients(operands: Sequence[Tensor]) -> list[int]:
    """The places of the operands that are there and have a gradient."""
    return [place for place in range(DIFFERENTIABLE) if not is_absent(operands[place])]


class Recurrent(_RecurrentOp):
    """From `Operands` to the outputs, the final states, and a tape for the gradient."""

    def output_types(self, *inputs: Any) -> list[Any]:
        dtype = inputs[0].dtype
        return [tensor_type(dtype, 3), *[tensor_type(dtype, 2)] * self.states, generic]

    def compute(self, *inputs: Any) -> list[Any]:
        layer = Layer(self.cell, *inputs)
        given = layer.given
        outputs = buffers.empty((*given.x.shape[:2], layer.units), given.x.dtype)
        state = _copies([given.hidden, given.memory])
        tape = []
        for steps in self.stretches(len(outputs)):
            start = _copies(state) if self.recompute else None
            activations = layer.forward(steps, state, outputs[steps])
            tape.append(start or activations)
        return [outputs, *state[: self.states], tape]

    def plain(self, *inputs: Tensor) -> list[Tensor]:
        given = Operands._make(None if is_absent(v) else v for v in inputs)
        weights, masks = stepping.Weights(*given[1:6]), (given.hidden_mask, given.memory_mask)

        def step(x: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
            return stepping.step(self.cell, weights, masked(x, given.input_mask), state, masks)

        state, changes = (given.hidden, given.memory)[: self.states], given[-2:][: self.states]
        used = [weight for weight in weights if weight is not None]
        outputs, final = stepping.scan_steps(step, given.x, state, given.mask, changes, used=used)
        return [outputs, *final]

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        given = Operands(*shapes)
        (time, batch, _), units = given.x, given.step_weights[0]
        return [(time, batch, units), *[(batch, units)] * self.states, None]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        places = with_gradients(node.inputs)
        return [[place in places] * (1 + self.states) + [False] for place in range(OPERANDS)]

    def L_op(self, inputs: list[Tensor], outputs: list[Tensor], gradients: list[Tensor]) -> Any:
        given = [None if is_absent(g) else g.astype(inputs[0].dtype) for g in gradients[:-1]]
        found = iter(RecurrentGradient(self.cell, self.recompute)(*inputs, outputs[-1], *given))
        places = with_gradients(inputs)
        return [
            fitted(next(found), v) if i in places else no_gradient() for i, v in enumerate(inputs)
        ]


class RecurrentGradient(_RecurrentOp):
    """From `Operands`, the tape and the results' gradients to those of `x`, weights and states."""

    def output_types(self, *inputs: Any) -> list[Any]:
        return [tensor_type(inputs[i].dtype, inputs[i].ndim) for i in with_gradients(inputs)]

    def compute(self, *inputs: Any) -> list[Any]:
        layer = Layer(self.cell, *inputs[:OPERANDS])
        tape, d_outputs, *d_final = inputs[OPERANDS:]
        d, hidden = layer.gradient_arrays(), layer.given.hidden
        expect_shape("the outputs' gradient", d_outputs, (*d.x.shape[:2], layer.units))
        d_state: list[Any] = [None, None]
        for index, gradient in enumerate(d_final):
            expect_shape("the final state's gradient", gradient, hidden.shape)
            d_state[index] = np.zeros_like(hidden) if gradient is None else gradient
        d_state = _copies(d_state)
        for steps, kept in reversed(list(zip(self.stretches(len(d.x)), tape, strict=True))):
            if not isinstance(kept, Activations):
                unused = buffers.empty((*d.x[steps].shape[:2], layer.units), d.x.dtype)
                kept = layer.forward(steps, _copies(kept), unused)
            d_some = None if d_outputs is None else packed(d_outputs[steps])
            layer.backward(steps, kept, d_state, d_some, d)
        return [
            gradient for gradient in (*layer.whole_gradients(d), *d_state) if gradient is not None
        ]

    def plain(self, *inputs: Tensor) -> list[Tensor]:
        forward = Recurrent(self.cell, recompute=False).plain
        operands, gradients = inputs[:OPERANDS], inputs[OPERANDS + 1 :]
        return pull_back(forward, operands, with_gradients(inputs), gradients)

    def infer_shape(self, fgraph: Any, node: Any, shapes: list[Any]) -> list[Any]:
        return [shapes[place] for place in with_gradients(node.inputs)]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        constant = range(DIFFERENTIABLE, OPERANDS + 1)
        linked = [i not in constant and not is_absent(v) for i, v in enumerate(node.inputs)]
        return [[is_linked] * len(node.outputs) for is_linked in linked]


def recur(
    cell: Recurrence, operands: Operands, recompute: bool = False
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Run a cell that has a kernel over a sequence, giving the outputs and the final state."""
    dtype, mask = operands.input_weights.dtype, operands.input_mask
    if skipping.is_shared(mask):
        weights, x, mask = skipping.narrowed(mask, operands.input_weights, operands.x, mask)
        operands = operands._replace(x=x, input_weights=weights, input_mask=mask)
    cast = Operands._make(None if tensor is None else tensor.astype(dtype) for tensor in operands)
    outputs, *final, _ = Recurrent(cell, recompute)(*cast._replace(mask=operands.mask))
    return outputs, tuple(final)
