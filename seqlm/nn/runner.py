"""A runner owns time and the drawing of masks, so that a cell need know neither."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Protocol, cast

import aesara.tensor as at
import numpy as np
from aesara.graph import Variable

from seqlm.core.errors import ArgumentError
from seqlm.engine import ops
from seqlm.engine.ops import stepping
from seqlm.engine.ops.stepping import Masks, Weights, zone_out
from seqlm.engine.ops.zoneout import Hold
from seqlm.engine.parameters import Parameters
from seqlm.engine.scan_steps import current_step
from seqlm.engine.streams import RandomStreams
from seqlm.engine.variables import Tensor, TensorLike
from seqlm.kernels.cells import Recurrence, masked
from seqlm.kernels.layer import Operands
from seqlm.nn.states import Sizes, State, flatten, unflatten


class Runnable(Protocol):
    """What a runner needs of a cell."""

    params: Parameters
    path: str
    gates: int
    input_size: int
    state_sizes: Sizes

    def fused(self) -> tuple[Recurrence, Weights] | None: ...

    def checked_step(self, x: Tensor, state: State, masks: Masks) -> tuple[Tensor, State]: ...


StepFunction = Callable[[Tensor, State, Masks], tuple[Tensor, State]]


class Source(NamedTuple):
    """What a decoder attends to.

    Attributes:
        values: (source time, batch, size), such as an encoder's outputs.
        mask: (source time, batch), zero at padding.
        keys: What `Attention.prepare` has made of the values, if it has been called.
    """

    values: TensorLike
    mask: "TensorLike | None" = None
    keys: "TensorLike | None" = None


class Rates(NamedTuple):
    """The variational dropout of one layer."""

    inputs: float
    states: tuple[float, ...]
    per_gate: bool = False
    shared: bool = False

    def within(self, outer: "Rates | None") -> "Rates":
        """Two independent masks drop as one does at the joint rate."""
        if outer is None:
            return self

        def joint(first: float, second: float) -> float:
            return first + second - first * second

        states = tuple(map(joint, self.states, outer.states))
        kinds = self.per_gate or outer.per_gate, self.shared and outer.shared
        return Rates(joint(self.inputs, outer.inputs), states, *kinds)


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Takes inputs through cells. `Cell.route` says which cells, and in what order."""

    batch: Tensor
    training: bool
    random: RandomStreams
    sequence: int = 0
    source: "Source | TensorLike | None" = None
    rates: Mapping[Runnable, Rates] = field(default_factory=dict)
    changes: Mapping[Runnable, Masks] = field(default_factory=dict)

    def __post_init__(self) -> None:
        is_training(self.training)

    def run(
        self, cell: Runnable, x: Tensor, state: State, step: StepFunction | None = None
    ) -> tuple[Tensor, State]:
        """Run one layer, with its dropout and zoneout. A `step` replaces the cell's own."""
        raise NotImplementedError

    def source_for(self, cell: Runnable) -> "Source | TensorLike":
        if self.source is None:
            raise ArgumentError(
                f"{cell.path} attends to a source; give source=nn.Source(encoded, mask)"
            )
        return self.source

    def hold(self, cell: Runnable, output: Tensor, changes: Tensor) -> Tensor:
        """Zoneout of a cell's output: where `changes` is zero, the one before stays."""
        raise NotImplementedError

    def backwards(self) -> "Runner":
        """This runner, for the sequence in reverse."""
        raise NotImplementedError

    def without_padding(self, x: Tensor) -> Tensor:
        """`x`, but zero at padded steps."""
        return x

    def dropping(self, rates: Mapping[Runnable, Rates]) -> "Runner":
        """This runner, with dropout on some more layers."""
        joint = {cell: rate.within(self.rates.get(cell)) for cell, rate in rates.items()}
        return replace(self, rates={**self.rates, **joint})

    def zoning(self, changes: Mapping[Runnable, Masks]) -> "Runner":
        """This runner, with zoneout on some more layers. A unit changes if every mask lets it."""
        joint = {c: tuple(map(masked, own, self.changes_of(c))) for c, own in changes.items()}
        return replace(self, changes={**self.changes, **joint})

    def changes_of(self, cell: Runnable) -> Masks:
        return self.changes.get(cell) or (None,) * len(flatten(cell.state_sizes))

    def draw(
        self,
        cell: Runnable,
        role: str,
        size: int,
        rate: float,
        gates: int = 1,
        shared: bool = False,
    ) -> Tensor | None:
        """A (batch, size) mask for the whole sequence, or (gates, batch, size) for several."""
        if not self.training or rate == 0:
            return None
        positions = np.arange(gates * size).reshape((gates, 1, size) if gates > 1 else size)
        name = f"{cell.path}/{role}/{self.sequence}"
        return self.random.mask(name, self.batch, positions, cell.params.dtype, rate, shared)

    def layer_masks(self, cell: Runnable) -> tuple[Tensor | None, Masks]:
        """The mask for a layer's inputs, and one for each of its states."""
        rates = self.rates.get(cell) or Rates(0, (0,) * len(cell.state_sizes))
        gates = cell.gates if rates.per_gate else 1
        sizes = cast("tuple[int, ...]", cell.state_sizes)  # only a composite's are nested
        states = enumerate(zip(sizes, rates.states, strict=True))
        draw = partial(self.draw, cell, shared=rates.shared)
        return draw("inputs", cell.input_size, rates.inputs, gates), tuple(
            draw(f"state_{index}", size, rate, 1 if index else gates)
            for index, (size, rate) in states
        )


