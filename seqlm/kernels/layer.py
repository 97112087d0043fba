"""A recurrent layer's forward and backward passes on arrays."""

from typing import Any, NamedTuple

import numpy as np

from seqlm.core.errors import InputError
from seqlm.kernels import buffers, columns, kernels_for
from seqlm.kernels.arrays import as_rows, expect_shape, packed
from seqlm.kernels.cells import Recurrence
from seqlm.kernels.problems import MaybeArray, Sequence, SequenceGradients
from seqlm.kernels.products import matmul


class Operands(NamedTuple):
    """What a layer runs on, as arrays or as a graph's variables. All but five may be None."""

    x: Any  # time, batch, features
    input_weights: Any
    bias: Any
    step_weights: Any
    step_bias: Any
    peepholes: Any  # 3, units
    hidden: Any  # batch, units
    memory: Any
    # The others have no gradient.
    mask: Any = None  # time, batch: zero at padding
    input_mask: Any = None  # batch, features. This one and the next may have an axis of gates first
    hidden_mask: Any = None
    memory_mask: Any = None
    hidden_changes: Any = None  # time, batch, units: zero where zoneout holds the state
    memory_changes: Any = None


DIFFERENTIABLE = Operands._fields.index("mask")


class Activations(NamedTuple):
    """What the backward pass needs of a stretch of steps, with a row for each real position."""

    starts: np.ndarray
    slots: np.ndarray
    inputs: list[np.ndarray]  # after dropout: for all the gates, or for each
    gates: np.ndarray
    kept: np.ndarray
    fed: np.ndarray


class Layer:
    """A cell with operands whose shapes have been checked."""

    def __init__(self, cell: Recurrence, *arrays: Any) -> None:
        given = Operands(*(None if array is None else packed(array) for array in arrays))
        _check(cell, given)
        self.cell, self.given, self.units = cell, given, len(given.step_weights)
        mask = given.hidden_mask
        by_gate = cell.resets_first or (mask is not None and mask.ndim == 3)
        self._feeds = cell.gates if by_gate else 1
        if mask is not None and by_gate:
            mask = np.hstack(mask if mask.ndim == 3 else [mask] * cell.gates)
        self._hidden_mask, self._live = mask, None if by_gate else _live_units(mask)
        self._step_weights = given.step_weights
        if self._live is not None:
            self._step_weights = columns.take(given.step_weights.T, self._live).T
        mask = given.input_mask
        self._input_masks = list(mask) if mask is not None and mask.ndim == 3 else [mask]

    def forward(self, steps: slice, state: list[Any], outputs: np.ndarray) -> Activations:
        """Run some steps. This writes `outputs`, which has those steps, and advances `state`."""
        given, (starts, slots) = self.given, self._positions(steps)
        gates, kept, fed = (
            buffers.empty((len(slots), width), outputs.dtype)
            for width in (given.bias.size, 2 * self.units, self._feeds * len(self._step_weights))
        )
        inputs = [_rows(_times(given.x[steps], mask), slots) for mask in self._input_masks]
        for x, block in zip(inputs, _blocks(gates, len(inputs)), strict=True):
            matmul(x, given.input_weights[:, block], given.bias[block], gates[:, block])
        if len(slots) < outputs.size // self.units:
            outputs.fill(0)
        activations = Activations(starts, slots, inputs, gates, kept, fed)
        sequence = self._sequence(steps, activations, state, outputs)
        kernels_for(gates.dtype).recur_forward(self.cell, sequence)
        return activations

    def gradient_arrays(self) -> Operands:
        """Room for what `backward` gives, without the state's."""
        large = (self.given.x, self.given.input_weights, self._step_weights)
        small = (self.given.bias, self.given.step_bias, self.given.peepholes)
        x, input_weights, step_weights = (buffers.empty(a.shape, a.dtype) for a in large)
        bias, step_bias, peepholes = (None if a is None else np.zeros_like(a) for a in small)
        return Operands(x, input_weights, bias, step_weights, step_bias, peepholes, None, None)

    def backward(
        self,
        steps: slice,
        activations: Activations,
        d_state: list[Any],
        d_outputs: MaybeArray,
        d: Operands,
    ) -> None:
        """Take `d_state` back over some steps, which must come last to first, and fill in `d`."""
        gates = activations.gates
        d_input = d_recurrent = buffers.empty(gates.shape, gates.dtype)
        if self.cell.gates_recurrence:
            d_recurrent = buffers.empty(gates.shape, gates.dtype)
        kernels_for(gates.dtype).recur_backward(
            self.cell,
            self._sequence(steps, activations, d_state, d_outputs),
            SequenceGradients(d_input, d_recurrent, d.bias, d.peepholes),
        )
        if d.step_bias is not None:
            d.step_bias[:] = d.bias if d_recurrent is d_input else d.step_bias + d_recurrent.sum(0)
        fed = [activations.fed[:, block] for block in _blocks(activations.fed, self._feeds)]
        adding = steps.stop < len(d.x)
        _weight_gradient(activations.inputs, d_input, d.input_weights, adding)
        _weight_gradient(fed, d_recurrent, d.step_weights, adding)
        self._input_gradient(d_input, activations.slots, d.x[steps])

    def whole_gradients(self, d: Operands) -> Operands:
        """What `backward` has filled in, with zeros for the weights of skipped units."""
        if self._live is None:
            return d
        return d._replace(step_weights=columns.spread(d.step_weights.T, self._live, self.units).T)

    def _input_gradient(self, d_input: np.ndarray, slots: np.ndarray, d_x: np.ndarray) -> None:
        blocks = _blocks(d_input, len(self._input_masks))
        for mask, block in zip(self._input_masks, blocks, strict=True):
            share = buffers.empty(d_x.shape, d_x.dtype) if block.start else d_x
            rows, factors = (
                as_rows(share),
                (d_input[:, block], self.given.input_weights[:, block].T),
            )
            if len(slots) == len(rows):
                matmul(*factors, out=rows)
            else:
                rows.fill(0)
                rows[slots] = matmul(*factors)
            if mask is not None:
                share *= mask
            if share is not d_x:
                d_x += share

    def _positions(self, steps: slice) -> tuple[np.ndarray, np.ndarray]:
        time, batch, _ = self.given.x[steps].shape
        starts = np.arange(time + 1) * batch
        if self.given.mask is None:
            return starts, np.arange(time * batch)
        slots = np.flatnonzero(self.given.mask[steps])
        return np.searchsorted(slots, starts), slots

    def _sequence(
        self, steps: slice, activations: Activations, state: list[Any], outputs: MaybeArray
    ) -> Sequence:
        given, (starts, slots, _, *arrays) = self.given, activations
        weights = self._step_weights, given.step_bias, given.peepholes
        changes = (None if a is None else as_rows(a[steps]) for a in given[-2:])
        masks = self._hidden_mask, given.memory_mask, *changes
        rows = None if outputs is None else as_rows(outputs)
        return Sequence._make([starts, slots, self._live, *weights, *masks, *arrays, *state, rows])


