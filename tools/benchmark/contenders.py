"""One training step (forward, backward, global clip, update) in seqlm and in PyTorch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tools.benchmark.racing import Work

DROPOUT, RATE, CLIP = 0.3, 0.01, 0.25


class Shape(NamedTuple):
    embedding: int
    layers: int
    units: int
    vocabulary: int
    time: int
    batch: int

    @property
    def input_sizes(self) -> list[int]:
        return [self.embedding] + [self.units] * (self.layers - 1)

    def words(self) -> np.ndarray:
        return np.random.default_rng(0).integers(self.vocabulary, size=(self.time + 1, self.batch))


SHAPES = {
    "lstm256": Shape(100, 1, 256, 10_000, 25, 32),
    "small": Shape(200, 2, 200, 10_000, 20, 20),
    "medium": Shape(650, 2, 650, 10_000, 35, 20),
    "char": Shape(64, 1, 256, 100, 100, 32),
    "odd": Shape(123, 2, 301, 5003, 27, 19),
}


def seqlm_step(
    shape: Shape,
    cell_type: str = "LSTM",
    rule: str = "SGD",
    *,
    dropout: float = DROPOUT,
    per_gate: bool = False,
    shared_masks: bool = False,
    zoneout: float = 0.0,
    bfloat16: bool = False,
    **cell_options: str | bool,
) -> Work:
    """With variational dropout on inputs, states and outputs. An MPI rank takes its share."""
    import seqlm  # isort: skip
    import aesara.tensor as at

    from seqlm.kernels.bfloat16 import products

    nn, params = seqlm.nn, seqlm.Parameters(seed=1)
    embed = nn.Embedding(params, "embedding", shape.vocabulary, shape.embedding)
    layers = [
        getattr(nn, f"{cell_type}Cell")(params, f"layer_{index}", size, shape.units, **cell_options)
        for index, size in enumerate(shape.input_sizes)
    ]
    if zoneout:
        layers = [nn.ZoneoutCell(layer, zoneout_states=zoneout) for layer in layers]
    cell = nn.VariationalDropoutCell(
        nn.StackedCell(layers),
        drop_inputs=dropout,
        drop_states=dropout,
        drop_outputs=dropout,
        per_gate=per_gate,
        shared_masks=shared_masks,
    )
    head = nn.Softmax(params, "output", shape.units, shape.vocabulary)
    words = at.lmatrix()
    cost = head.loss(nn.unroll(cell, embed(words[:-1]), training=True)[0], words[1:])
    optimizer = getattr(seqlm.optim, rule)(RATE, global_clipnorm=CLIP, data_parallel=True)
    updates = optimizer.updates(cost, params, tokens=words[1:].size)
    train = seqlm.function([words], optimizer.batch_cost, updates=updates)
    batch = np.ascontiguousarray(shape.words()[:, seqlm.ranks.share()])
    return products(bfloat16)(lambda: train(batch))


def torch_step(shape: Shape, cell_type: str = "LSTM", bfloat16: bool = False) -> Work:
    """The built-in layer, which has no recurrent dropout, and here no dropout at all."""
    import torch

    layers = getattr(torch.nn, cell_type)(shape.embedding, shape.units, shape.layers)
    return _torch_training(shape, layers, lambda x: layers(x)[0], bfloat16)


def torch_variational_step(shape: Shape) -> Work:
    """The loop that variational dropout needs, with the input products taken out of it."""
    import torch

    from_input = [torch.nn.Linear(size, 4 * shape.units) for size in shape.input_sizes]
    from_state = [torch.nn.Linear(shape.units, 4 * shape.units, bias=False) for _ in from_input]

    def mask(width: int) -> Any:
        return torch.empty(shape.batch, width).bernoulli_(1 - DROPOUT) / (1 - DROPOUT)

    def recur(x: Any) -> Any:
        for project, feed_back in zip(from_input, from_state, strict=True):
            hidden = memory = torch.zeros(shape.batch, shape.units)
            kept, outputs = mask(shape.units), []
            for projected in project(x * mask(x.shape[2])).unbind():
                i, f, o, g = (projected + feed_back(hidden * kept)).chunk(4, 1)
                memory = f.sigmoid() * memory + i.sigmoid() * g.tanh()
                hidden = o.sigmoid() * memory.tanh()
                outputs.append(hidden)
            x = torch.stack(outputs)
        return x * mask(shape.units)

    return _torch_training(shape, torch.nn.ModuleList(from_input + from_state), recur)


def _torch_training(
    shape: Shape, layers: Any, recur: Callable[[Any], Any], bfloat16: bool = False
) -> Work:
    """With the fused update and clip, which are PyTorch's fastest."""
    import torch

    embed = torch.nn.Embedding(shape.vocabulary, shape.embedding)
    head = torch.nn.Linear(shape.units, shape.vocabulary)
    parameters = list(torch.nn.ModuleList([embed, layers, head]).parameters())
    optimizer = torch.optim.SGD(parameters, RATE, fused=True)
    words = torch.from_numpy(shape.words())

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            logits = head(recur(embed(words[:-1])))
            cost = torch.nn.functional.cross_entropy(logits.flatten(0, 1), words[1:].flatten())
        cost.backward()
        torch.nn.utils.clip_grad_norm_(parameters, CLIP, foreach=True)
        optimizer.step()

    return step
