"""Train a model, pickle it whole, and go on with the copy."""

import io
import pickle

import numpy as np
import theano
import theano.tensor as T
from theano.misc import pkl_utils
from theano.tensor.shared_randomstreams import RandomStreams

from report import report

floatX = theano.config.floatX
rng = np.random.RandomState(4)


class Regression:
    def __init__(self):
        self.W = theano.shared(rng.randn(3, 2).astype(floatX), name="W")
        self.b = theano.shared(np.zeros((1, 2), floatX), name="b", broadcastable=(True, False))
        self.streams = RandomStreams(5)
        self.x, y = T.matrix("x"), T.matrix("y")
        self.output = T.nnet.sigmoid(T.dot(self.x, self.W) + self.b)
        noisy = y * self.streams.uniform(y.shape, low=0.9)
        cost = T.nnet.binary_crossentropy(self.output, noisy).mean()
        updates = [(w, w - 0.5 * T.grad(cost, w)) for w in (self.W, self.b)]
        self.train = theano.function([self.x, y], cost, updates=updates, allow_input_downcast=True)


x, y = rng.randn(6, 3), rng.randint(2, size=(6, 2))
model = Regression()
report("before", [model.train(x, y) for _ in range(3)])
copy = pickle.loads(pickle.dumps(model, protocol=pickle.HIGHEST_PROTOCOL))
report("the copy goes on", [copy.train(x, y) for _ in range(3)])
report("the original goes on", [model.train(x, y) for _ in range(2)])
report("prediction", theano.function([copy.x], copy.output)(x.astype(floatX)))

archive = io.BytesIO()
pkl_utils.dump([copy.W, copy.b], archive)
W, b = pkl_utils.load(archive)
report("archive", (W + b).eval(), pattern=b.broadcastable)