def _check(cell: Recurrence, given: Operands) -> None:
    (time, batch, _), features = given.x.shape, len(given.input_weights)
    units = len(given.step_weights)
    if units == 0:
        raise InputError("a recurrent layer must have at least one unit")
    width = cell.gates * units
    expect_shape("the inputs", given.x, (time, batch, features))
    expect_shape("layer_input/W", given.input_weights, (features, width))
    expect_shape("layer_input/b", given.bias, (width,))
    expect_shape("step_input/W", given.step_weights, (units, width))
    expect_shape("step_input/b", given.step_bias, (width,))
    expect_shape("the peepholes", given.peepholes, (3, units))
    expect_shape("the padding mask", given.mask, (time, batch))
    expect_shape("the dropout mask", given.memory_mask, (batch, units))
    for mask, size in ((given.input_mask, features), (given.hidden_mask, units)):
        if mask is not None:
            expect_shape("the dropout mask", mask, (cell.gates, batch, size)[-max(mask.ndim, 2) :])
    for state in (given.hidden, given.memory):
        expect_shape("the initial state", state, (batch, units))
    for changes in (given.hidden_changes, given.memory_changes):
        expect_shape("the zoneout mask", changes, (time, batch, units))


def _live_units(mask: MaybeArray) -> MaybeArray:
    """Those that a shared mask keeps, if skipping the others is worth a copy of the weights."""
    if mask is None or len(mask) < 2 or (mask[0] != mask[-1]).any():
        return None
    live = columns.kept_by(mask)
    return live if 0 < len(live) < 0.9 * mask.shape[1] else None


def _blocks(matrix: np.ndarray, count: int) -> list[slice]:
    width = matrix.shape[1] // count
    return [slice(index * width, (index + 1) * width) for index in range(count)]


def _times(x: np.ndarray, mask: MaybeArray) -> np.ndarray:
    return x if mask is None else np.multiply(x, mask, out=buffers.empty(x.shape, x.dtype))


def _rows(x: np.ndarray, slots: np.ndarray) -> np.ndarray:
    rows = as_rows(x)
    return rows if len(slots) == len(rows) else rows[slots]


def _weight_gradient(
    inputs: list[np.ndarray], d_product: np.ndarray, out: np.ndarray, adding: bool
) -> None:
    for x, block in zip(inputs, _blocks(out, len(inputs)), strict=True):
        matmul(x.T, d_product[:, block], out[:, block] if adding else None, out[:, block])