@dataclass(frozen=True, kw_only=True)
class StepRunner(Runner):
    """Takes one step, on inputs of shape (batch, features)."""

    given_masks: Mapping[Runnable, Masks] = field(default_factory=dict)
    previous_outputs: dict[Runnable, Tensor] = field(default_factory=dict)

    def run(
        self, cell: Runnable, x: Tensor, state: State, step: StepFunction | None = None
    ) -> tuple[Tensor, State]:
        input_mask, masks = self.layer_masks(cell)
        masks = self.given_masks.get(cell, masks)
        output, new = (step or cell.checked_step)(masked(x, input_mask), state, masks)
        zoned = map(zone_out, self.changes_of(cell), flatten(new), flatten(state))
        return output, unflatten(new, zoned)

    def hold(self, cell: Runnable, output: Tensor, changes: Tensor) -> Tensor:
        if step := current_step():
            if step.has_padding or step.is_chunk:
                raise ArgumentError(
                    f"{cell.path}: with mask= or recompute=, zoneout_outputs cannot apply within "
                    "another cell's step; put the ZoneoutCell around that cell"
                )
            return step.carry(at.zeros_like(changes), partial(zone_out, changes, output))
        self.previous_outputs[cell] = zone_out(changes, output, self.previous_outputs.get(cell, 0))
        return self.previous_outputs[cell]


@dataclass(frozen=True, kw_only=True)
class SequenceRunner(Runner):
    """Takes all steps of one layer before it starts on the next."""

    mask: Tensor | None
    recompute: bool

    def run(
        self, cell: Runnable, x: Tensor, state: State, step: StepFunction | None = None
    ) -> tuple[Tensor, State]:
        (input_mask, masks), changes = self.layer_masks(cell), self.changes_of(cell)
        if fused := cell.fused():
            recurrence, weights = fused
            state, masks, changes = ((*some, None)[:2] for some in (state, masks, changes))
            operands = [x, *weights, *state, self.mask, input_mask, *masks, *changes]
            return ops.recur(recurrence, Operands._make(operands), self.recompute)

        take_step = step or cell.checked_step

        def flat_step(x: Tensor, old: stepping.Tensors) -> tuple[Tensor, stepping.Tensors]:
            if loop := current_step():  # for what the cell's own step draws
                loop.is_chunk, loop.has_padding = self.recompute, self.mask is not None
            output, new = take_step(masked(x, input_mask), unflatten(state, old), masks)
            return output, flatten(new)

        outputs, final = stepping.scan_steps(
            flat_step, x, flatten(state), self.mask, changes, self.recompute
        )
        return outputs, unflatten(state, final)

    def hold(self, cell: Runnable, output: Tensor, changes: Tensor) -> Tensor:
        return Hold()(output, changes, self.mask)

    def backwards(self) -> Runner:
        # Padding leaves the state alone, so each row starts at its own last real step.
        return replace(self, mask=None if self.mask is None else self.mask[::-1])

    def without_padding(self, x: Tensor) -> Tensor:
        return stepping.without_padding(x, self.mask)


def is_training(training: object) -> bool:
    """Theano's scripts often switch dropout with a variable, which Python always takes as true."""
    if isinstance(training, Variable):
        raise ArgumentError(
            "training must be True or False, not an Aesara variable; "
            "build one graph to train and another to evaluate"
        )
    return bool(training)
