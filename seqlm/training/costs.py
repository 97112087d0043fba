"""What a language model is trained to minimize."""

import math
from typing import Any

import aesara.tensor as at
import numpy as np

from seqlm.core.checks import check_integer, check_number
from seqlm.engine.ops.sampled import SampledLosses, plain_losses
from seqlm.engine.variables import Tensor, devices_of, divisor
from seqlm.network import Network
from seqlm.network.noise import Noise, sampled_logits


class CrossEntropyCost:
    """The mean over the tokens, plus a penalty on all the parameters of `network`.

    Target words of `exclude_id` are left out. Only the sampled costs use `epsilon`.
    """

    def __init__(
        self,
        network: Network,
        exclude_id: int | None = None,
        l1_regularization: float | None = None,
        l2_regularization: float | None = None,
        epsilon: float = 1e-6,
    ) -> None:
        self.network, self.exclude_id, self.epsilon = network, exclude_id, epsilon
        self._l1 = check_number("the L1 weight", l1_regularization or 0, 0)
        self._l2 = check_number("the L2 weight", l2_regularization or 0, 0)

    @property
    def loss_limit(self) -> float:
        """A loss that only a diverged model has: far above that of guessing uniformly."""
        return 3 * (1 + math.log(self.network.vocabulary.num_classes()))

    def loss(self, features: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
        """The weighted mean, from the output layer's inputs and the (time, batch) targets."""
        return self.network.output_layer.loss(features, classes, weights=weights)

    def penalized(self, loss: Tensor) -> Tensor:
        for weight, size in (
            (self._l1, lambda x: at.abs(x).sum()),
            (self._l2, lambda x: at.square(x).sum()),
        ):
            if weight:
                total = at.add(*map(size, self.network.params.values()))
                loss = loss + total * self._number(weight)
        return loss

    def _number(self, value: float) -> np.ndarray:
        return np.array(value, self.network.params.dtype)


class _SampledCost(CrossEntropyCost):
    """Tells each target from `num_samples` classes of `noise`, which is uniform by default."""

    def __init__(
        self,
        network: Network,
        *args: Any,
        noise: Noise | None = None,
        num_samples: int = 5,
        **kw: Any,
    ) -> None:
        super().__init__(network, *args, **kw)
        self.noise = noise or Noise(network.vocabulary.num_classes())
        self.num_samples = check_integer("the number of noise samples", num_samples)

    @property
    def loss_limit(self) -> float:
        return super().loss_limit * (1 + self.num_samples)

    def loss(self, features: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
        random = self.network.params.random
        drawn = self.noise.sample(random, classes.shape[0], classes.shape[1], self.num_samples)
        log_odds = self._log_odds(features, classes[:, :, None]), self._log_odds(features, drawn)
        return (self.token_losses(*log_odds) * weights).sum() / divisor(weights)

    def token_losses(self, target: Tensor, noise: Tensor) -> Tensor:
        """From log-odds (time, batch, 1) and (time, batch, num_samples) to (time, batch)."""
        epsilon = self.epsilon if isinstance(self, BlackoutCost) else None
        if any(map(devices_of, self.network.params.values())):
            return plain_losses(target, noise, epsilon)
        return SampledLosses(epsilon)(target, noise)[0]

    def _log_odds(self, features: Tensor, classes: Tensor) -> Tensor:
        """The model's unnormalized log-probability, less that of the noise."""
        logits = sampled_logits(self.network.output_layer, features, classes)
        priors = self.noise.probs(classes, logits.dtype)
        return logits - at.log(priors + self._number(self.epsilon))


class NCECost(_SampledCost):
    """Noise-contrastive estimation (Gutmann and Hyvärinen, 2012)."""


class BlackoutCost(_SampledCost):
    """BlackOut (Ji et al., 2016, arXiv:1511.06909)."""
