"""The LSTM, the GRU and the plain recurrent cell. `kernels/cells.py` has their equations."""

from dataclasses import fields, replace
from typing import Literal

import aesara.tensor as at
import numpy as np

from seqlm.core.checks import check_flag, check_integer, check_number, choose
from seqlm.core.errors import ArgumentError
from seqlm.engine.blocks import Initializer, or_default
from seqlm.engine.devices import Device
from seqlm.engine.ops import stepping
from seqlm.engine.ops.stepping import Masks, Weights
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import Shared, Tensor
from seqlm.kernels.cells import CELLS, GRU, LSTM, RNN, Inputs, Peepholes, Recurrence, masked
from seqlm.model.cells import Option, Setup
from seqlm.nn.activations import Activation, as_activation, name_of
from seqlm.nn.cell import Cell
from seqlm.nn.initializers import Constant, GlorotUniform, Orthogonal, PartitionConstant
from seqlm.nn.normalization import GateNorm, LayerNorm
from seqlm.nn.states import State
from seqlm.nn.variants import CoupledLSTM, FullPeepholeLSTM


class _FusedCell(Cell):
    """The weights of a `recurrence`: a block of `units` columns for each gate."""

    layer_norm, depth = False, 1
    _norm_groups: tuple[int, ...] = ()  # how many gates are normalized together, in turn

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
        device: Device = None,
    ) -> None:
        self.activation = as_activation("activation", activation)
        states = self.recurrence.states
        super().__init__(params, path, input_size, (units,) * len(states))
        self.units, self.device = self.output_size, device
        self.input_weights = self._gate_blocks(
            "layer_input/W", [input_size], or_default(initializer, GlorotUniform())
        )
        bias = or_default(bias_initializer, self._default_bias())
        self.bias = self._gate_blocks("layer_input/b", [], Constant(0) if self.layer_norm else bias)
        recurrent = or_default(recurrent_initializer, or_default(initializer, Orthogonal()))
        self.step_weights = self._gate_blocks("step_input/W", [units], recurrent)
        self.step_bias = (
            self._gate_blocks("step_input/b", [], Constant(0)) if recurrent_bias else None
        )
        learned = states if learn_initial_state else ()
        self.learned_state = [self._zeros(f"initial_state/{name}") for name in learned]
        self.peephole_weights: list[Shared] = []
        self.transitions = [
            _Transition(self, f"transition_{number}", recurrent) for number in range(1, self.depth)
        ]
        self.norms = [
            GateNorm(params, f"{path}/{product}/norm", units, self._norm_groups, shift, device)
            for product, shift in (("layer_input", bias), ("step_input", Constant(0)))
            if self.layer_norm
        ]
        params.declare_cell(self.setup())

    @property
    def recurrence(self) -> Recurrence:
        """The cell's equations."""
        raise NotImplementedError

    def step(self, x: Tensor, state: State, masks: Masks) -> tuple[Tensor, State]:
        output, state = stepping.step(self._stepped(), self._weights(), x, state, masks, self.norms)
        for transition in self.transitions:
            output = transition(output, masks[0])
            state = (output,)
        return output, state

    def initial_state(self, batch: int | Tensor) -> State:
        learned = tuple(at.alloc(vector, batch, self.units) for vector in self.learned_state)
        return learned or super().initial_state(batch)

    def setup(self) -> Setup:
        recurrence = self.recurrence
        kind = next((kind for kind, known in CELLS.items() if isinstance(recurrence, known)), None)
        if kind is None or self._has_own_step():
            return super().setup()
        given = {field.name: getattr(recurrence, field.name) for field in fields(recurrence)}
        options: dict[str, Option] = {k: None if callable(v) else v for k, v in given.items()}
        options["recurrent_bias"] = self.step_bias is not None
        options["learn_initial_state"] = bool(self.learned_state)
        if variation := self._variation():  # to other readers, this must not look like a plain cell
            return Setup(self.path, f"{kind.upper()}Cell", options | variation)
        return Setup(self.path, kind, options)

    def fused(self) -> tuple[Recurrence, Weights] | None:
        if self._has_own_step() or self._variation() or not self.recurrence.has_kernel:
            return None
        return self.recurrence, self._weights()

    def _stepped(self) -> Recurrence:
        """The equations as `step` takes them."""
        return self.recurrence

    def _variation(self) -> dict[str, Option]:
        """The options that set the cell apart from those which the kernels compute."""
        is_plain = not self.layer_norm and self.depth == 1
        return {} if is_plain else {"layer_norm": self.layer_norm, "depth": self.depth}

    def _has_own_step(self) -> bool:
        return getattr(self.step, "__func__", None) is not _FusedCell.step

    def _weights(self) -> Weights:
        peepholes = at.stack(self.peephole_weights) if self.peephole_weights else None
        return Weights(self.input_weights, self.bias, self.step_weights, self.step_bias, peepholes)

    def _default_bias(self) -> Initializer:
        return Constant(0)

    def _gate_blocks(self, name: str, rows: list[int], initializer: Initializer) -> Shared:
        path, shape = f"{self.path}/{name}", (*rows, self.gates * self.units)
        return self.params.create(
            path, shape, initializer, blocks=self.gates, axis=-1, device=self.device
        )

    def _zeros(self, name: str, axes: int = 1) -> Shared:
        path, shape = f"{self.path}/{name}", (self.units,) * axes
        return self.params.create(path, shape, Constant(0), device=self.device)


