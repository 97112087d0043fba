"""Optimizers and learning-rate schedules, with Keras's arguments and numbers."""

from seqlm.optim import schedules
from seqlm.optim.optimizer import Optimizer, deserialize, load, register, serialize
from seqlm.optim.rules import SGD, Adadelta, Adagrad, Adam, RMSprop

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "Optimizer",
    "RMSprop",
    "deserialize",
    "load",
    "register",
    "schedules",
    "serialize",
]
