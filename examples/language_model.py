"""A character language model with variational dropout, trained on Python's own manual.

Stop it in any way and run it again: it goes on from its last checkpoint, and ends with the same
weights as an unbroken run. It then writes some text, and exports itself.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import seqlm  # isort: skip
import aesara.tensor as at
import numpy as np

from seqlm import nn, optim

UNITS, LENGTH, BATCH = 128, 40, 32

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="for the checkpoint and the export")
parser.add_argument("--steps", type=int, default=1000, help="updates in all (default: 1000)")
parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
options = parser.parse_args()
options.folder.mkdir(parents=True, exist_ok=True)

manual = " ".join(" ".join(sorted(set(topics.values()))).split())
characters, ids = np.unique(list(manual), return_inverse=True)
training_ids, held_out = np.split(ids, [len(ids) * 19 // 20])


def batch_of(text: np.ndarray, seed: int) -> np.ndarray:
    """Random stretches of the text, one in each column. A step's number decides its batch."""
    starts = np.random.default_rng(seed).integers(len(text) - LENGTH, size=BATCH)
    return text[starts + np.arange(LENGTH + 1)[:, None]]


params = seqlm.Parameters(seed=1)
embed = nn.Embedding(params, "embedding", len(characters), UNITS)
stack = nn.StackedCell([nn.LSTMCell(params, f"lstm_{i}", UNITS, UNITS) for i in (1, 2)])
cell = nn.VariationalDropoutCell(stack, drop_inputs=0.1, drop_states=0.1, drop_outputs=0.1)
head = nn.Softmax(params, "output", UNITS, len(characters), tied_to=embed)

# Dropout is on only in the graph that trains.
text = at.lmatrix("text")  # time, batch
cost = head.loss(nn.unroll(cell, embed(text[:-1]), training=True)[0], text[1:])
optimizer = optim.Adam(optim.schedules.ExponentialDecay(0.01, 1000, 0.2), global_clipnorm=1)
train = seqlm.function([text], cost, updates=optimizer.updates(cost, params))

outputs, _ = nn.unroll(cell, embed(text))
score = seqlm.function([text], head.logprobs(outputs[:-1], text[1:]))
draw_next = seqlm.function([text], params.random.categorical("next", head.logits(outputs[-1])))

checkpoint = options.folder / "checkpoint.h5"
if checkpoint.exists():
    params.set_state(checkpoint)
    optimizer.set_state(checkpoint)
for step in range(optimizer.iterations.get_value() + 1, options.steps + 1):
    loss = train(batch_of(training_ids, step))
    if step % options.save_every == 0 or step == options.steps:
        with seqlm.open_state(checkpoint, "w") as file:  # replaces the old one only when whole
            params.get_state(file)
            optimizer.get_state(file)
        print(f"step {step}: loss {loss:.3f}", flush=True)

sample = batch_of(held_out, 0)
print(f"held-out perplexity: {np.exp(-score(sample).mean()):.2f} per character")
written = characters.searchsorted(list("The "))[:, None]
for _ in range(100):
    written = np.vstack([written, draw_next(written)])
print(ascii("".join(characters[written[:, 0]])))
print(seqlm.export(score, options.folder / "model.onnx", example=[sample]))