class _Transition:
    """One more step of a GRU, with weights of its own and without an input."""

    def __init__(self, cell: _FusedCell, name: str, initializer: Initializer) -> None:
        self._cell, zero, path = cell, Constant(0), f"{cell.path}/{name}/step_input/norm"
        self.bias = cell._gate_blocks(f"{name}/layer_input/b", [], zero)
        self.step_weights = cell._gate_blocks(f"{name}/step_input/W", [cell.units], initializer)
        self.step_bias = self._norm = None
        if cell.step_bias is not None:
            self.step_bias = cell._gate_blocks(f"{name}/step_input/b", [], zero)
        if cell.layer_norm:
            self._norm = GateNorm(
                cell.params, path, cell.units, cell._norm_groups, zero, cell.device
            )

    def __call__(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        def recurrent(seen: Tensor) -> list[Tensor]:
            if mask is not None and mask.ndim == 3:  # one for each gate
                parts = enumerate(self._by_gate(self.step_weights))
                product = at.concatenate([(seen * mask[k]) @ part for k, part in parts], axis=1)
            else:
                product = masked(seen, mask) @ self.step_weights
            total = product if self.step_bias is None else product + self.step_bias
            return (self._norm or self._by_gate)(total)

        given = Inputs(self._by_gate(self.bias), recurrent, [hidden])
        return self._cell.recurrence.step(given, stepping.ACTIVATIONS).state[0]

    def _by_gate(self, x: Tensor) -> list[Tensor]:
        return at.split(x, [self._cell.units] * self._cell.gates, self._cell.gates, x.ndim - 1)


class RNNCell(_FusedCell):
    """The plain recurrent cell, `h' = tanh(x W + h U + b)`. The state is `(h,)`.

    `LSTMCell` and `GRUCell` take the same arguments, and have a block of `units` columns in each
    weight for each of their gates.

    Args:
        params: Where the weights go.
        path: Their group. W is `layer_input/W` (input_size, units), b is `layer_input/b` and U is
            `step_input/W` (units, units).
        input_size: The width of x.
        units: The width of h.
        activation: A function of a tensor, or "tanh", "sigmoid", "hard_sigmoid" (0.2 x + 0.5,
            clipped), "hard_sigmoid_sixth" (x / 6 + 0.5, as in Keras 3), "relu", "leakyrelu" (slope
            0.3) or "linear". Only those with names run on the fast kernels.
        recurrent_bias: Add `step_input/b` to the recurrent product.
        learn_initial_state: Start from `initial_state/hidden`, and an LSTM from
            `initial_state/memory` too, instead of from zeros.
        initializer: Fills W, and U unless that has its own. By default Glorot's uniform. Each of
            the three initializers is called once for each gate.
        recurrent_initializer: Fills U. By default orthogonal.
        bias_initializer: Fills b. By default zero.
        device: Where the weights live, as for `Parameters.add`.
    """

    @property
    def recurrence(self) -> Recurrence:
        return RNN(name_of(self.activation))


class LSTMCell(_FusedCell):
    """A long short-term memory. The state is `(h, c)`, the hidden state and the memory.

    `x W + h U + b` gives the gates i, f, o and the candidate g, in that order. Then
    `c' = f c + i g` and `h' = o tanh(c')`. `RNNCell` has the arguments that are not listed here.

    Args:
        forget_bias: The forget gate's first bias, by default 1. Not with a `bias_initializer`.
        activation: The candidate's function.
        gate_activation: That of the three gates.
        output_activation: That of the memory, if it is not `activation`.
        peepholes: Let the gates see the memory, through the vectors `peepholes/input`, `forget` and
            `output`. "outside" adds the output gate's term after its function, as Lasagne 0.1 did.
            "full" makes them (units, units) matrices.
        coupled: Forget as much as is written, `f = 1 - i`. The weights then have the blocks i, o
            and g, and `forget_bias` is subtracted from the input gate's.
        layer_norm: Normalize `x W + b` and `h U`, each over all four gates, and the memory on its
            way out (Ba et al., 2016). The weights are in `layer_input/norm`, `step_input/norm` and
            `memory/norm`, and the bias of the first is what `forget_bias` or `bias_initializer`
            fills.

    >>> import seqlm
    >>> params = seqlm.Parameters(seed=1)
    >>> LSTMCell(params, "lstm", 3, 5).state_sizes
    (5, 5)
    >>> params
    Parameters(lstm/layer_input/W: (3, 20), lstm/layer_input/b: (20,), lstm/step_input/W: (5, 20))
    """

    gates = LSTM.gates

    def __init__(
        self,
        params: Parameters,
        path: str,
        input_size: int,
        units: int,
        *,
        forget_bias: float | None = None,
        activation: str | Activation = "tanh",
        gate_activation: str | Activation = "sigmoid",
        output_activation: str | Activation | None = None,
        peepholes: Peepholes | Literal["full"] = False,
        coupled: bool = False,
        layer_norm: bool = False,
        recurrent_bias: bool = False,
        learn_initial_state: bool = False,
        initializer: Initializer | None = None,
        recurrent_initializer: Initializer | None = None,
        bias_initializer: Initializer | None = None,
        device: Device = None,
    ) -> None:
        if forget_bias is not None and bias_initializer is not None:
            raise ArgumentError(f"{path}: give forget_bias or bias_initializer, not both")
        self.forget_bias = 1.0 if forget_bias is None else check_number("forget_bias", forget_bias)
        self.gate_activation = as_activation("gate_activation", gate_activation)
        self.output_activation = as_activation("output_activation", output_activation or activation)
        if not isinstance(peepholes, bool):
            choose("peepholes, unless True or False,", peepholes, {"outside": None, "full": None})
        self.peepholes, self.coupled = peepholes, check_flag("coupled", coupled)
        if coupled and peepholes == "outside":
            raise ArgumentError(f'{path}: peepholes="outside" is for an LSTM with a forget gate')
        uncoupled = FullPeepholeLSTM if peepholes == "full" else LSTM
        self._equations = CoupledLSTM if coupled else uncoupled
        self.gates = self._equations.gates
        self.layer_norm, self._norm_groups = check_flag("layer_norm", layer_norm), (self.gates,)
        super().__init__(
            params,
            path,
            input_size,
            units,
            activation=activation,
            recurrent_bias=recurrent_bias,
            learn_initial_state=learn_initial_state,
            initializer=initializer,
            recurrent_initializer=recurrent_initializer,
            bias_initializer=bias_initializer,
            device=device,
        )
        names = ("input", "output") if coupled else ("input", "forget", "output")
        axes = 2 if peepholes == "full" else 1
        self.peephole_weights = [self._zeros(f"peepholes/{n}", axes) for n in names if peepholes]
        if layer_norm:
            self.memory_norm = LayerNorm(params, f"{path}/memory/norm", units, device=device)

    @property
    def recurrence(self) -> Recurrence:
        functions = self.activation, self.gate_activation, self.output_activation
        activation, gate, output = map(name_of, functions)
        peepholes: Peepholes = "outside" if self.peepholes == "outside" else bool(self.peepholes)
        return self._equations(activation, gate, output, peepholes)

    def _stepped(self) -> Recurrence:
        if not self.layer_norm:
            return self.recurrence
        shown = {"output_activation": lambda c: self.output_activation(self.memory_norm(c))}
        return replace(self.recurrence, **shown)

    def _variation(self) -> dict[str, Option]:
        if self._equations is LSTM and not self.layer_norm:
            return {}
        return {"layer_norm": self.layer_norm, "coupled": self.coupled, "peepholes": self.peepholes}

    def _default_bias(self) -> Initializer:
        biases = [-self.forget_bias, 0, 0] if self.coupled else [0, self.forget_bias, 0, 0]
        return PartitionConstant(np.repeat(biases, self.units))


class GRUCell(_FusedCell):
    """A gated recurrent unit. The state is `(h,)`.

    The gates r and z and the candidate n lie in that order: `n = tanh(x W + b + r (h U))` and
    `h' = (1 - z) h + z n`. `RNNCell` has the arguments that are not listed here.

    Args:
        activation: The candidate's function.
        gate_activation: That of the two gates.
        reset_after: If false, r multiplies the state before the product, `(r h) U`, as in Keras 1.
        layer_norm: Normalize `x W + b` and `h U`, the two gates together and the candidate apart
            (Ba et al., 2016), as Nematus does. The weights are in `layer_input/norm` and
            `step_input/norm`, and the bias of the first is what `bias_initializer` fills.
        depth: Change the state so many times in each step, Nematus's deep transition. Only the
            first reads the input. The weights of the others are in `transition_1` and so on.
    """

    gates, _norm_groups = GRU.gates, (2, 1)

    def __init__(
        self,
        params: Parameters,
        path: str,
        input_size: int,
        units: int,
        *,
        activation: str | Activation = "tanh",
        gate_activation: str | Activation = "sigmoid",
        reset_after: bool = True,
        layer_norm: bool = False,
        depth: int = 1,
        recurrent_bias: bool = False,
        learn_initial_state: bool = False,
        initializer: Initializer | None = None,
        recurrent_initializer: Initializer | None = None,
        bias_initializer: Initializer | None = None,
        device: Device = None,
    ) -> None:
        self.gate_activation = as_activation("gate_activation", gate_activation)
        self.reset_after = check_flag("reset_after", reset_after)
        self.depth = check_integer("depth", depth)
        self.layer_norm = check_flag("layer_norm", layer_norm)
        super().__init__(
            params,
            path,
            input_size,
            units,
            activation=activation,
            recurrent_bias=recurrent_bias,
            learn_initial_state=learn_initial_state,
            initializer=initializer,
            recurrent_initializer=recurrent_initializer,
            bias_initializer=bias_initializer,
            device=device,
        )

    @property
    def recurrence(self) -> Recurrence:
        return GRU(name_of(self.activation), name_of(self.gate_activation), self.reset_after)
