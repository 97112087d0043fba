"""The output layers, on rows of features."""

import numpy as np

from seqlm.inference.weights import Weights
from seqlm.kernels.packed_twin import log_normalizers
from seqlm.model import paths
from seqlm.model.layers import Layer


class Softmax:
    """The other classes share the probability of an `excluded` one."""

    def __init__(self, layer: Layer, weights: Weights, excluded: int | None) -> None:
        bias = weights.of(layer)[paths.BIAS].copy()
        if excluded is not None:
            bias[excluded] = -np.inf
        self.logits = weights.pack(layer, paths.WEIGHTS, bias)

    def score(
        self, features: np.ndarray, normalizers: np.ndarray, rows: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        return self.logits.pick(features, rows, classes) - normalizers[rows]

    def distribution(self, features: np.ndarray) -> np.ndarray:
        return _log_softmax(self.logits(features))


class HierarchicalSoftmax(Softmax):
    """A softmax over groups, times one over the members of the class's group.

    As in TheanoLM, it excludes no class, and slots that no class fills still take their share.
    """

    def __init__(self, layer: Layer, weights: Weights, excluded: int | None) -> None:
        super().__init__(layer, weights, None)
        own, self.size = weights.of(layer), layer.size
        self.member_weights, self.member_bias = own[paths.MEMBER_WEIGHTS], own[paths.MEMBER_BIAS]

    def score(
        self, features: np.ndarray, normalizers: np.ndarray, rows: np.ndarray, classes: np.ndarray
    ) -> np.ndarray:
        groups, members = np.divmod(classes, self.member_bias.shape[1])
        logprobs, order = super().score(features, normalizers, rows, groups), np.argsort(groups)
        present, starts = np.unique(groups[order], return_index=True)
        for group, pairs in zip(present, np.split(order, starts[1:]), strict=False):
            logits = features[rows[pairs]] @ self.member_weights[group] + self.member_bias[group]
            logprobs[pairs] += _log_softmax(logits)[np.arange(len(pairs)), members[pairs]]
        return logprobs

    def distribution(self, features: np.ndarray) -> np.ndarray:
        within = _log_softmax((features @ self.member_weights).swapaxes(0, 1) + self.member_bias)
        both = within + super().distribution(features)[..., None]
        return both.reshape(len(features), self.member_bias.size)[:, : self.size]


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - log_normalizers(logits)[..., None]


OUTPUT_LAYERS = {"softmax": Softmax, "hsoftmax": HierarchicalSoftmax}
