"""A BiLSTM-CRF tagger, which finds the names in sentences that it makes up.

Stop it in any way and run it again: it goes on from its last checkpoint, and ends with the same
weights as an unbroken run. It then tags a sentence, and exports itself.
"""

import argparse
from pathlib import Path

import seqlm  # isort: skip
import aesara.tensor as at
import numpy as np

from seqlm import nn, optim

UNITS, BATCH = 32, 32
TAGS = ["O", "B-PERSON", "I-PERSON", "B-PLACE", "I-PLACE"]
NAMES = "austin florence georgia jordan lincoln paris victoria".split()
CUES = {"PERSON": ["ask", "meet", "thank"], "PLACE": ["in", "near", "from"]}
FILLERS = "and i often then today we will".split()
WORDS = [*NAMES, *CUES["PERSON"], *CUES["PLACE"], *FILLERS]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="for the checkpoint and the export")
parser.add_argument("--steps", type=int, default=200, help="updates in all (default: 200)")
parser.add_argument("--save-every", type=int, default=50, metavar="STEPS")
options = parser.parse_args()
options.folder.mkdir(parents=True, exist_ok=True)


def sentence(random: np.random.Generator) -> list[tuple[str, str]]:
    """Words and their tags. Only the word before a name tells a person from a place."""
    tagged = []
    for kind in random.choice(list(CUES), random.integers(1, 4)):
        plain = [*random.choice(FILLERS, random.integers(3)), random.choice(CUES[kind])]
        first, *more = random.choice(NAMES, random.integers(1, 4))
        tagged += [(word, "O") for word in plain]
        tagged += [(first, f"B-{kind}"), *((word, f"I-{kind}") for word in more)]
    return tagged


def batch_of(seed: int) -> np.ndarray:
    """Word ids, tag ids and a mask, each (time, batch). A step's number decides its batch."""
    random = np.random.default_rng(seed)
    sentences = [sentence(random) for _ in range(BATCH)]
    batch = np.zeros((max(map(len, sentences)), BATCH, 3), "int64")
    for row, tagged in enumerate(sentences):
        batch[: len(tagged), row] = [(WORDS.index(w), TAGS.index(t), 1) for w, t in tagged]
    return batch.transpose(2, 0, 1)


params = seqlm.Parameters(seed=1)
embed = nn.Embedding(params, "embedding", len(WORDS), UNITS)
lstms = [nn.LSTMCell(params, name, UNITS, UNITS) for name in ("forward", "backward")]
encoder = nn.BidirectionalCell(*(nn.VariationalDropoutCell(c, drop_inputs=0.2) for c in lstms))
project = nn.Dense(params, "scores", 2 * UNITS, len(TAGS))
crf = nn.CRF(params, "crf", len(TAGS))

words, tags, mask = at.lmatrix("words"), at.lmatrix("tags"), at.lmatrix("mask")


def scores(training: bool) -> at.TensorVariable:
    return project(nn.unroll(encoder, embed(words), mask=mask, training=training)[0])


cost = -crf.logprobs(scores(training=True), tags, mask).mean()
optimizer = optim.Adam(0.01, global_clipnorm=5)
train = seqlm.function([words, tags, mask], cost, updates=optimizer.updates(cost, params))
tag = seqlm.function([words, mask], crf.decode(scores(training=False), mask))

checkpoint = options.folder / "checkpoint.h5"
if checkpoint.exists():
    params.set_state(checkpoint)
    optimizer.set_state(checkpoint)
for step in range(optimizer.iterations.get_value() + 1, options.steps + 1):
    loss = train(*batch_of(step))
    if step % options.save_every == 0 or step == options.steps:
        with seqlm.open_state(checkpoint, "w") as file:  # replaces the old one only when whole
            params.get_state(file)
            optimizer.get_state(file)
        print(f"step {step}: loss {loss:.3f}", flush=True)

test_words, test_tags, real = batch_of(0)
found = tag(test_words, real)
print(f"accuracy: {np.average(found == test_tags, weights=real):.3f}")
print(*(f"{WORDS[test_words[t, 0]]}/{TAGS[found[t, 0]]}" for t in range(real[:, 0].sum())))
print(seqlm.export(tag, options.folder / "model.onnx", example=[test_words, real]))
