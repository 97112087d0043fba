"""A language model: an LSTM in scan, dropout, a clipped gradient and RMSProp."""

from collections import OrderedDict

import numpy as np
import theano
import theano.tensor as T
from theano.ifelse import ifelse
from theano.sandbox.rng_mrg import MRG_RandomStreams

from report import report

floatX = theano.config.floatX
rng = np.random.RandomState(1)
trng = MRG_RandomStreams(1234)
WORDS, SIZE = 11, 6

shapes = [("E", (WORDS, SIZE)), ("W", (SIZE, 4 * SIZE)), ("U", (SIZE, 4 * SIZE))]
shapes += [("b", (4 * SIZE,)), ("V", (SIZE, WORDS))]
p = OrderedDict((k, theano.shared(rng.normal(0, 0.5, s).astype(floatX), k)) for k, s in shapes)
training = theano.shared(np.int8(1))


def step(m, x, h, c):
    z = x + T.dot(h, p["U"])
    i, f, o = (T.nnet.sigmoid(z[:, n * SIZE : (n + 1) * SIZE]) for n in range(3))
    new_c = f * c + i * T.tanh(z[:, 3 * SIZE :])
    m = m.dimshuffle(0, "x")
    return m * o * T.tanh(new_c) + (1 - m) * h, m * new_c + (1 - m) * c


words, mask, rate = T.imatrix("words"), T.matrix("mask"), T.scalar("rate")
steps, batch = mask.shape
embedded = p["E"][words[:-1].flatten()].reshape([steps, batch, SIZE])
zeros = T.alloc(np.asarray(0, floatX), batch, SIZE)
(h, _), _ = theano.scan(step, [mask, T.dot(embedded, p["W"]) + p["b"]], [zeros, zeros])
h = ifelse(training, h * trng.binomial(h.shape, p=0.8, dtype=floatX), h * 0.8)
probs = T.nnet.softmax(T.dot(h, p["V"]).reshape((steps * batch, WORDS)))
losses = T.nnet.categorical_crossentropy(probs, words[1:].flatten())
cost = (losses * mask.flatten()).sum() / mask.sum()

grads = T.grad(cost, wrt=list(p.values()))
norm = T.sqrt(sum((g**2).sum() for g in grads))
updates = OrderedDict()
for w, g in zip(p.values(), grads):
    g = T.switch(norm > 0.2, g * 0.2 / norm, g)
    mean = theano.shared(w.get_value() * 0)
    updates[mean] = 0.9 * mean + 0.1 * T.sqr(g)
    updates[w] = w - rate * g * T.inv(T.sqrt(updates[mean] + 1e-4))
train = theano.function(
    [words, mask, theano.Param(rate, default=0.05)], [cost, norm], updates=updates
)

data = rng.randint(WORDS, size=(6, 3)).astype("int32")
lengths = (np.arange(5)[:, None] < [5, 3, 4]).astype(floatX)
report("training", [train(data, lengths) for _ in range(5)])
training.set_value(0)
report("evaluation", cost.eval({words: data, mask: lengths}))
report("U", p["U"].get_value()[0])
