"""The output layer of a language model."""

import copy
from typing import Any

import aesara.tensor as at
import numpy as np

from seqlm.core.errors import ArgumentError
from seqlm.engine import ops
from seqlm.engine.blocks import Initializer, or_default
from seqlm.engine.parameters import Parameters
from seqlm.engine.variables import Tensor, as_ids, as_tensor, divisor
from seqlm.nn.initializers import Constant, GlorotUniform
from seqlm.nn.layers import Embedding


class Softmax:
    """`softmax(x W + b)` over `size` classes, with `path/input/W` and `path/input/b`.

    With `tied_to`, W is that embedding's matrix, transposed. `loss`, `logprobs` and
    `log_normalizer` never hold all the logits at once.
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
        device: Any = None,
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

    def loss(self, outputs: Any, targets: Any, *, weights: Any = None) -> Tensor:
        """The mean cross-entropy, in nats. Targets of weight zero, like padding, cost no time."""
        outputs, targets = _matched(outputs, targets)
        dtype = self.params.dtype
        weights = at.ones(targets.shape, dtype) if weights is None else weights
        weights = as_tensor("weights", weights, dtype, targets.ndim)
        shares = weights / divisor(weights)
        return ops.cross_entropy(outputs, self.weights, self.bias, targets, shares)

    def logprobs(self, outputs: Any, targets: Any, *, mask: Any = None) -> Tensor:
        """The log-probability of each target, and zero where `mask` is."""
        outputs, targets = _matched(outputs, targets)
        mask = None if mask is None else as_tensor("mask", mask, ndim=targets.ndim)
        return ops.target_logprobs(outputs, self.weights, self.bias, targets, mask)

    def logits(self, outputs: Any) -> Tensor:
        """The unnormalized score of every class: (..., size)."""
        return ops.affine(as_tensor("outputs", outputs), self.weights, self.bias)

    def all_logprobs(self, outputs: Any) -> Tensor:
        """The log-probability of every class: (..., size)."""
        return at.special.log_softmax(self.logits(outputs), axis=-1)

    def log_normalizer(self, outputs: Any) -> Tensor:
        """What turns logits into log-probabilities when it is subtracted."""
        return ops.log_normalizer(as_tensor("outputs", outputs), self.weights, self.bias)

    def excluding(self, class_id: int) -> "Softmax":
        """This layer, with one class's probability shared out among the others."""
        offset = np.zeros(self.size, self.params.dtype)
        offset[class_id] = -np.inf
        layer = copy.copy(self)
        layer.bias = self.bias + offset
        return layer


def _matched(outputs: Any, targets: Any) -> tuple[Tensor, Tensor]:
    targets = as_ids("targets", targets)
    return as_tensor("outputs", outputs, ndim=targets.ndim + 1), targets
