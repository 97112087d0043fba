"""Recurrent layers, in one direction or both."""

from collections.abc import Sequence
from dataclasses import replace

import aesara.tensor as at
import numpy as np

from seqlm import nn
from seqlm.engine.variables import Tensor
from seqlm.model.cells import cell_arguments
from seqlm.model.layers import STARTED
from seqlm.network.layers import GraphLayer, LayerContext, State, joined, steps_of

_CELLS = {"lstm": nn.LSTMCell, "gru": nn.GRUCell, "rnn": nn.RNNCell}
_LSTM_BIASES = (-1.0, 1.0, -1.0, 0.0)  # TheanoLM's, for the gates i, f, o and the candidate
_DROPOUT_OPTIONS = ("drop_inputs", "drop_states", "drop_outputs", "per_gate", "shared_masks")


class Recurrent(GraphLayer):
    """An LSTM's state is (memory, hidden), which is the reverse of its cell's."""

    def __init__(self, context: LayerContext) -> None:
        super().__init__(context)
        dropout = {name: context.options[name] for name in _DROPOUT_OPTIONS}
        self.cell = nn.VariationalDropoutCell(_cell(context), **dropout)
        self.causal, self.learns_start = context.layer.causal, STARTED in context.layer.state

    def run(
        self, inputs: Sequence[Tensor], mask: Tensor | None, state: State, training: bool
    ) -> tuple[Tensor, State]:
        x = joined(inputs)
        if not self.causal:
            return self._backwards(x, mask, training), state
        state, flags = (state[:-1], state[-1:]) if self.learns_start else (state, ())
        state = state[::-1]
        for started in flags:
            pairs = zip(state, self.cell.initial_state(x.shape[1]), strict=True)
            state = tuple(at.switch(started[:, 0][:, None], own, learned) for own, learned in pairs)
        outputs, final = nn.unroll(self.cell, x, mask=mask, initial_state=state, training=training)
        return outputs, (*final[::-1], *map(at.ones_like, flags))

    def _backwards(self, x: Tensor, mask: Tensor | None, training: bool) -> Tensor:
        """Step t predicts word t + 1, so it may see the words from t + 2 on."""
        time = x.shape[0]
        mirrored = (time - 1 - at.arange(time))[:, None, None]
        lengths = at.alloc(time, x.shape[1]) if mask is None else at.neq(mask, 0).sum(0)
        ahead = steps_of(x, at.minimum(mirrored + 2, time - 1))
        real = mirrored[:, 0] + 2 < lengths
        outputs, _ = nn.unroll(self.cell, ahead, mask=real, training=training)
        return steps_of(outputs, mirrored)


class Bidirectional(GraphLayer):
    def __init__(self, context: LayerContext) -> None:
        super().__init__(context)
        self.halves = [Recurrent(replace(context, layer=half)) for half in context.layer.halves]

    def run(
        self, inputs: Sequence[Tensor], mask: Tensor | None, state: State, training: bool
    ) -> tuple[Tensor, State]:
        x = [joined(inputs)]
        forward, state = self.halves[0].run(x, mask, state, training)
        backward, _ = self.halves[1].run(x, mask, (), training)
        return joined([forward, backward]), state


def _cell(context: LayerContext) -> nn.Cell:
    layer = context.layer
    bias = np.repeat(_LSTM_BIASES, layer.size) if layer.kind == "lstm" else 0.0
    return _CELLS[layer.kind](
        *context.arguments,
        initializer=context.weight_initializer(),
        bias_initializer=context.bias_initializer(bias),
        device=context.device,
        **cell_arguments(layer),
    )
