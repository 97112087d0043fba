"""The neural cache of Grave et al. (2017, arXiv:1612.04426).

A word is likelier where the network is in a state like those in which it last came. Likeness is
the cosine here, and not the inner product, so that one sharpness suits networks of any width.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from seqlm.kernels.products import matmul
from seqlm.scoring.mixing import mixed

NO_TOKEN = -1


@dataclass(frozen=True, eq=False)
class Cache:
    """The last `size` `tokens`, and the `keys` that predicted them. It never changes."""

    size: int
    weight: float
    sharpness: float
    keys: np.ndarray | None = None
    tokens: np.ndarray = field(default_factory=lambda: np.empty(0, "int64"))

    def extended(self, features: np.ndarray, tokens: np.ndarray) -> "Cache":
        keys, tokens = self._followed_by(features, tokens)
        return replace(self, keys=keys[-self.size :], tokens=tokens[-self.size :])

    def mix(self, logprobs: np.ndarray, features: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """The scores of a stretch of `tokens`, given the network's own."""
        return mixed(logprobs, self.scores(logprobs, features, tokens), self.weight)

    def scores(self, otherwise: np.ndarray, features: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """The cache's own scores. Each token sees only those before it, or `otherwise` none."""
        attention, held = self._attention(features, tokens)
        total = attention.sum(axis=1)
        attention *= held == tokens[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(total > 0, np.log(attention.sum(axis=1) / total), otherwise)

    def mix_distribution(self, logprobs: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Like `mix`, for every token that may follow one row of features."""
        (attention,), held = self._attention(features[None], np.array([NO_TOKEN]))
        if not attention.any():
            return logprobs
        shares = np.bincount(held.clip(0), attention, len(logprobs))
        with np.errstate(divide="ignore"):
            return mixed(logprobs, np.log(shares / shares.sum()), self.weight)

    def _attention(self, features: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keys, held = self._followed_by(features, tokens)
        likeness = matmul(keys[len(self.tokens) :], keys.T)
        now, then = np.arange(len(self.tokens), len(held))[:, None], np.arange(len(held))
        likeness[(then >= now) | (then < now - self.size) | (held == NO_TOKEN)] = -np.inf
        likeness -= likeness.max(axis=1, keepdims=True, initial=-1)
        return np.exp(likeness * self.sharpness), held

    def _followed_by(self, features: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, ...]:
        keys = features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-30)
        keys = np.ascontiguousarray(keys) if self.keys is None else np.vstack([self.keys, keys])
        return keys, np.append(self.tokens, tokens)
