"""The models of `sequence_models`, from seqlm's layers."""

from collections.abc import Callable, Mapping

import seqlm  # isort: skip
import aesara.tensor as at
import numpy as np

from seqlm import nn
from seqlm.engine.variables import Tensor
from tools.benchmark.racing import Work
from tools.benchmark.sequence_models import CLIP, RATE, TAGS, UNITS, WIDTH, WORDS


def _encoded(params: seqlm.Parameters, kind: type, words: Tensor, mask: Tensor) -> Tensor:
    pair = (kind(params, p, WIDTH, UNITS, recurrent_bias=True) for p in ("forward", "backward"))
    vectors = nn.Embedding(params, "words", WORDS, WIDTH)(words)
    return nn.unroll(nn.BidirectionalCell(*pair), vectors, mask=mask)[0]


def tagger(params: seqlm.Parameters, words: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
    scores = nn.Dense(params, "scores", 2 * UNITS, TAGS)(_encoded(params, nn.LSTMCell, words, mask))
    return -nn.CRF(params, "crf", TAGS).logprobs(scores, tags, mask).mean()


def translator(params: seqlm.Parameters, words: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    encoded = _encoded(params, nn.GRUCell, words, mask)
    bridge = nn.Dense(params, "bridge", 2 * UNITS, UNITS, activation="tanh")
    vectors = nn.Embedding(params, "targets", WORDS, WIDTH)(targets[:-1])
    outputs, _ = nn.unroll(
        nn.ConditionalGRUCell(params, "decoder", WIDTH, UNITS, 2 * UNITS),
        vectors,
        mask=mask[1:],
        initial_state=(bridge(nn.pool(encoded, "mean", mask)),),
        source=nn.Source(encoded, mask),
    )
    readout = nn.Dense(params, "readout", 3 * UNITS + WIDTH, WIDTH, activation="tanh")
    hidden = readout(at.concatenate([outputs, vectors], axis=2))
    return nn.Softmax(params, "output", WIDTH, WORDS).loss(hidden, targets[1:], weights=mask[1:])


def training_step(
    model: Callable[..., Tensor], weights: Mapping[str, np.ndarray], *batch: np.ndarray
) -> Work:
    params, inputs = seqlm.Parameters(), [at.lmatrix(), at.lmatrix(), at.matrix(dtype="bool")]
    cost = model(params, *inputs)
    params.load(weights)
    updates = seqlm.optim.SGD(RATE, global_clipnorm=CLIP).updates(cost, params)
    train = seqlm.function(inputs, cost, updates=updates)
    return lambda: float(train(*batch))
