"""A runner owns time and the drawing of masks, so that a cell need know neither."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import aesara.tensor as at
from aesara.graph import Variable

from seqlm.core.errors import ArgumentError
from seqlm.engine.streams import RandomStreams
from seqlm.engine.variables import Tensor
from seqlm.nn.states import State

if TYPE_CHECKING:
    from seqlm.nn.cell import Cell

Masks = tuple[Tensor | None, ...]
Body = Callable[[Tensor, State, "StepRunner"], tuple[Tensor, State]]
AnyRunner = TypeVar("AnyRunner", bound="Runner")


class Rates(NamedTuple):
    """The variational dropout of one layer."""

    inputs: float
    states: tuple[float, ...]
    per_gate: bool

    def within(self, outer: Rates | None) -> Rates:
        """Two independent masks drop as one does at the joint rate."""
        if outer is None:
            return self

        def joint(first: float, second: float) -> float:
            return first + second - first * second

        states = tuple(map(joint, self.states, outer.states))
        return Rates(joint(self.inputs, outer.inputs), states, self.per_gate or outer.per_gate)


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Takes inputs through cells. `Cell.route` says which cells, and in what order."""

    batch: Tensor
    training: bool
    random: RandomStreams
    rates: Mapping[Cell, Rates] = field(default_factory=dict)
    sequence: int = 0
    previous_outputs: dict[Cell, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        is_training(self.training)

    def run(self, cell: Cell, x: Tensor, state: State) -> tuple[Tensor, State]:
        """Run one layer, with its dropout."""
        raise NotImplementedError

    def loop(self, body: Body, x: Tensor, carry: State) -> tuple[Tensor, State]:
        """Call `body(x, carry, runner)` for each step."""
        raise NotImplementedError

    def backwards(self, cell: Cell, x: Tensor, state: State) -> tuple[Tensor, State]:
        """Route `x` through `cell` from the last step to the first."""
        raise NotImplementedError

    def without_padding(self, x: Tensor) -> Tensor:
        """`x`, but zero at padded steps."""
        return x

    def dropping(self: AnyRunner, rates: Mapping[Cell, Rates]) -> AnyRunner:
        """This runner, with dropout on some more layers."""
        joint = {cell: rate.within(self.rates.get(cell)) for cell, rate in rates.items()}
        return replace(self, rates={**self.rates, **joint})

    def draw(self, cell: Cell, role: str, size: int, rate: float, gates: int = 1) -> Tensor | None:
        """A (batch, size) mask for the whole sequence, or (gates, batch, size) for several."""
        if not self.training or rate == 0:
            return None
        positions = at.arange(gates * size, dtype="int64")
        if gates > 1:
            positions = positions.reshape((gates, 1, size))
        name = f"{cell.path}/{role}/{self.sequence}"
        return self.random.mask(name, self.batch, positions, cell.params.dtype, rate)

    def layer_masks(self, cell: Cell) -> tuple[Tensor | None, Masks]:
        """The mask for a layer's inputs, and one for each of its states."""
        rates = self.rates.get(cell) or Rates(0, (0,) * len(cell.state_sizes), False)
        gates = cell.gates if rates.per_gate else 1
        states = enumerate(zip(cell.state_sizes, rates.states, strict=True))
        return self.draw(cell, "inputs", cell.input_size, rates.inputs, gates), tuple(
            self.draw(cell, f"state_{index}", size, rate, 1 if index else gates)
            for index, (size, rate) in states
        )


@dataclass(frozen=True, kw_only=True)
class StepRunner(Runner):
    """Takes the one step numbered `time`, on inputs of shape (batch, features)."""

    time: Any = 0
    given_masks: Mapping[Cell, Masks] = field(default_factory=dict)

    def run(self, cell: Cell, x: Tensor, state: State) -> tuple[Tensor, State]:
        input_mask, masks = self.layer_masks(cell)
        return cell.checked_step(masked(x, input_mask), state, self.given_masks.get(cell, masks))

    def loop(self, body: Body, x: Tensor, carry: State) -> tuple[Tensor, State]:
        return body(x, carry, self)


def masked(x: Tensor, mask: Tensor | None) -> Tensor:
    return x if mask is None else x * mask


def is_training(training: Any) -> bool:
    """Theano's scripts often switch dropout with a variable, which Python always takes as true."""
    if isinstance(training, Variable):
        raise ArgumentError(
            "training must be True or False, not an Aesara variable; "
            "build one graph to train and another to evaluate"
        )
    return bool(training)
