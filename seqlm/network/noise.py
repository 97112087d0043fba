"""Noise classes, and the unnormalized scores that NCE and BlackOut compare."""

from typing import Any

import aesara.tensor as at
import numpy as np

from seqlm import nn, ops
from seqlm.backend.checks import check_number, choose
from seqlm.backend.errors import ArgumentError
from seqlm.backend.streams import RandomStreams
from seqlm.backend.variables import Tensor


class Noise:
    """Draws classes with replacement. Each token gets its own, unless `sharing` says otherwise.

    With "seq" the sequences of a batch share them at each step, and with "batch" all tokens do.
    The "unigram" distribution is `priors` to the power of `dampening`.
    """

    def __init__(
        self,
        num_classes: int,
        distribution: str = "uniform",
        dampening: float = 0.5,
        sharing: str | None = None,
        priors: Any = None,
    ) -> None:
        if sharing is not None:
            choose("the noise sharing", sharing, dict.fromkeys(("seq", "batch")))
        if distribution == "unigram" and priors is None:
            raise ArgumentError("unigram noise needs the classes' probabilities in the corpus")
        shapes = {
            "uniform": lambda: np.ones(num_classes),
            "log-uniform": lambda: np.log1p(1 / np.arange(1, num_classes + 1)),
            "unigram": lambda: np.float64(priors) ** check_number("dampening", dampening, 0),
        }
        weights = choose("the noise distribution", distribution, shapes)()
        self.probabilities, self.sharing = weights / weights.sum(), sharing

    def probs(self, class_ids: Tensor, dtype: str = "float64") -> Tensor:
        """The probability of drawing each of the classes."""
        return _entries(at.constant(self.probabilities.astype(dtype)), class_ids)

    def sample(self, random: RandomStreams, steps: Any, rows: Any, count: Any) -> Tensor:
        """Classes of shape (steps, rows, count), with 1 for each axis that shares them."""
        steps = 1 if self.sharing == "batch" else steps
        positions = at.arange(steps)[:, None, None] * count + at.arange(count)
        draws = random.uniform("noise", rows if self.sharing is None else None, positions)
        bounds = np.cumsum(self.probabilities)
        drawn = at.extra_ops.searchsorted(at.constant(bounds[:-1] / bounds[-1]), draws, "right")
        shared = {None: (), "seq": (1,), "batch": (0, 1)}[self.sharing]
        return at.specify_broadcastable(drawn, *shared) if shared else drawn


def sampled_logits(head: Any, features: Tensor, class_ids: Tensor) -> Tensor:
    """A softmax's logits for some classes only, so that only their weights get a gradient.

    `features` is (time, batch, width), and `class_ids` (time or 1, batch or 1, count).
    """
    if not isinstance(head, nn.Softmax):
        raise ArgumentError("NCE and BlackOut need a softmax as the output layer, not an hsoftmax")
    if class_ids.broadcastable[:2] == (True, True):
        ids = class_ids[0, 0]
        return ops.affine(features, ops.lookup(head.weights.T, ids).T, _entries(head.bias, ids))
    vectors = ops.lookup(head.weights.T, class_ids)
    if class_ids.broadcastable[1]:
        vectors = at.specify_broadcastable(vectors, 1)
    products = (vectors * features[:, :, None, :]).sum(axis=3, acc_dtype=features.dtype)
    return products + _entries(head.bias, class_ids)


def _entries(vector: Tensor, ids: Tensor) -> Tensor:
    """`vector[ids]`, with the axes of length 1 that `ids` has."""
    found = ops.lookup(vector[:, None], ids)[..., 0]
    axes = [axis for axis, is_one in enumerate(ids.broadcastable) if is_one]
    return at.specify_broadcastable(found, *axes) if axes else found
