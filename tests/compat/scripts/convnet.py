"""A small LeNet with momentum, on data in shared variables."""

import numpy as np
import theano
import theano.tensor as T
from theano.tensor.nnet import conv2d
from theano.tensor.signal import pool

from report import report

floatX = theano.config.floatX
rng = np.random.RandomState(2)


def weights(*shape):
    return theano.shared(np.asarray(rng.uniform(-0.4, 0.4, shape), dtype=floatX), borrow=True)


images = weights(8, 100)
labels = T.cast(theano.shared(rng.randint(3, size=8).astype(floatX)), "int32")
params = W1, b1, W2, W3, b3 = [
    weights(*s) for s in [(2, 1, 3, 3), (2,), (3, 2, 3, 3), (12, 3), (3,)]
]

index, x, y = T.lscalar(), T.matrix("x"), T.ivector("y")
h = conv2d(x.reshape((4, 1, 10, 10)), W1, filter_shape=(2, 1, 3, 3), image_shape=(4, 1, 10, 10))
h = T.tanh(pool.pool_2d(h, ds=(2, 2), ignore_border=True) + b1.dimshuffle("x", 0, "x", "x"))
h = T.nnet.relu(conv2d(h, W2, border_mode="half", subsample=(2, 2)))
probs = T.nnet.softmax(T.dot(T.flatten(h, outdim=2), W3) + b3)
cost = -T.mean(T.log(probs)[T.arange(y.shape[0]), y]) + 0.001 * (W3**2).sum()
errors = T.mean(T.neq(T.argmax(probs, axis=1), y))

updates = []
for w in params:
    velocity = theano.shared(w.get_value() * 0.0, broadcastable=w.broadcastable)
    updates += [(velocity, 0.9 * velocity - 0.1 * T.grad(cost, w)), (w, w + velocity)]
batch = slice(index * 4, (index + 1) * 4)
train = theano.function(
    [index], [cost, errors], updates=updates, givens={x: images[batch], y: labels[batch]}
)
report("training", [train(n % 2) for n in range(6)])
report("W1", W1.get_value())
