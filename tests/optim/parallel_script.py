"""Trains small models under any number of ranks, and saves what each rank ends with."""

import sys
from pathlib import Path

import seqlm  # isort: skip
import aesara.tensor as at
import numpy as np

from seqlm import nn, optim
from seqlm.engine import ops, ranks

WORDS, WIDTH = 4200, 16  # large enough for the tables to travel as rows, and in messages apart
OPTIMIZERS = {
    "sgd": lambda: optim.SGD(1.0, global_clipnorm=0.2, data_parallel=True),
    "momentum": lambda: optim.SGD(0.3, 0.9, clipvalue=0.05, data_parallel=True),
}


def train(optimizer, sampled, device, updates):
    params = seqlm.Parameters(seed=1 + ranks.rank(), default_device=device)  # rank 0's wins
    embed = nn.Embedding(params, "embedding", WORDS, WIDTH, drop_words=0.1)
    lstm = nn.LSTMCell(params, "lstm", WIDTH, WIDTH)
    cell = nn.VariationalDropoutCell(lstm, drop_inputs=0.2, drop_states=0.3, drop_outputs=0.2)
    head = nn.Softmax(params, "out", WIDTH, WORDS)
    words, mask = at.lmatrix(), at.fmatrix()
    outputs, _ = nn.unroll(cell, embed(words[:-1], training=True), mask=mask, training=True)
    if sampled:  # it is NaN for an empty share
        logits = (outputs * ops.lookup(head.weights.T, words[1:])).sum(-1)
        cost = (at.softplus(-logits) * mask).sum() / mask.sum()
    else:
        cost = head.loss(outputs, words[1:], weights=mask)
    changes = optimizer.updates(cost, params.get_variables(), tokens=mask.sum())
    step = seqlm.function([words, mask], optimizer.batch_cost, updates=changes)
    random, costs = np.random.default_rng(0), []
    for _ in range(updates):
        time, batch = random.integers(2, 7), random.integers(1, 6)
        real = np.arange(time)[:, None] < random.integers(1, time + 1, batch)
        ids = random.integers(20, size=(time + 1, batch)) * 200
        costs.append(step(ids[:, ranks.share()], real[:, ranks.share()].astype("float32")))
    return {"costs": costs, **{path: v.get_value() for path, v in params.items()}}


def main(folder, device, updates):
    results = {}
    for name, make in OPTIMIZERS.items():
        for sampled in (False, True) if device == "cpu" else (name == "sgd",):
            found = train(make(), sampled, device, int(updates))
            results |= {f"{name} {sampled} {key}": value for key, value in found.items()}
    np.savez(Path(folder) / f"{ranks.rank()}-of-{ranks.size()}.npz", **results)


if __name__ == "__main__":
    main(*sys.argv[1:])
