"""Noise classes, and the unnormalized scores that NCE and BlackOut compare."""

import aesara.tensor as at
import numpy as np
from aesara.tensor.shape import specify_broadcastable, unbroadcast

from seqlm import nn
from seqlm.core.checks import check_number, choose
from seqlm.core.errors import ArgumentError
from seqlm.engine import ops
from seqlm.engine.streams import RandomStreams
from seqlm.engine.variables import Tensor


class Noise:
    """Draws classes with replacement. Each token gets its own, unless `sharing` says otherwise.

    With "seq" the sequences of a batch share them at each step, and with "batch" all tokens do.
    The "unigram" distribution is `priors` to the power of `dampening`. The "log-uniform" one
    ranks the classes by `priors` or, without those, by their ids.
    """

    def __init__(
        self,
        num_classes: int,
        distribution: str = "uniform",
        dampening: float = 0.5,
        sharing: str | None = None,
        priors: np.ndarray | None = None,
    ) -> None:
        if sharing is not None:
            choose("the noise sharing", sharing, dict.fromkeys(("seq", "batch")))
        if distribution == "unigram" and priors is None:
            raise ArgumentError("unigram noise needs the classes' probabilities in the corpus")
        shapes = {
            "uniform": lambda: np.ones(num_classes),
            "log-uniform": lambda: np.log1p(1 / _ranks(num_classes, priors)),
            "unigram": lambda: np.float64(priors) ** check_number("dampening", dampening, 0),
        }
        weights = choose("the noise distribution", distribution, shapes)()
        self.probabilities, self.sharing = weights / weights.sum(), sharing

    def probs(self, class_ids: Tensor, dtype: str = "float64") -> Tensor:
        """The probability of drawing each of the classes."""
        return _entries(at.constant(self.probabilities.astype(dtype)), class_ids)

    def sample(
        self, random: RandomStreams, steps: int | Tensor, rows: int | Tensor, count: int | Tensor
    ) -> Tensor:
        """Classes of shape (steps, rows, count), with 1 for each axis that shares them."""
        steps = 1 if self.sharing == "batch" else steps
        positions = at.arange(steps)[:, None, None] * count + at.arange(count)
        draws = random.uniform_at("noise", rows if self.sharing is None else None, positions)
        bounds = np.cumsum(self.probabilities)
        drawn = at.extra_ops.searchsorted(at.constant(bounds[:-1] / bounds[-1]), draws, "right")
        shared = {None: (), "seq": (1,), "batch": (0, 1)}[self.sharing]
        return specify_broadcastable(drawn, *shared) if shared else drawn


def sampled_logits(head: object, features: Tensor, class_ids: Tensor) -> Tensor:
    """A softmax's logits for some classes only, so that only their weights get a gradient.

    `features` is (time, batch, width), and `class_ids` (time or 1, batch or 1, count).
    """
    if not isinstance(head, nn.Softmax):
        raise ArgumentError("NCE and BlackOut need a softmax as the output layer, not an hsoftmax")
    if class_ids.broadcastable[:2] == (True, True):
        ids = class_ids[0, 0]
        return ops.affine(features, ops.lookup(head.weights.T, ids).T, _entries(head.bias, ids))
    if class_ids.broadcastable[1]:
        groups, rows = class_ids[:, 0], features
    else:
        tokens = features.shape[0] * features.shape[1]
        groups = class_ids.reshape((tokens, class_ids.shape[2]))
        rows = unbroadcast(features.reshape((tokens, 1, head.input_size)), 1, 2)
    products = at.batched_dot(rows, ops.lookup(head.weights.T, groups).transpose(0, 2, 1))
    shape = features.shape[0], features.shape[1], class_ids.shape[2]
    return products.reshape(shape) + _entries(head.bias, class_ids)


def _ranks(num_classes: int, priors: np.ndarray | None) -> np.ndarray:
    """From 1, for the most frequent class."""
    order = np.arange(num_classes) if priors is None else np.argsort(-priors, kind="stable")
    return np.argsort(order) + 1


def _entries(vector: Tensor, ids: Tensor) -> Tensor:
    """`vector[ids]`, with the axes of length 1 that `ids` has."""
    found = ops.lookup(unbroadcast(vector[:, None], 1), ids)[..., 0]
    axes = [axis for axis, is_one in enumerate(ids.broadcastable) if is_one]
    return specify_broadcastable(found, *axes) if axes else found
