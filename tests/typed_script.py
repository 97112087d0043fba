"""A user's script, for mypy. Each `ignore` marks a mistake that the annotations must reveal."""

from typing_extensions import assert_type

import seqlm
from seqlm import nn, optim

model = seqlm.train("model.h5", training_set="train.txt", batch_size=32)
assert_type(model.score("the cat"), float)
assert_type(seqlm.load("model.h5", stream=True, cache=100).score(["the cat"]), list[float])
assert_type(model.advance(model.start(), "the"), tuple[seqlm.scoring.State, float])

params = seqlm.Parameters(seed=1)
cell = nn.LSTMCell(params, "lstm", 3, 5, peepholes=True)
optimizer = optim.Adam(optim.schedules.CosineDecay(0.01, 100), global_clipnorm=1)

seqlm.lode("model.h5")  # type: ignore[attr-defined]
seqlm.load("model.h5", precision="int4")  # type: ignore[arg-type]
seqlm.train("model.h5", training_set="train.txt", batchsize=32)  # type: ignore[call-arg]
nn.LSTMCell(params, "lstm", 3, 5, peephole=True)  # type: ignore[call-arg]
optim.Adam(global_clipnorm="1")  # type: ignore[arg-type]
