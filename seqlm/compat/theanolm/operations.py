"""`theanolm.backend`: the functions and distributions that build graphs."""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING

import aesara
import aesara.tensor as at
import numpy as np

from seqlm.core.checks import choose
from seqlm.engine.variables import Tensor
from seqlm.network.noise import Noise

if TYPE_CHECKING:
    from aesara.sandbox.rng_mrg import MRG_RandomStream as RandomStreams

__all__ = [
    "LogUniformDistribution",
    "MultinomialDistribution",
    "UniformDistribution",
    "conv1d",
    "conv2d",
    "l1_norm",
    "sum_of_squares",
]


def l1_norm(tensors: Iterable[Tensor]) -> Tensor:
    return sum(at.abs(tensor).sum() for tensor in tensors)


def sum_of_squares(tensors: Iterable[Tensor]) -> Tensor:
    return sum(at.square(tensor).sum() for tensor in tensors)


def conv2d(
    input_matrix: Tensor, filters: Tensor, strides: tuple[int, int] = (1, 1), padding: str = "valid"
) -> Tensor:
    """Correlate (batch, rows, columns, in) with (rows, columns, in, out)."""
    border = choose("padding", padding, {"valid": "valid", "same": "half", "full": "full"})
    output = (
        import_module("theano.tensor.nnet")
        .conv2d(
            input_matrix.transpose(0, 3, 1, 2),
            filters.transpose(3, 2, 0, 1),
            border_mode=border,
            subsample=strides,
            filter_flip=False,
        )
        .transpose(0, 2, 3, 1)
    )
    if padding != "same":
        return output
    rows, columns = (-(-input_matrix.shape[axis + 1] // strides[axis]) for axis in (0, 1))
    return output[:, :rows, :columns]  # a filter of even size gives one more


def conv1d(
    input_matrix: Tensor, filters: Tensor, strides: int = 1, padding: str = "valid"
) -> Tensor:
    """Correlate (batch, time, in) with (width, in, out)."""
    return conv2d(input_matrix[:, :, None], filters[:, None], (strides, 1), padding)[:, :, 0]


class UniformDistribution:
    """Classes below `support`, drawn with replacement from Theano's random streams."""

    _name = "uniform"

    def __init__(self, random: "RandomStreams", support: int) -> None:
        self._random, self._noise = random, Noise(support, self._name)

    def sample(self, minibatch_size: Tensor | int, num_samples: Tensor | int) -> Tensor:
        bounds = at.constant(np.cumsum(self._noise.probabilities)[:-1])
        draws = self._random.uniform((minibatch_size, num_samples))
        return at.extra_ops.searchsorted(bounds, draws, "right")

    def probs(self, class_ids: Tensor) -> Tensor:
        """One number, which broadcasts."""
        return np.dtype(aesara.config.floatX).type(self._noise.probabilities[0])


class LogUniformDistribution(UniformDistribution):
    """The same with Zipf's law."""

    _name = "log-uniform"

    def probs(self, class_ids: Tensor) -> Tensor:
        return self._noise.probs(at.as_tensor_variable(class_ids), aesara.config.floatX)


class MultinomialDistribution:
    """Classes drawn without replacement, by a vector of probabilities, from MRG streams."""

    def __init__(self, random: "RandomStreams", probs: Tensor | np.ndarray) -> None:
        self._random, self._probs = random, at.as_tensor_variable(probs)

    def sample(self, minibatch_size: Tensor | int, num_samples: Tensor | int) -> Tensor:
        rows = at.alloc(self._probs, minibatch_size, self._probs.shape[0])
        return self._random.choice(num_samples, replace=False, p=rows)

    def probs(self, class_ids: Tensor) -> Tensor:
        return self._probs[class_ids]
