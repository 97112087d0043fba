"""The groups of arrays that kernels take. Their order is that of the C++ structs."""

from typing import Any, NamedTuple

import numpy as np

MaybeArray = Any


class Sequence(NamedTuple):
    """A recurrent layer over the real positions of a batch. See `recurrent.h`."""

    starts: np.ndarray
    slots: np.ndarray
    weights: np.ndarray
    hidden_mask: MaybeArray
    memory_mask: MaybeArray
    gates: np.ndarray
    kept: np.ndarray
    hidden: np.ndarray
    memory: MaybeArray
    outputs: MaybeArray


class SoftmaxProblem(NamedTuple):
    """A softmax layer over some rows. See `softmax.h`."""

    x: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    targets: MaybeArray
    scores: np.ndarray
    row_weights: MaybeArray = None
    d_x: MaybeArray = None
    d_weights: MaybeArray = None
    d_bias: MaybeArray = None
