"""The cells of `own_cells`, as a user of seqlm would write them."""

from collections.abc import Mapping

import seqlm  # isort: skip
import aesara.tensor as at
import numpy as np

from seqlm import nn
from seqlm.engine.ops.stepping import Masks
from seqlm.engine.variables import Tensor
from seqlm.nn.states import State
from tools.benchmark.own_cells import CLIP, EPSILON, RATE, UNITS
from tools.benchmark.racing import Work


class _LSTM(nn.Cell):
    def __init__(self, params: seqlm.Parameters, source: Tensor) -> None:
        super().__init__(params, "cell", UNITS, state_sizes=(UNITS, UNITS))
        self.source = source

    def total(self, x: Tensor, hidden: Tensor) -> Tensor:
        """What the four gates receive."""
        return x @ self.params["input"] + hidden @ self.params["recurrent"] + self.params["bias"]

    def shown(self, memory: Tensor) -> Tensor:
        return memory

    def step(self, x: Tensor, state: State, masks: Masks) -> tuple[Tensor, State]:
        total = self.total(x, state[0])
        write, keep, show, new = (total[:, k * UNITS : (k + 1) * UNITS] for k in range(4))
        memory = at.sigmoid(keep) * state[1] + at.sigmoid(write) * at.tanh(new)
        hidden = at.sigmoid(show) * at.tanh(self.shown(memory))
        return hidden, (hidden, memory)


class LayerNormLSTM(_LSTM):
    def normalized(self, x: Tensor, name: str) -> Tensor:
        centred = x - x.mean(1, keepdims=True)
        spread = at.sqrt(at.square(centred).mean(1, keepdims=True) + np.float32(EPSILON))
        return centred / spread * self.params[f"{name}_gain"]

    def total(self, x: Tensor, hidden: Tensor) -> Tensor:
        direct = self.normalized(x @ self.params["input"], "input") + self.params["bias"]
        return direct + self.normalized(hidden @ self.params["recurrent"], "recurrent")

    def shown(self, memory: Tensor) -> Tensor:
        return self.normalized(memory, "memory")


class MultiplicativeLSTM(_LSTM):
    def total(self, x: Tensor, hidden: Tensor) -> Tensor:
        factors = (x @ self.params["input_factor"]) * (hidden @ self.params["state_factor"])
        return super().total(x, factors)


class AttentionDecoder(_LSTM):
    def __init__(self, params: seqlm.Parameters, source: Tensor) -> None:
        super().__init__(params, source)
        self.keys = at.dot(source, params["key"])

    def total(self, x: Tensor, hidden: Tensor) -> Tensor:
        scores = at.dot(at.tanh(self.keys + hidden @ self.params["query"]), self.params["score"])
        context = (at.special.softmax(scores, axis=0)[:, :, None] * self.source).sum(0)
        return super().total(x, hidden) + context @ self.params["context"]


def training_step(
    cell: type[_LSTM], weights: Mapping[str, np.ndarray], batch: np.ndarray, encoded: np.ndarray
) -> Work:
    params, words, source = seqlm.Parameters(), at.lmatrix(), at.ftensor3()
    for name, value in weights.items():
        params.add(name, value)
    outputs, _ = nn.unroll(cell(params, source), params["embedding"][words[:-1]])
    logits = outputs.reshape((-1, UNITS)) @ params["output"] + params["output_bias"]
    targets = words[1:].flatten()
    cost = -at.special.log_softmax(logits, axis=1)[at.arange(targets.size), targets].mean()
    updates = seqlm.optim.SGD(RATE, global_clipnorm=CLIP).updates(cost, params)
    train = seqlm.function([words, source], cost, updates=updates, on_unused_input="ignore")
    return lambda: float(train(batch, encoded))
