"""Optimizers and learning-rate schedules, with Keras's arguments and numbers."""

from seqlm.optim import schedules
from seqlm.optim.optimizer import Optimizer, deserialize, load, register, serialize
from seqlm.optim.rules import SGD, Adadelta, Adagrad, Adam, RMSprop
from seqlm.optim.slots import Slot

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "Optimizer",
    "RMSprop",
    "Slot",
    "deserialize",
    "load",
    "register",
    "schedules",
    "serialize",
]
