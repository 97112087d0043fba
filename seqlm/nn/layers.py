"""Layers without memory."""

import aesara.tensor as at
from numpy.typing import ArrayLike

from seqlm.core.checks import check_rate
from seqlm.core.errors import ArgumentError
from seqlm.engine import ops
from seqlm.engine.blocks import Deferred, Initializer, or_default
from seqlm.engine.devices import Device
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import Tensor, as_ids, as_tensor
from seqlm.engine.widths import as_features, with_width
from seqlm.nn.activations import Activation, as_activation
from seqlm.nn.initializers import Constant, GlorotUniform, Uniform
from seqlm.nn.runner import is_training


class Embedding:
    """A vector for each word. Call it on ids (..., batch) for vectors (..., batch, size).

    Args:
        params: Where the matrix goes.
        path: Its group. The matrix is `W` (vocabulary_size, size).
        vocabulary_size: The number of words.
        size: The width of a vector.
        drop_words: When training, the rate at which whole vectors are zeroed, with one decision for
            each word and row of the batch.
        initializer: Fills the matrix. By default uniform in ±0.1.
        blocks: The initializer is asked for so many blocks of rows, one at a time.
        device: Where the matrix lives, as for `Parameters.add`.

    >>> import seqlm
    >>> embed = Embedding(seqlm.Parameters(), "words", 100, 8)
    >>> seqlm.function([], embed([[4, 2]]))().shape
    (1, 2, 8)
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
        device: Device = None,
    ) -> None:
        self.params, self.path = params, path
        self.vocabulary_size, self.size = vocabulary_size, size
        self.drop_words = check_rate("drop_words", drop_words)
        shape, initializer = (vocabulary_size, size), or_default(initializer, Uniform(-0.1, 0.1))
        self.weights = params.create(f"{path}/W", shape, initializer, blocks=blocks, device=device)
        params.declare_layer(path)

    def __call__(self, words: Tensor | ArrayLike, *, training: bool = False) -> Tensor:
        ids = as_ids("words", words)
        vectors = with_width(ops.lookup(self.weights, ids), self.size)
        if not is_training(training) or self.drop_words == 0:
            return vectors
        if ids.ndim == 0:
            raise ArgumentError("word dropout needs words with an axis for the batch")
        mask = self.params.random.mask(
            f"{self.path}/words", ids.shape[-1], ids[..., None], vectors.dtype, self.drop_words
        )
        return vectors * mask[..., 0][..., None]


class Dense:
    """`activation(x W + b)`. Call it on (..., input_size) for (..., size).

    Args:
        params: Where the weights go.
        path: Their group. W is `input/W` (input_size, size), and b is `input/b`.
        input_size: The width of the input.
        size: The width of the output.
        activation: A function, or one of the names that `RNNCell` lists.
        initializer: Fills W. By default Glorot's uniform.
        bias_initializer: Fills b. By default zero.
        device: Where the weights live, as for `Parameters.add`.
    """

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
        device: Device = None,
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
        params.declare_layer(path)

    def __call__(self, x: Tensor | ArrayLike) -> Tensor:
        total = ops.affine(as_features(self.path, x, self.input_size), self.weights, self.bias)
        return self.activation(with_width(total, self.size))


class Dropout:
    """When training, zeroes features at random and scales the others up to keep the mean.

    Call it on (time, batch, features) or (batch, features), with `training=`.

    Args:
        params: Has the seed and the precision.
        path: Names the masks.
        rate: The share of the features that are dropped.
        variational: Draw one mask for each call of the compiled function, which serves every step
            and every use of this layer. Otherwise each use and each step of a loop has its own.
    """

    def __init__(
        self, params: Parameters, path: str, rate: float, *, variational: bool = False
    ) -> None:
        self.params, self.path, self.variational = params, path, variational
        self.rate = check_rate("rate", rate)

    def __call__(self, x: Tensor | ArrayLike, *, training: bool = False) -> Tensor:
        return self._dropped(as_tensor("x", x, self.params.dtype), is_training(training))

    def _dropped(self, x: Tensor, training: bool) -> Tensor:
        if x.ndim not in (2, 3):
            raise ArgumentError(f"{self.path}: x must have 2 or 3 axes, not {x.ndim}")
        if not training or self.rate == 0:
            return x
        random, size = self.params.random, x.shape[-1]
        if self.variational:
            return x * random.mask(self.path, x.shape[-2], at.arange(size), x.dtype, self.rate)
        return x * random.fresh_mask(self.path, x, size, x.dtype, self.rate)
