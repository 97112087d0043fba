"""Optimizers and learning-rate schedules, with the arguments, slots and numbers of Keras 2."""

from seqlm.optim import schedules
from seqlm.optim.adam import Adam, Adamax, AdamW, LazyAdam, Nadam
from seqlm.optim.optimizer import Optimizer, deserialize, load, register, serialize
from seqlm.optim.rules import SGD, Adadelta, Adagrad, RMSprop
from seqlm.optim.slots import Slot

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "LazyAdam",
    "Nadam",
    "Optimizer",
    "RMSprop",
    "Slot",
    "deserialize",
    "load",
    "register",
    "schedules",
    "serialize",
]
