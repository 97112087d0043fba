"""The LSTM, the GRU and the plain recurrent cell."""

from typing import Any

import aesara.tensor as at
import numpy as np

from seqlm.core.checks import check_number, choose
from seqlm.core.errors import ArgumentError
from seqlm.engine.blocks import Initializer, or_default
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import Shared, Tensor
from seqlm.nn.activations import Activation, as_activation
from seqlm.nn.cell import Cell
from seqlm.nn.initializers import Constant, GlorotUniform, Orthogonal, PartitionConstant
from seqlm.nn.runner import Masks, masked
from seqlm.nn.states import State


class _GatedCell(Cell):
    """Weights for `gates` blocks of `units` columns each, and the options common to all three."""

    state_names: tuple[str, ...] = ("hidden",)

    def __init__(
        self,
        params: Parameters,
        path: str,
        input_size: int,
        units: int,
        *,
        activation: str | Activation = "tanh",
        recurrent_bias: bool = False,
        learn_initial_state: bool = False,
        initializer: Initializer | None = None,
        recurrent_initializer: Initializer | None = None,
        bias_initializer: Initializer | None = None,
        device: Any = None,
    ) -> None:
        super().__init__(params, path, input_size, (units,) * len(self.state_names))
        self.units, self.device = self.output_size, device
        self.activation = as_activation("activation", activation)
        self.input_weights = self._gate_blocks(
            "layer_input/W", [input_size], or_default(initializer, GlorotUniform())
        )
        self.bias = self._gate_blocks(
            "layer_input/b", [], or_default(bias_initializer, self._default_bias())
        )
        recurrent = or_default(recurrent_initializer, or_default(initializer, Orthogonal()))
        self.step_weights = self._gate_blocks("step_input/W", [units], recurrent)
        self.step_bias = (
            self._gate_blocks("step_input/b", [], Constant(0)) if recurrent_bias else None
        )
        learned = self.state_names if learn_initial_state else ()
        self.learned_state = [self._unit_vector(f"initial_state/{name}") for name in learned]

    def initial_state(self, batch: Any) -> State:
        learned = tuple(at.alloc(vector, batch, self.units) for vector in self.learned_state)
        return learned or super().initial_state(batch)

    def fused_weights(self) -> tuple[Tensor, Tensor, Tensor] | None:
        overridden = getattr(self.step, "__module__", None) != __name__
        if overridden or self.activation != at.tanh or not self._is_standard():
            return None
        bias = self.bias if self.step_bias is None else self.bias + self.step_bias
        return self.input_weights, bias, self.step_weights

    def _is_standard(self) -> bool:
        return True

    def _default_bias(self) -> Initializer:
        return Constant(0)

    def _gate_blocks(self, name: str, rows: list[int], initializer: Initializer) -> Shared:
        path, shape = f"{self.path}/{name}", (*rows, self.gates * self.units)
        return self.params.create(
            path, shape, initializer, blocks=self.gates, axis=-1, device=self.device
        )

    def _unit_vector(self, name: str) -> Shared:
        path = f"{self.path}/{name}"
        return self.params.create(path, (self.units,), Constant(0), device=self.device)

    def _product(self, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
        """`x @ weights + bias`, where `x` may have a leading axis of gates."""
        if x.ndim == 2:
            product = at.dot(x, weights)
        else:
            blocks = enumerate(self._by_gate(weights))
            product = at.concatenate([at.dot(x[k], block) for k, block in blocks], axis=1)
        return product if bias is None else product + bias

    def _by_gate(self, matrix: Tensor) -> list[Tensor]:
        # Slices would take Aesara several times as long to compile.
        return at.split(matrix, [self.units] * self.gates, self.gates, axis=1)

    def _preactivations(self, x: Tensor, hidden: Tensor) -> Tensor:
        from_input = self._product(x, self.input_weights, self.bias)
        return from_input + self._product(hidden, self.step_weights, self.step_bias)


class RNNCell(_GatedCell):
    """`h' = tanh(x W + h U + b)`. The state is `(h,)`."""

    def step(self, x: Tensor, state: State, masks: Masks) -> tuple[Tensor, State]:
        hidden = self.activation(self._preactivations(x, masked(state[0], masks[0])))
        return hidden, (hidden,)


class LSTMCell(_GatedCell):
    """Gates i, f, o and candidate g: `c' = f c + i g` and `h' = o tanh(c')`. The state is `(h, c)`.

    `output_activation`, if given, replaces `activation` on the memory. With `peepholes`, the gates
    also see the memory; "outside" adds the output gate's term after its sigmoid, like Lasagne 0.1.
    """

    gates = 4
    state_names = ("hidden", "memory")

    def __init__(
        self,
        params: Parameters,
        path: str,
        input_size: int,
        units: int,
        *,
        forget_bias: float | None = None,
        gate_activation: str | Activation = "sigmoid",
        output_activation: str | Activation | None = None,
        peepholes: bool | str = False,
        **options: Any,
    ) -> None:
        if forget_bias is not None and options.get("bias_initializer") is not None:
            raise ArgumentError(f"{path}: give forget_bias or bias_initializer, not both")
        self.forget_bias = 1.0 if forget_bias is None else check_number("forget_bias", forget_bias)
        self.gate_activation = as_activation("gate_activation", gate_activation)
        self.output_activation = as_activation(
            "output_activation", output_activation or options.get("activation", "tanh")
        )
        if not isinstance(peepholes, bool):
            choose("peepholes, unless True or False,", peepholes, {"outside": None})
        self.peepholes = peepholes
        super().__init__(params, path, input_size, units, **options)
        names = ("input", "forget", "output") if peepholes else ()
        self.peephole_weights = [self._unit_vector(f"peepholes/{name}") for name in names]

    def step(self, x: Tensor, state: State, masks: Masks) -> tuple[Tensor, State]:
        (hidden, memory), gate = state, self.gate_activation
        i, f, o, g = self._by_gate(self._preactivations(x, masked(hidden, masks[0])))
        if self.peepholes:
            i, f = i + self.peephole_weights[0] * memory, f + self.peephole_weights[1] * memory
        # A mask on the memory itself would compound its scale at every step.
        memory = gate(f) * memory + gate(i) * masked(self.activation(g), masks[1])
        if self.peepholes:
            peep = self.peephole_weights[2] * memory
            output_gate = gate(o) + peep if self.peepholes == "outside" else gate(o + peep)
        else:
            output_gate = gate(o)
        hidden = output_gate * self.output_activation(memory)
        return hidden, (hidden, memory)

    def _is_standard(self) -> bool:
        usual_functions = self.gate_activation == at.sigmoid and self.output_activation == at.tanh
        return usual_functions and not self.peepholes

    def _default_bias(self) -> Initializer:
        return PartitionConstant(np.repeat([0, self.forget_bias, 0, 0], self.units))


class GRUCell(_GatedCell):
    """Gates r, z and candidate n: `h' = (1 - z) h + z n`. The state is `(h,)`.

    The reset gate multiplies the recurrent product or, unless `reset_after`, the state before it.
    """

    gates = 3

    def __init__(
        self,
        params: Parameters,
        path: str,
        input_size: int,
        units: int,
        *,
        gate_activation: str | Activation = "sigmoid",
        reset_after: bool = True,
        **options: Any,
    ) -> None:
        self.gate_activation = as_activation("gate_activation", gate_activation)
        self.reset_after = reset_after
        super().__init__(params, path, input_size, units, **options)

    def step(self, x: Tensor, state: State, masks: Masks) -> tuple[Tensor, State]:
        (hidden,), gate = state, self.gate_activation
        dropped = masked(hidden, masks[0])  # the carry term below stays whole
        x_r, x_z, x_n = self._by_gate(self._product(x, self.input_weights, self.bias))
        h_r, h_z, h_n = self._by_gate(self._product(dropped, self.step_weights, self.step_bias))
        reset, update = gate(x_r + h_r), gate(x_z + h_z)
        if self.reset_after:
            h_n = reset * h_n
        else:
            product = self._product(reset * dropped, self.step_weights, self.step_bias)
            _, _, h_n = self._by_gate(product)
        hidden = hidden + update * (self.activation(x_n + h_n) - hidden)
        return hidden, (hidden,)

    def _is_standard(self) -> bool:
        return self.gate_activation == at.sigmoid and self.reset_after and self.step_bias is None
