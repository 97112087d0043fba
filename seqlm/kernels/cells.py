"""What each fused cell computes, written once for NumPy, Aesara and JAX. cells.h has the C++."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from seqlm.kernels.activations import ACTIVATIONS, Function, slope_at

Arrays = Sequence[Any]
Peepholes = bool | Literal["outside"]

KERNELS = ("rnn", "lstm", "gru", "gru_reset_before")
"""In the order of `with_cell` in cells.h."""


class Inputs(NamedTuple):
    """What one step is given. Each array is (batch, units), or broadcasts to that."""

    direct: Arrays
    """For each gate, `x W + b`."""
    recurrent: Callable[[Any], Arrays]
    """From a hidden state to, for each gate, its product with `U`, after any dropout."""
    state: Arrays
    memory_mask: Any = None
    peepholes: Any = None


class Step(NamedTuple):
    """The next state, hidden state first, and what the gradient will need."""

    state: Arrays
    gates: Arrays
    kept: Arrays = ()


class Gradients(NamedTuple):
    """Those of a step's inputs. `state` leaves out the way through the recurrent product."""

    direct: Arrays
    recurrent: Arrays
    state: Arrays
    peepholes: Arrays = ()


@dataclass(frozen=True)
class Recurrence:
    """A cell's equations, without its weights. The kernels take functions by their names only."""

    gates: ClassVar[int] = 1
    states: ClassVar[tuple[str, ...]] = ("hidden",)

    activation: str | Function = "tanh"

    @property
    def kernel(self) -> str:
        raise NotImplementedError

    @property
    def functions(self) -> tuple[str | Function, ...]:
        """Those of the candidate, the gates and the output, as far as the cell has them."""
        return (self.activation,)

    @property
    def gates_recurrence(self) -> bool:
        """Whether a gate multiplies the recurrent product, whose gradient is then its own."""
        return False

    @property
    def resets_first(self) -> bool:
        """Whether the last gate's recurrent product is of the first gate times the state."""
        return False

    @property
    def has_kernel(self) -> bool:
        return not any(map(callable, self.functions))

    @cached_property
    def code(self) -> np.ndarray:
        """The cell as `with_cell` reads it."""
        return np.array([KERNELS.index(self.kernel), *self._options()], "int64")

    def step(self, given: Inputs, table: Mapping[str, Function] = ACTIVATIONS) -> Step:
        """One step, on the kind of arrays that the functions in `table` take."""
        return self._step(given, *(f if callable(f) else table[f] for f in self.functions))

    _step: ClassVar[Callable[..., Step]]

    def backward(self, given: Inputs, taken: Step) -> Gradients:
        """Take the gradients in `taken.state` back over a step, in NumPy.

        `given.recurrent` now takes the last gate's gradient back through its product.
        """
        raise NotImplementedError

    def _options(self) -> list[int]:
        return [[*ACTIVATIONS].index(str(name)) for name in self.functions]


@dataclass(frozen=True)
class RNN(Recurrence):
    """`h' = activation(x W + h U + b)`."""

    kernel = "rnn"

    def _step(self, given: Inputs, activation: Function) -> Step:
        hidden = activation(given.direct[0] + given.recurrent(given.state[0])[0])
        return Step([hidden], [hidden])

    def backward(self, given: Inputs, taken: Step) -> Gradients:
        d_sum = [taken.state[0] * slope_at(self.activation, taken.gates[0])]
        return Gradients(d_sum, d_sum, [0])


