"""The groups of arrays that kernels take. Their order is that of the C++ structs."""

from typing import Any, NamedTuple

import numpy as np

MaybeArray = Any


class Sequence(NamedTuple):
    """A recurrent layer over the real positions of a batch. See `recurrent.h`."""

    starts: np.ndarray
    slots: np.ndarray
    live: MaybeArray
    weights: np.ndarray
    bias: MaybeArray
    peepholes: MaybeArray
    hidden_mask: MaybeArray
    memory_mask: MaybeArray
    hidden_changes: MaybeArray
    memory_changes: MaybeArray
    gates: np.ndarray
    kept: np.ndarray
    fed: np.ndarray
    hidden: np.ndarray
    memory: MaybeArray
    outputs: MaybeArray


class SequenceGradients(NamedTuple):
    """What the backward pass of a `Sequence` gives. See `recurrent.h`."""

    d_input: np.ndarray
    d_recurrent: np.ndarray
    d_bias: np.ndarray
    d_peepholes: MaybeArray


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


class SampledProblem(NamedTuple):
    """The log-odds of some tokens and of their noise, and room for the results. See `sampled.h`."""

    target: np.ndarray
    noise: np.ndarray
    losses: np.ndarray
    d_target: np.ndarray
    d_noise: np.ndarray
