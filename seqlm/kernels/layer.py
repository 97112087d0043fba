"""A recurrent layer's forward and backward passes on arrays."""

from typing import Any, NamedTuple

import numpy as np

from seqlm.core.errors import InputError
from seqlm.kernels import buffers, kernels_for
from seqlm.kernels.arrays import as_rows, expect_shape, packed
from seqlm.kernels.problems import MaybeArray, Sequence
from seqlm.kernels.products import matmul

LSTM_GATES, GRU_GATES = 4, 3


class Activations(NamedTuple):
    """What the backward pass needs of a stretch of steps, with a row for each real position."""

    starts: np.ndarray
    slots: np.ndarray
    gates: np.ndarray
    kept: np.ndarray
    fed: np.ndarray


class Layer(NamedTuple):
    """The inputs of an LSTM, GRU or plain recurrent layer; the number of gates tells which."""

    x: np.ndarray
    input_weights: np.ndarray
    bias: np.ndarray
    step_weights: np.ndarray
    hidden: np.ndarray
    memory: MaybeArray
    mask: MaybeArray
    hidden_mask: MaybeArray
    memory_mask: MaybeArray

    @classmethod
    def checked(cls, gates: int, *arrays: Any) -> "Layer":
        layer = cls(*(None if array is None else packed(array) for array in arrays))  # type: ignore[arg-type]
        (time, batch, _), features, units = layer.x.shape, len(layer.input_weights), layer.units
        if units == 0:
            raise InputError("a recurrent layer must have at least one unit")
        expect_shape("the inputs", layer.x, (time, batch, features))
        expect_shape("layer_input/W", layer.input_weights, (features, gates * units))
        expect_shape("layer_input/b", layer.bias, (gates * units,))
        expect_shape("step_input/W", layer.step_weights, (units, gates * units))
        expect_shape("the padding mask", layer.mask, (time, batch))
        for state in (layer.hidden, layer.memory):
            expect_shape("the initial state", state, (batch, units))
        for mask in (layer.hidden_mask, layer.memory_mask):
            expect_shape("the dropout mask", mask, (batch, units))
        return layer

    @property
    def units(self) -> int:
        return len(self.step_weights)

    def forward(self, steps: slice, state: list[Any], outputs: np.ndarray) -> Activations:
        """Run some steps. This writes `outputs`, which has those steps, and advances `state`."""
        starts, slots = self._positions(steps)
        gates = matmul(self._real_inputs(steps, slots), self.input_weights, self.bias)
        kept = buffers.empty((len(slots), 2 * self.units), gates.dtype)
        fed = buffers.empty((len(slots), self.units), gates.dtype)
        if len(slots) < outputs.size // self.units:
            outputs.fill(0)
        activations = Activations(starts, slots, gates, kept, fed)
        kernels_for(gates.dtype).recur_forward(self._sequence(activations, state, outputs), fed)
        return activations

    def backward(
        self,
        steps: slice,
        activations: Activations,
        d_state: list[Any],
        d_outputs: MaybeArray,
        d_x: np.ndarray,
        d_parameters: list[Any],
    ) -> None:
        """Take `d_state` back over some steps, write `d_x`, and add to `d_parameters`.

        A weight gradient that is still None is created.
        """
        slots, gates = activations.slots, activations.gates
        d_input = d_recurrent = buffers.empty(gates.shape, gates.dtype)
        if gates.shape[1] == GRU_GATES * self.units:
            d_recurrent = buffers.empty(gates.shape, gates.dtype)
        d_input_weights, d_bias, d_step_weights = d_parameters
        sequence = self._sequence(activations, d_state, d_outputs)
        kernels_for(gates.dtype).recur_backward(sequence, d_input, d_recurrent, d_bias)
        x = self._real_inputs(steps, slots)
        d_parameters[0] = matmul(x.T, d_input, d_input_weights, d_input_weights)
        d_parameters[2] = matmul(activations.fed.T, d_recurrent, d_step_weights, d_step_weights)
        d_rows = as_rows(d_x)
        if len(slots) == len(d_rows):
            matmul(d_input, self.input_weights.T, out=d_rows)
        else:
            d_rows.fill(0)
            d_rows[slots] = matmul(d_input, self.input_weights.T)

    def _positions(self, steps: slice) -> tuple[np.ndarray, np.ndarray]:
        time, batch, _ = self.x[steps].shape
        starts = np.arange(time + 1) * batch
        if self.mask is None:
            return starts, np.arange(time * batch)
        slots = np.flatnonzero(self.mask[steps])
        return np.searchsorted(slots, starts), slots

    def _real_inputs(self, steps: slice, slots: np.ndarray) -> np.ndarray:
        rows = as_rows(self.x[steps])
        return rows if len(slots) == len(rows) else rows[slots]

    def _sequence(self, activations: Activations, state: list[Any], outputs: Any) -> Sequence:
        starts, slots, gates, kept, _ = activations
        masks = self.hidden_mask, self.memory_mask
        rows = None if outputs is None else as_rows(outputs)
        return Sequence(starts, slots, self.step_weights, *masks, gates, kept, *state, rows)  # type: ignore[call-arg]
