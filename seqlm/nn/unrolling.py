"""Run a cell over a whole sequence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import aesara
import aesara.tensor as at
from aesara.tensor.shape import unbroadcast

from seqlm.core.errors import ArgumentError
from seqlm.engine import ops
from seqlm.engine.compilation import fast_mode
from seqlm.engine.variables import Tensor, as_tensor
from seqlm.nn.cell import Cell
from seqlm.nn.runner import Body, Runner, StepRunner, masked
from seqlm.nn.states import State, as_state, flatten, unflatten


def unroll(
    cell: Cell,
    inputs: Any,
    *,
    mask: Any = None,
    initial_state: State | None = None,
    training: bool = False,
    recompute: bool = False,
) -> tuple[Tensor, State]:
    """Run `cell` over `inputs` (time, batch, features), and return `(outputs, final_state)`.

    Where `mask` (time, batch) is zero, the output is zero and the state stays. Nothing is dropped
    unless `training`. With `recompute`, the gradient runs the steps again instead of keeping them.
    """
    if not isinstance(cell, Cell):
        raise ArgumentError(f"cell must be an nn.Cell, not {cell!r}")
    dtype = cell.params.dtype
    inputs = as_tensor("inputs", inputs, dtype, ndim=3)
    if inputs.type.shape[2] not in (None, cell.input_size):
        found = inputs.type.shape[2]
        raise ArgumentError(f"{cell.path}: expected {cell.input_size} features, found {found}")
    if mask is not None:
        mask = at.neq(as_tensor("mask", mask, ndim=2), 0)
    batch = inputs.shape[1]
    state = cell.initial_state(batch) if initial_state is None else initial_state
    runner = SequenceRunner(
        batch=batch, training=training, random=cell.params.random, mask=mask, recompute=recompute
    )
    return cell.route(inputs, as_state("initial_state", state, cell.state_sizes, dtype), runner)


@dataclass(frozen=True, kw_only=True)
class SequenceRunner(Runner):
    """Takes all steps of one layer before it starts on the next."""

    mask: Tensor | None
    recompute: bool

    def run(self, cell: Cell, x: Tensor, state: State) -> tuple[Tensor, State]:
        input_mask, masks = self.layer_masks(cell)
        weights = cell.fused_weights()
        if weights is None or any(m is not None and m.ndim > 2 for m in (input_mask, *masks)):

            def body(x: Tensor, state: State, _: Runner) -> tuple[Tensor, State]:
                return cell.checked_step(masked(x, input_mask), state, masks)

            return self.loop(body, x, state)
        return ops.recur(
            cell.gates,
            masked(x, input_mask),
            weights,
            state,
            mask=self.mask,
            dropout_masks=masks,
            recompute=self.recompute,
        )

    def backwards(self, cell: Cell, x: Tensor, state: State) -> tuple[Tensor, State]:
        # Padding leaves the state alone, so each row starts at its own last real step.
        runner = replace(self, mask=None if self.mask is None else self.mask[::-1])
        outputs, state = cell.route(x[::-1], state, runner)
        return outputs[::-1], state

    def without_padding(self, x: Tensor) -> Tensor:
        return x if self.mask is None else at.switch(self.mask[:, :, None], x, 0)

    def loop(self, body: Body, x: Tensor, carry: State) -> tuple[Tensor, State]:
        common = {field.name: getattr(self, field.name) for field in fields(Runner)}

        def step(time: Tensor, x: Tensor, real: Tensor, *old: Tensor) -> list[Tensor]:
            runner = StepRunner(**{**common, "previous_outputs": {}}, time=time)
            output, new = body(x, unflatten(carry, old), runner)
            pairs = zip([output, *flatten(new)], [0, *old], strict=True)
            return [at.switch(real[:, None], value, otherwise) for value, otherwise in pairs]

        def stretch(*arguments: Tensor) -> list[Tensor]:
            return _scan(step, arguments[:3], arguments[3:])

        time, batch = x.shape[0], self.batch
        real = at.ones((time, batch), "bool") if self.mask is None else self.mask
        # A gradient passes through `switch` as a product with zero, which would not stop a NaN.
        sequences = [at.arange(time), self.without_padding(x), real]
        if self.recompute:
            length = at.maximum(at.sqrt(time.astype("float64")).astype("int64"), 1)
            count = time // length + 1
            cut = [_cut(_pad(sequence, count * length), count, length) for sequence in sequences]
            outputs, *final = _scan(stretch, cut, flatten(carry))
            outputs = outputs.reshape((count * length, batch, outputs.shape[3]))
        else:
            padded = [_pad(sequence, at.maximum(time, 1)) for sequence in sequences]
            outputs, *final = _scan(step, padded, flatten(carry))
        return outputs[:time], unflatten(carry, final)


def _scan(
    step: Callable[..., list[Tensor]], sequences: Sequence[Tensor], carry: Sequence[Tensor]
) -> list[Tensor]:
    """The first result of every step, and the other results of the last."""

    def loosely_typed(*arguments: Tensor) -> list[Tensor]:
        return [_loose(result) for result in step(*arguments)]

    (outputs, *carried), updates = aesara.scan(
        loosely_typed, list(sequences), [None, *map(_loose, carry)], mode=fast_mode()
    )
    if updates:
        raise ArgumentError("a cell's step must not draw random numbers of its own; use its masks")
    return [outputs, *(history[-1] for history in carried)]


def _loose(tensor: Tensor) -> Tensor:
    """`scan` wants what it carries to keep its type, down to the axes known to have length 1."""
    return unbroadcast(tensor, *range(tensor.ndim))


def _pad(sequence: Tensor, length: Tensor) -> Tensor:
    shape = (length - sequence.shape[0], *tuple(sequence.shape)[1:])
    return at.concatenate([_loose(sequence), at.zeros(shape, sequence.dtype)])


def _cut(sequence: Tensor, count: Tensor, length: Tensor) -> Tensor:
    return sequence.reshape((count, length, *tuple(sequence.shape)[1:]))
