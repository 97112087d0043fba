"""A restricted Boltzmann machine, trained on a persistent Gibbs chain."""

import numpy as np
import theano
import theano.tensor as T
from theano.tensor.shared_randomstreams import RandomStreams

from report import report

floatX = theano.config.floatX
rng = np.random.RandomState(3)
streams = RandomStreams(rng.randint(2**30))
W = theano.shared(rng.normal(0, 0.5, (7, 4)).astype(floatX), name="W")
visible_bias = theano.shared(np.zeros(7, floatX))
hidden_bias = theano.shared(np.zeros(4, floatX))
chain = theano.shared(np.zeros((5, 4), floatX))


def sample(activation):
    mean = T.nnet.sigmoid(activation)
    return streams.binomial(size=mean.shape, n=1, p=mean, dtype=floatX)


def gibbs(hidden):
    visible = sample(T.dot(hidden, W.T) + visible_bias)
    return visible, sample(T.dot(visible, W) + hidden_bias)


def free_energy(v):
    return -T.dot(v, visible_bias) - T.sum(T.log(1 + T.exp(T.dot(v, W) + hidden_bias)), axis=1)


x = T.matrix("x")
(visibles, hiddens), updates = theano.scan(gibbs, outputs_info=[None, chain], n_steps=3)
end = visibles[-1]
cost = T.mean(free_energy(x)) - T.mean(free_energy(end))
params = [W, visible_bias, hidden_bias]
for w, g in zip(params, T.grad(cost, params, consider_constant=[end])):
    updates[w] = w - g * T.cast(0.1, dtype=floatX)
updates[chain] = hiddens[-1]
train = theano.function([x], cost, updates=updates, name="train")

data = rng.binomial(1, 0.4, (5, 7)).astype(floatX)
report("training", [train(data) for _ in range(6)])
report("chain", chain.get_value())
report("W", W.get_value())
