"""Layers without memory."""

from typing import Any

import aesara.tensor as at

from seqlm.core.checks import check_rate
from seqlm.core.errors import ArgumentError
from seqlm.engine import ops
from seqlm.engine.blocks import Deferred, Initializer, or_default
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import Tensor, as_ids, as_tensor
from seqlm.nn.activations import Activation, as_activation
from seqlm.nn.initializers import Constant, GlorotUniform, Uniform
from seqlm.nn.runner import is_training


class Embedding:
    """A vector for each word, in the (vocabulary_size, size) matrix `path/W`.

    When training, `drop_words` zeroes whole vectors, with one decision for each word and row.
    `initializer` fills the matrix in so many `blocks` of rows.
    """

    def __init__(
        self,
        params: Parameters,
        path: str,
        vocabulary_size: int,
        size: int,
        *,
        drop_words: float = 0.0,
        initializer: Initializer | Deferred | None = None,
        blocks: int = 1,
        device: Any = None,
    ) -> None:
        self.params, self.path = params, path
        self.vocabulary_size, self.size = vocabulary_size, size
        self.drop_words = check_rate("drop_words", drop_words)
        shape, initializer = (vocabulary_size, size), or_default(initializer, Uniform(-0.1, 0.1))
        self.weights = params.create(f"{path}/W", shape, initializer, blocks=blocks, device=device)

    def __call__(self, words: Any, *, training: bool = False) -> Tensor:
        """From ids (..., batch) to vectors (..., batch, size)."""
        words = as_ids("words", words)
        vectors = ops.lookup(self.weights, words)
        if not is_training(training) or self.drop_words == 0:
            return vectors
        if words.ndim == 0:
            raise ArgumentError("word dropout needs words with an axis for the batch")
        mask = self.params.random.mask(
            f"{self.path}/words", words.shape[-1], words[..., None], vectors.dtype, self.drop_words
        )
        return vectors * mask[..., 0][..., None]


class Dense:
    """`activation(x W + b)` over the last axis, with `path/input/W` and `path/input/b`."""

    def __init__(
        self,
        params: Parameters,
        path: str,
        input_size: int,
        size: int,
        *,
        activation: str | Activation = "linear",
        initializer: Initializer | None = None,
        bias_initializer: Initializer | None = None,
        device: Any = None,
    ) -> None:
        self.params, self.path, self.input_size, self.size = params, path, input_size, size
        self.activation = as_activation("activation", activation)
        self.weights = params.create(
            f"{path}/input/W",
            (input_size, size),
            or_default(initializer, GlorotUniform()),
            device=device,
        )
        self.bias = params.create(
            f"{path}/input/b", (size,), or_default(bias_initializer, Constant(0)), device=device
        )

    def __call__(self, x: Any) -> Tensor:
        return self.activation(ops.affine(as_tensor("x", x), self.weights, self.bias))


class Dropout:
    """Drops features when training: anew at each step or, if `variational`, once a sequence."""

    def __init__(
        self, params: Parameters, path: str, rate: float, *, variational: bool = False
    ) -> None:
        self.params, self.path, self.variational = params, path, variational
        self.rate = check_rate("rate", rate)

    def __call__(self, x: Any, *, training: bool = False) -> Tensor:
        """`x` is (time, batch, features) or (batch, features)."""
        x = as_tensor("x", x, self.params.dtype)
        if x.ndim not in (2, 3):
            raise ArgumentError(f"{self.path}: x must have 2 or 3 axes, not {x.ndim}")
        if not is_training(training) or self.rate == 0:
            return x
        positions = at.arange(x.shape[-1])
        if x.ndim == 3 and not self.variational:
            positions = at.arange(x.shape[0])[:, None, None] * x.shape[-1] + positions
        return x * self.params.random.mask(self.path, x.shape[-2], positions, x.dtype, self.rate)
