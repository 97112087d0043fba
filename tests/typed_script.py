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
assert_type(optim.serialize(optimizer)["class_name"], str)
estimator = seqlm.estimator.single_value_rnn_classifier(2, num_units=4)

estimator.predict([[0, 1]])["prediction"]  # type: ignore[typeddict-item]
nn.Dense(params, "dense", 3, 5, initializer=lambda: 0)  # type: ignore[arg-type]
seqlm.lode("model.h5")  # type: ignore[attr-defined]
seqlm.load("model.h5", precision="int4")  # type: ignore[arg-type]
seqlm.train("model.h5", training_set="train.txt", batchsize=32)  # type: ignore[call-arg]
nn.LSTMCell(params, "lstm", 3, 5, peephole=True)  # type: ignore[call-arg]
optim.Adam(use_ema="yes")  # type: ignore[arg-type]
