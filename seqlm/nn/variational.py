"""Variational dropout (Gal and Ghahramani, 2016, arXiv:1512.05287)."""

from collections.abc import Sequence
from typing import TypeVar

from seqlm.core.checks import check_rate
from seqlm.core.errors import ArgumentError
from seqlm.engine.variables import Tensor
from seqlm.kernels.cells import masked
from seqlm.model.cells import Option, Setup
from seqlm.nn.cell import Cell
from seqlm.nn.composite import Modifier
from seqlm.nn.runner import Rates, Runnable, Runner
from seqlm.nn.states import State

StateRates = float | Sequence[float | Sequence[float]]
Rate = TypeVar("Rate", bound=StateRates)


class VariationalDropoutCell(Modifier):
    """When training, drops the same features at every step of a sequence.

    A mask is a function of the seed, the count of calls that drew, the layer's path and the row, so
    a cell that is unrolled twice in one graph has the same masks both times.

    Args:
        base_cell: One layer or a stack. Of a bidirectional cell, wrap the two cells beneath it.
        drop_inputs: The rate for the input of every layer within.
        drop_states: The rate for every layer's hidden state, where it enters the recurrent product.
            A tuple gives each state a rate: `(0.2, 0.1)` for every LSTM's h and c, or all the
            layers' states in turn, or a tuple for each layer. An LSTM's mask for c multiplies the
            candidate, since on the memory its scale would compound.
        drop_outputs: The rate for the last output only.
        per_gate: Give each gate masks of its own for the input and the hidden state.
        shared_masks: Give all the sequences of a batch the same masks. The built-in cells, and a
            `Softmax` or a `Dense` layer after them, then skip the dropped units in their products
            (Sarma et al., 2021). A step is faster, and its gradient noisier.
        vardrop_inputs, vardrop_states, vardrop_outputs: MXNet's earlier names for the three rates.

    >>> import numpy as np, seqlm
    >>> base = seqlm.nn.LSTMCell(seqlm.Parameters(seed=1), "lstm", 3, 8)
    >>> cell = VariationalDropoutCell(base, drop_states=0.2, drop_outputs=0.5)
    >>> outputs, _ = seqlm.nn.unroll(cell, np.ones((4, 2, 3)), training=True)
    >>> dropped = seqlm.function([], outputs)() == 0
    >>> bool(dropped.any()), bool((dropped == dropped[0]).all())
    (True, True)
    """

    def __init__(
        self,
        base_cell: Cell,
        *,
        drop_inputs: float = 0.0,
        drop_states: StateRates = 0.0,
        drop_outputs: float = 0.0,
        per_gate: bool = False,
        shared_masks: bool = False,
        vardrop_inputs: float | None = None,
        vardrop_states: StateRates | None = None,
        vardrop_outputs: float | None = None,
    ) -> None:
        self.drop_inputs = check_rate(*_either("drop_inputs", drop_inputs, vardrop_inputs))
        self.drop_outputs = check_rate(*_either("drop_outputs", drop_outputs, vardrop_outputs))
        _, self.drop_states = _either("drop_states", drop_states, vardrop_states)
        if per_gate and shared_masks:
            raise ArgumentError("give per_gate or shared_masks, not both")
        self.per_gate, self.shared_masks = per_gate, shared_masks
        super().__init__("variational", base_cell)
        self.require_causal("variational dropout")

    def setup(self) -> Setup:
        options: dict[str, Option] = {
            "drop_inputs": self.drop_inputs,
            "drop_states": [[*rates.states] for rates in self._rates_in_order()],
            "drop_outputs": self.drop_outputs,
            "per_gate": bool(self.per_gate),
            "shared_masks": bool(self.shared_masks),
        }
        return super().setup()._replace(options=options)

    def route(self, x: Tensor, state: State, runner: Runner) -> tuple[Tensor, State]:
        output, state = self.base_cell.route(x, state, runner.dropping(self._rates()))
        size, shared = self.output_size, self.shared_masks
        mask = runner.draw(self, "outputs", size, self.drop_outputs, shared=shared)
        return masked(output, mask), state

    def _rates(self) -> dict[Runnable, Rates]:
        return dict(zip(self.layers(), self._rates_in_order(), strict=True))

    def _rates_in_order(self) -> list[Rates]:
        layers, kinds = self.layers(), (self.per_gate, self.shared_masks)
        return [
            Rates(self.drop_inputs, _state_rates(layer, given), *kinds)
            for layer, given in zip(layers, _by_layer(self.drop_states, layers), strict=True)
        ]


def _either(name: str, value: Rate, old_value: Rate | None) -> tuple[str, Rate]:
    if old_value is None:
        return name, value
    if value != 0:
        raise ArgumentError(f"give {name} or var{name}, not both")
    return f"var{name}", old_value


def _by_layer(rates: StateRates, layers: list[Cell]) -> Sequence[object]:
    if not isinstance(rates, tuple | list):
        return [rates] * len(layers)
    if any(isinstance(rate, tuple | list) for rate in rates):
        if len(rates) != len(layers):
            raise ArgumentError(f"drop_states: expected {len(layers)} layers, found {len(rates)}")
        return list(rates)
    if len(rates) != sum(len(layer.state_sizes) for layer in layers):
        return [rates] * len(layers)
    remaining = iter(rates)
    return [[next(remaining) for _ in layer.state_sizes] for layer in layers]


def _state_rates(layer: Cell, rates: object) -> tuple[float, ...]:
    count = len(layer.state_sizes)
    listed = rates if isinstance(rates, tuple | list) else [rates] + [0] * (count - 1)
    if len(listed) != count:
        raise ArgumentError(f"drop_states: {layer.path} has {count} states, not {len(listed)}")
    return tuple(check_rate("drop_states", rate) for rate in listed)
