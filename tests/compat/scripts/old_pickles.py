"""Under the real Theano, this wrote ../data/classifier.pkl.gz. With "load", it reads that file."""

import gzip
import os
import pickle
import sys

import numpy as np
import theano
import theano.tensor as T
from theano.tensor.shared_randomstreams import RandomStreams

from report import report

PATH = os.path.join(os.path.dirname(os.path.abspath(__file__)), "..", "data", "classifier.pkl.gz")


class Classifier:
    def __init__(self):
        rng = np.random.RandomState(0)
        self.W = theano.shared(rng.randn(3, 2).astype("float32"), "W")
        self.b = theano.shared(np.zeros(2, "float32"), "b")
        self.steps = theano.shared(0)
        self.streams = RandomStreams(1)
        self.x, y = T.fmatrix("x"), T.ivector("y")
        probs = T.nnet.softmax(T.dot(self.x, self.W) + self.b)
        self.prediction = T.argmax(probs, axis=1)
        self.running_sums = theano.scan(T.add, self.x, self.x[0])[0]
        weights = self.streams.uniform(y.shape, dtype="float32")
        cost = -T.mean(weights * T.log(probs)[T.arange(y.shape[0]), y])
        updates = [(w, w - T.grad(cost, w)) for w in (self.W, self.b)]
        updates.append((self.steps, self.steps + 1))
        self.train = theano.function([self.x, y], cost, updates=updates)


if sys.argv[1:] == ["load"]:
    with gzip.open(PATH, "rb") as file:
        model = pickle.load(file)
else:
    theano.config.traceback.limit = 0  # keeps the paths of this file out of the pickle
    model = Classifier()
    with gzip.open(PATH, "wb") as file:
        pickle.dump(model, file, protocol=2)

x = np.arange(12, dtype="float32").reshape(4, 3) % 5 / 4
report("costs", [model.train(x, [0, 1, 1, 0]) for _ in range(3)])
report("W", model.W.get_value(), steps=int(model.steps.get_value()))
report("prediction", theano.function([model.x], model.prediction)(x))
