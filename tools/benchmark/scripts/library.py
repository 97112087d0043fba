"""What the scripts take from Theano, or from PyTensor if `LIBRARY` names it."""

import os
from importlib import import_module
from typing import Any

import numpy as np

Tensor = Any
Step = Any  # a function without arguments that does some work, and gives its results

if os.environ.get("LIBRARY") == "pytensor":
    theano, T = import_module("pytensor"), import_module("pytensor.tensor")
    ifelse = import_module("pytensor.ifelse").ifelse
    until = import_module("pytensor.scan.utils").until
    sigmoid, batched_dot = T.sigmoid, T.matmul

    def softmax(x: Tensor) -> Tensor:
        return T.special.softmax(x, axis=-1)

else:
    theano, T = import_module("theano"), import_module("theano.tensor")
    ifelse = import_module("theano.ifelse").ifelse
    until = import_module("theano.scan_module").until
    sigmoid, batched_dot, softmax = T.nnet.sigmoid, T.batched_dot, T.nnet.softmax

REAL = theano.config.floatX
random = np.random.RandomState(0)


def numbers(*shape: int) -> Any:
    return random.standard_normal(shape).astype(REAL)


def weights(*shape: int) -> Tensor:
    return theano.shared(random.uniform(-0.05, 0.05, shape).astype(REAL))


def filled(value: float, *shape: int) -> Tensor:
    return theano.shared(np.full(shape, value, REAL))