@dataclass(frozen=True)
class LSTM(Recurrence):
    """Gates i, f, o and candidate g: `c' = f c + i g` and `h' = o output_activation(c')`.

    With `peepholes`, the gates also see the memory. With "outside", the output gate's term is added
    after its function.
    """

    gates, states = 4, ("hidden", "memory")
    kernel = "lstm"

    gate_activation: str | Function = "sigmoid"
    output_activation: str | Function = "tanh"
    peepholes: Peepholes = False

    @property
    def functions(self) -> tuple[str | Function, ...]:
        return self.activation, self.gate_activation, self.output_activation

    def _step(self, given: Inputs, activation: Function, gate: Function, squash: Function) -> Step:
        (hidden, previous), peep = given.state, given.peepholes
        i, f, o, g = (a + b for a, b in zip(given.direct, given.recurrent(hidden), strict=True))
        if self.peepholes:
            i, f = i + peep[0] * previous, f + peep[1] * previous
        i, f, g = gate(i), gate(f), activation(g)
        # A mask on the memory itself would compound its scale at every step.
        memory = f * previous + i * masked(g, given.memory_mask)
        o = gate(o + peep[2] * memory if self.peepholes is True else o)
        shown = o + peep[2] * memory if self.peepholes == "outside" else o
        squashed = squash(memory)
        return Step([shown * squashed, memory], [i, f, o, g], [previous, squashed])

    def backward(self, given: Inputs, taken: Step) -> Gradients:
        (d_hidden, d_memory), (i, f, o, g), (previous, squashed) = taken
        peep = given.peepholes if self.peepholes else (0, 0, 0)
        written = masked(g, given.memory_mask)
        memory = f * previous + i * written
        d_o = d_peep = d_hidden * squashed * slope_at(self.gate_activation, o)
        if self.peepholes == "outside":
            o, d_peep = o + peep[2] * memory, d_hidden * squashed
        d_memory = d_memory + d_hidden * o * slope_at(self.output_activation, squashed)
        d_memory += d_peep * peep[2]
        d_i = d_memory * written * slope_at(self.gate_activation, i)
        d_f = d_memory * previous * slope_at(self.gate_activation, f)
        d_g = masked(d_memory, given.memory_mask) * i * slope_at(self.activation, g)
        d_previous = d_memory * f + d_i * peep[0] + d_f * peep[1]
        d_sums, d_peepholes = (
            [d_i, d_f, d_o, d_g],
            [d_i * previous, d_f * previous, d_peep * memory],
        )
        return Gradients(d_sums, d_sums, [0, d_previous], d_peepholes)

    def _options(self) -> list[int]:
        return [*super()._options(), (False, True, "outside").index(self.peepholes)]


@dataclass(frozen=True)
class GRU(Recurrence):
    """Gates r, z and candidate n: `h' = (1 - z) h + z n`.

    The reset gate multiplies the recurrent product or, unless `reset_after`, the state before it.
    """

    gates = 3

    gate_activation: str | Function = "sigmoid"
    reset_after: bool = True

    @property
    def kernel(self) -> str:
        return "gru" if self.reset_after else "gru_reset_before"

    @property
    def gates_recurrence(self) -> bool:
        return self.reset_after

    @property
    def resets_first(self) -> bool:
        return not self.reset_after

    @property
    def functions(self) -> tuple[str | Function, ...]:
        return self.activation, self.gate_activation

    def _step(self, given: Inputs, activation: Function, gate: Function) -> Step:
        (hidden,), (x_r, x_z, x_n) = given.state, given.direct
        h_r, h_z, h_n = given.recurrent(hidden)  # dropout leaves the carry term below whole
        r, z = gate(x_r + h_r), gate(x_z + h_z)
        n = activation(x_n + (r * h_n if self.reset_after else given.recurrent(r * hidden)[2]))
        kept = [n - hidden, h_n if self.reset_after else hidden]
        return Step([hidden + z * kept[0]], [r, z, n], kept)

    def backward(self, given: Inputs, taken: Step) -> Gradients:
        (d_hidden,), (r, z, n), (change, before_reset) = taken
        d_n = d_hidden * z * slope_at(self.activation, n)
        d_reset = d_n if self.reset_after else given.recurrent(d_n)[0]
        d_r = d_reset * before_reset * slope_at(self.gate_activation, r)
        d_z = d_hidden * change * slope_at(self.gate_activation, z)
        carried = d_hidden * (1 - z)
        if self.reset_after:
            return Gradients([d_r, d_z, d_n], [d_r, d_z, d_n * r], [carried])
        return Gradients([d_r, d_z, d_n], [d_r, d_z, d_n], [carried + d_reset * r])


CELLS: dict[str, type[Recurrence]] = {"lstm": LSTM, "gru": GRU, "rnn": RNN}


def masked(x: Any, mask: Any) -> Any:
    return x if mask is None else x * mask
