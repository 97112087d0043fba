"""The cells of `own_cells` in PyTorch, with the work on the inputs taken out of the loop."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tools.benchmark.own_cells import BATCH, CLIP, EPSILON, RATE, UNITS
from tools.benchmark.racing import Work


class _LSTM:
    def __init__(self, weights: Mapping[str, Tensor], source: Tensor) -> None:
        self.weights, self.source = weights, source

    def ahead(self, x: Tensor) -> list[Tensor]:
        """What each step needs of its input, for all steps at once."""
        return [x @ self.weights["input"] + self.weights["bias"]]

    def total(self, hidden: Tensor, *given: Tensor) -> Tensor:
        """What the four gates receive."""
        return torch.addmm(given[0], hidden, self.weights["recurrent"])

    def shown(self, memory: Tensor) -> Tensor:
        return memory

    def unroll(self, x: Tensor) -> Tensor:
        hidden = memory = torch.zeros(BATCH, UNITS)
        outputs = []
        for given in zip(*(part.unbind() for part in self.ahead(x)), strict=True):
            write, keep, show, new = self.total(hidden, *given).chunk(4, 1)
            memory = keep.sigmoid() * memory + write.sigmoid() * new.tanh()
            hidden = show.sigmoid() * self.shown(memory).tanh()
            outputs.append(hidden)
        return torch.stack(outputs)


class LayerNormLSTM(_LSTM):
    def normalized(self, x: Tensor, name: str, bias: Tensor | None = None) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], self.weights[f"{name}_gain"], bias, EPSILON)

    def ahead(self, x: Tensor) -> list[Tensor]:
        return [self.normalized(x @ self.weights["input"], "input", self.weights["bias"])]

    def total(self, hidden: Tensor, *given: Tensor) -> Tensor:
        return given[0] + self.normalized(hidden @ self.weights["recurrent"], "recurrent")

    def shown(self, memory: Tensor) -> Tensor:
        return self.normalized(memory, "memory")


class MultiplicativeLSTM(_LSTM):
    def ahead(self, x: Tensor) -> list[Tensor]:
        return [*super().ahead(x), x @ self.weights["input_factor"]]

    def total(self, hidden: Tensor, *given: Tensor) -> Tensor:
        return super().total(given[1] * (hidden @ self.weights["state_factor"]), *given)


class AttentionDecoder(_LSTM):
    def __init__(self, weights: Mapping[str, Tensor], source: Tensor) -> None:
        super().__init__(weights, source)
        self.keys = source @ weights["key"]

    def total(self, hidden: Tensor, *given: Tensor) -> Tensor:
        scores = (self.keys + hidden @ self.weights["query"]).tanh() @ self.weights["score"]
        context = (scores.softmax(0)[:, :, None] * self.source).sum(0)
        return torch.addmm(super().total(hidden, *given), context, self.weights["context"])


def training_step(
    cell: type[_LSTM], arrays: Mapping[str, np.ndarray], batch: np.ndarray, encoded: np.ndarray
) -> Work:
    weights = {name: torch.tensor(array, requires_grad=True) for name, array in arrays.items()}
    optimizer = torch.optim.SGD(weights.values(), RATE, fused=True)
    words, source = torch.from_numpy(batch), torch.from_numpy(encoded)

    def step() -> float:
        optimizer.zero_grad()
        outputs = cell(weights, source).unroll(
            functional.embedding(words[:-1], weights["embedding"])
        )
        logits = torch.addmm(weights["output_bias"], outputs.flatten(0, 1), weights["output"])
        cost = functional.cross_entropy(logits, words[1:].flatten())
        cost.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), CLIP, foreach=True)
        optimizer.step()
        return cost.item()

    return step
