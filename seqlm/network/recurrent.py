"""LSTM and GRU layers, in one direction or both."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import aesara.tensor as at
import numpy as np

from seqlm import nn
from seqlm.core.errors import InputError
from seqlm.engine.variables import Tensor
from seqlm.model.fields import LSTMS
from seqlm.network.layers import Layer, State, joined, steps_of
from seqlm.network.plan import Plan

_DROPOUT_OPTIONS = ("drop_inputs", "drop_states", "drop_outputs", "per_gate")


class Recurrent(Layer):
    """An LSTM's state is (memory, hidden), in TheanoLM's order."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        dropout = {name: plan.options[name] for name in _DROPOUT_OPTIONS}
        self.cell = nn.VariationalDropoutCell(_cell(plan), **dropout)
        self.causal = not plan.options["reverse_time"]
        self.state_sizes = self.cell.state_sizes if self.causal else ()

    def run(
        self, inputs: Sequence[Tensor], mask: Tensor | None, state: State, training: bool
    ) -> tuple[Tensor, State]:
        x = joined(inputs)
        if not self.causal:
            return self._backwards(x, mask, training), state
        outputs, final = nn.unroll(
            self.cell, x, mask=mask, initial_state=state[::-1], training=training
        )
        return outputs, final[::-1]

    def _backwards(self, x: Tensor, mask: Tensor | None, training: bool) -> Tensor:
        """Step t predicts word t + 1, so it may see the words from t + 2 on."""
        time = x.shape[0]
        mirrored = (time - 1 - at.arange(time))[:, None, None]
        lengths = at.alloc(time, x.shape[1]) if mask is None else at.neq(mask, 0).sum(0)
        ahead = steps_of(x, at.minimum(mirrored + 2, time - 1))
        real = mirrored[:, 0] + 2 < lengths
        outputs, _ = nn.unroll(self.cell, ahead, mask=real, training=training)
        return steps_of(outputs, mirrored)


class Bidirectional(Layer):
    causal = False

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        if plan.size < 2:
            raise InputError("a bidirectional layer needs a unit for each direction")
        backward = {"size": plan.size // 2, "reverse_time": True}
        halves = {"forward": {"size": plan.size - plan.size // 2}, "backward": backward}
        self.halves = [
            Recurrent(replace(plan, name=f"{plan.name}/{name}", options=plan.options | options))
            for name, options in halves.items()
        ]
        self.state_sizes = self.halves[0].state_sizes

    def run(
        self, inputs: Sequence[Tensor], mask: Tensor | None, state: State, training: bool
    ) -> tuple[Tensor, State]:
        x = [joined(inputs)]
        forward, state = self.halves[0].run(x, mask, state, training)
        backward, _ = self.halves[1].run(x, mask, (), training)
        return joined([forward, backward]), state


def _cell(plan: Plan) -> nn.Cell:
    arguments = plan.params, plan.path, plan.input_size, plan.size
    options: dict[str, Any] = {
        "activation": plan.options["candidate_activation"],
        "initializer": plan.weight_initializer(),
        "device": plan.device,
    }
    if plan.kind not in LSTMS:
        return nn.GRUCell(*arguments, bias_initializer=plan.bias_initializer(), **options)
    bias = plan.bias_initializer(np.repeat([-1.0, 1.0, -1.0, 0.0], plan.size))
    activation = plan.options["activation"]
    return nn.LSTMCell(*arguments, bias_initializer=bias, output_activation=activation, **options)
