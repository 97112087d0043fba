"""`theanolm.training`: the costs and the optimizers."""

from collections.abc import Mapping
from typing import Any

import aesara.tensor as at
import numpy as np

from seqlm.compat.theanolm.network import Network
from seqlm.core.checks import choose
from seqlm.core.errors import ArgumentError
from seqlm.text import Batch
from seqlm.training import costs
from seqlm.training.optimizers import build_optimizer
from seqlm.training.update import BatchUpdate

__all__ = [
    "AdaGradOptimizer",
    "AdadeltaOptimizer",
    "AdamOptimizer",
    "BasicOptimizer",
    "BlackoutCost",
    "Cost",
    "CrossEntropyCost",
    "NCECost",
    "NesterovOptimizer",
    "RMSPropNesterovOptimizer",
    "RMSPropSGDOptimizer",
    "SGDOptimizer",
    "create_optimizer",
]

_RULE_OPTIONS = ("epsilon", "gradient_decay_rate", "momentum", "sqr_gradient_decay_rate")


class Cost(costs.CrossEntropyCost):
    """Adds `get_tensor` to seqlm's costs."""

    network: Network

    def get_tensor(self) -> tuple[Any, Any]:
        """The cost and the number of words in it, as graphs of the network's named inputs."""
        network, counted = self.network, self.network.mask
        if self.exclude_id is not None:
            counted = counted * at.neq(network.target_word_ids, self.exclude_id)
        weights = counted.astype(network.params.dtype)
        loss = self.loss(network.features, network.target_class_ids, weights)
        return self.penalized(loss), counted.sum()


class CrossEntropyCost(Cost):
    """The mean of the negative log-probabilities."""


class _NetworksNoise(Cost):
    """TheanoLM keeps the noise, and the number of samples, in the network."""

    def get_tensor(self) -> tuple[Any, Any]:
        self.use_noise(self.network.num_noise_samples)
        return super().get_tensor()

    def use_noise(self, num_samples: Any) -> None:
        if self.network.noise_distribution is None:
            raise ArgumentError("this cost needs noise: call Network.set_sampling first")
        self.noise, self.num_samples = self.network.noise_distribution, num_samples


class NCECost(_NetworksNoise, costs.NCECost):
    """Noise-contrastive estimation."""

    def token_losses(self, target: Any, noise: Any) -> Any:
        """The number of samples, which may be symbolic here, only shifts the log-odds."""
        shift = at.log(at.as_tensor_variable(self.num_samples).astype(target.dtype))
        single = costs.NCECost(self.network, num_samples=1)
        return single.token_losses(target - shift, noise - shift)


class BlackoutCost(_NetworksNoise, costs.BlackoutCost):
    """BlackOut."""


class BasicOptimizer:
    """Compiles the update of a network. Each subclass names one of seqlm's methods."""

    method: str

    def __init__(
        self,
        optimization_options: Mapping[str, Any],
        network: Any,
        cost_function: Any,
        profile: bool = False,
    ) -> None:
        if not hasattr(self, "method") or hasattr(self, "_get_param_updates"):
            raise ArgumentError("for an update rule of your own, subclass seqlm.optim.Optimizer")
        options = optimization_options
        try:
            rate, limit = float(options["learning_rate"]), options["max_gradient_norm"]
            if isinstance(cost_function, _NetworksNoise):
                cost_function.use_noise(options["num_noise_samples"])
            weights = [float(weight) for weight in options["weights"]]
        except KeyError as error:
            raise ArgumentError(f"the optimization options lack {error}") from None
        settings = {
            key: float(options[key]) for key in _RULE_OPTIONS if options.get(key) is not None
        }
        rule = build_optimizer(
            self.method, rate, max_gradient_norm=limit and float(limit), **settings
        )
        self.network = network
        self.update = BatchUpdate(
            cost_function, rule, file_weights=weights, profile=profile or None
        )
        self.update_function = self.update.function

    @property
    def learning_rate(self) -> float:
        return self.update.optimizer.current_learning_rate()

    @learning_rate.setter
    def learning_rate(self, value: float) -> None:
        self.update.optimizer.learning_rate = float(value)

    def get_state(self, state: Any) -> None:
        self.update.optimizer.get_state(state)

    def set_state(self, state: Any) -> None:
        self.update.optimizer.set_state(state)

    def update_minibatch(self, word_ids: Any, class_ids: Any, file_ids: Any, mask: Any) -> None:
        """Train on arrays of (time + 1, sequences)."""
        word_ids, mask = np.asarray(word_ids), np.asarray(mask, "int8")
        if np.any((self.network.vocabulary.to_classes(word_ids) != class_ids) & (mask != 0)):
            raise ArgumentError("class_ids must be the classes that the vocabulary gives word_ids")
        self.update(Batch(word_ids, np.asarray(file_ids), mask))


class SGDOptimizer(BasicOptimizer):
    method = "sgd"


class NesterovOptimizer(BasicOptimizer):
    method = "nesterov"


class AdaGradOptimizer(BasicOptimizer):
    method = "adagrad"


class AdadeltaOptimizer(BasicOptimizer):
    method = "adadelta"


class RMSPropSGDOptimizer(BasicOptimizer):
    method = "rmsprop-sgd"


class RMSPropNesterovOptimizer(BasicOptimizer):
    method = "rmsprop-nesterov"


class AdamOptimizer(BasicOptimizer):
    method = "adam"


_OPTIMIZERS = {optimizer.method: optimizer for optimizer in BasicOptimizer.__subclasses__()}


def create_optimizer(optimization_options: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
    """The optimizer that the option "method" names."""
    optimizer = choose("the optimization method", optimization_options["method"], _OPTIMIZERS)
    return optimizer(optimization_options, *args, **kwargs)
