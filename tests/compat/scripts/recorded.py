"""`data/recorded.record` is its record under Theano 1.0.5 and Python 2.7, without an argument."""

import random
import sys

import numpy as np
import theano
import theano.tensor as T
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.shared_randomstreams import RandomStreams

slip = sys.argv[1:]
rng = np.random.RandomState()
table = theano.shared(rng.randn(4, 3), "table")
scale = theano.shared(np.random.rand() + random.random() + random.Random().random())
words = T.lvector("words")
noise = RandomStreams().normal((3,)) + MRG_RandomStreams(5).uniform((3,), nstreams=2)
cost = ((table[words] * scale + noise) ** 2).sum()
rate = 0.11 if slip == ["rate"] else 0.1
step = theano.function([words], cost, updates=[(table, table - rate * T.grad(cost, table))])
step([0, 1])
step(words=[2, 2])
step([1 if slip == ["word"] else 3, 0])
cost.eval({words: [1]})
