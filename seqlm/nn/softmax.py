"""The output layer of a language model, and its mean over dropout masks."""

import copy
from collections.abc import Callable
from functools import reduce

import aesara.tensor as at
import numpy as np
from numpy.typing import ArrayLike

from seqlm.core.checks import check_integer
from seqlm.core.errors import ArgumentError
from seqlm.engine import ops
from seqlm.engine.blocks import Initializer, or_default
from seqlm.engine.devices import Device
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import Tensor, as_ids, as_tensor, divisor
from seqlm.engine.widths import as_features, with_width
from seqlm.nn.initializers import Constant, GlorotUniform
from seqlm.nn.layers import Embedding


class Softmax:
    """The output layer of a language model, `softmax(x W + b)`.

    Its methods take `outputs` (..., input_size), and some take the ids of the `targets` (...).
    `loss`, `logprobs` and `log_normalizer` hold at most 128 MB of logits at a time.

    Args:
        params: Where the weights go.
        path: Their group. W is `input/W` (input_size, size), and b is `input/b`.
        input_size: The width of the input.
        size: The number of classes.
        tied_to: An embedding whose matrix, transposed, is to be W.
        initializer: Fills W. By default Glorot's uniform.
        bias_initializer: Fills b. By default zero.
        device: Where the weights live, as for `Parameters.add`.

    >>> import numpy as np, seqlm
    >>> head = Softmax(seqlm.Parameters(), "output", 3, 10)
    >>> loss = seqlm.function([], head.loss(np.zeros((2, 3)), [7, 1]))()
    >>> round(float(np.exp(loss)))  # the perplexity
    10
    """

    def __init__(
        self,
        params: Parameters,
        path: str,
        input_size: int,
        size: int,
        *,
        tied_to: Embedding | None = None,
        initializer: Initializer | None = None,
        bias_initializer: Initializer | None = None,
        device: Device = None,
    ) -> None:
        self.params, self.path, self.input_size, self.size = params, path, input_size, size
        if tied_to is None:
            self.weights = params.create(
                f"{path}/input/W",
                (input_size, size),
                or_default(initializer, GlorotUniform()),
                device=device,
            )
        elif initializer is not None:
            raise ArgumentError(f"{path}: a tied softmax has no weights for an initializer")
        elif (tied_to.vocabulary_size, tied_to.size) != (size, input_size):
            raise ArgumentError(
                f"{path}: tying needs an embedding of shape {(size, input_size)}, "
                f"but {tied_to.path} has {(tied_to.vocabulary_size, tied_to.size)}"
            )
        else:
            self.weights = tied_to.weights.T
        self.bias = params.create(
            f"{path}/input/b", (size,), or_default(bias_initializer, Constant(0)), device=device
        )
        params.declare_layer(path)

    def loss(
        self,
        outputs: Tensor | ArrayLike,
        targets: Tensor | ArrayLike,
        *,
        weights: Tensor | ArrayLike | None = None,
    ) -> Tensor:
        """The weighted mean cross-entropy, in nats. Targets of weight zero cost no time."""
        (x, ids), dtype = self._matched(outputs, targets), self.params.dtype
        weights = at.ones(ids.shape, dtype) if weights is None else weights
        shares = as_tensor("weights", weights, dtype, ids.ndim)
        return ops.cross_entropy(x, self.weights, self.bias, ids, shares / divisor(shares))

    def logprobs(
        self,
        outputs: Tensor | ArrayLike,
        targets: Tensor | ArrayLike,
        *,
        mask: Tensor | ArrayLike | None = None,
    ) -> Tensor:
        """The log-probability of each target, and zero where `mask` is."""
        x, ids = self._matched(outputs, targets)
        real = None if mask is None else as_tensor("mask", mask, ndim=ids.ndim)
        return ops.target_logprobs(x, self.weights, self.bias, ids, real)

    def logits(self, outputs: Tensor | ArrayLike) -> Tensor:
        """The unnormalized score of every class: (..., size)."""
        return with_width(ops.affine(self._input(outputs), self.weights, self.bias), self.size)

    def all_logprobs(self, outputs: Tensor | ArrayLike) -> Tensor:
        """The log-probability of every class: (..., size)."""
        return at.special.log_softmax(self.logits(outputs), axis=-1)

    def log_normalizer(self, outputs: Tensor | ArrayLike) -> Tensor:
        """The log of the sum of the logits' exponentials: (...)."""
        return ops.log_normalizer(self._input(outputs), self.weights, self.bias)

    def excluding(self, class_id: int) -> "Softmax":
        """This layer, with one class's probability shared out among the others."""
        offset = np.zeros(self.size, self.params.dtype)
        offset[class_id] = -np.inf
        layer = copy.copy(self)
        layer.bias = self.bias + offset
        return layer

    def _input(self, outputs: Tensor | ArrayLike) -> Tensor:
        return as_features(self.path, outputs, self.input_size)

    def _matched(
        self, outputs: Tensor | ArrayLike, targets: Tensor | ArrayLike
    ) -> tuple[Tensor, Tensor]:
        ids = as_ids("targets", targets)
        return self._input(as_tensor("outputs", outputs, ndim=ids.ndim + 1)), ids


def monte_carlo_logprobs(
    function: Callable[..., ArrayLike], *inputs: ArrayLike, samples: int
) -> np.ndarray:
    """The log of the mean probability over several dropout masks.

    Args:
        function: Gives log-probabilities, from a graph that was built with `training=True`.
        inputs: Its arguments.
        samples: How many times to call it.
    """
    check_integer("samples", samples)
    draws = (np.array(function(*inputs), "float64") for _ in range(samples))
    return reduce(np.logaddexp, draws) - np.log(samples)
