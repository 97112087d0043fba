"""TheanoLM's methods, against its formulas in NumPy."""

from typing import get_args

import numpy as np
import pytest

import seqlm
from seqlm.training.optimizers import build_optimizer
from seqlm.training.options import Method

RATE, MOMENTUM, DECAY, SQUARE_DECAY, EPSILON, LIMIT = 0.3, 0.8, 0.7, 0.95, 1e-2, 1.5


def reference(method, weights, gradients):
    mean = velocity = square_of_steps = 0
    square = 1 if method.startswith("rmsprop") else 0
    for count, gradient in enumerate(gradients, 1):
        direction, rate = gradient, RATE
        if method == "adagrad":
            square = square + gradient**2
            direction = gradient / np.sqrt(square + EPSILON)
        elif method.endswith("adam"):
            mean = DECAY * mean + (1 - DECAY) * gradient
            square = SQUARE_DECAY * square + (1 - SQUARE_DECAY) * gradient**2
            direction = mean / (np.sqrt(square) + EPSILON)
            rate = RATE * np.sqrt(1 - SQUARE_DECAY**count) / (1 - DECAY**count)
        elif method not in ("sgd", "nesterov"):
            square = DECAY * square + (1 - DECAY) * gradient**2
            direction = gradient / np.sqrt(square + EPSILON)
            if method == "adadelta":
                direction = direction * np.sqrt(square_of_steps + EPSILON)
        direction = direction * min(1, LIMIT / np.linalg.norm(direction))
        square_of_steps = DECAY * square_of_steps + (1 - DECAY) * direction**2
        velocity = MOMENTUM * velocity - rate * direction
        weights = weights - rate * direction + MOMENTUM * velocity * method.endswith("nesterov")
    return weights


@pytest.mark.parametrize("method", get_args(Method))
def test_method(method):
    start, *gradients = np.random.default_rng(0).normal(size=(5, 6)) * [[1], [3], [0.1], [1], [2]]
    params = seqlm.Parameters(dtype="float64")
    weights = params.add("w", start)
    optimizer = build_optimizer(
        method,
        RATE,
        momentum=MOMENTUM,
        gradient_decay_rate=DECAY,
        sqr_gradient_decay_rate=SQUARE_DECAY,
        epsilon=EPSILON,
        max_gradient_norm=LIMIT,
    )
    gradient = weights.type()
    step = seqlm.function([gradient], updates=optimizer.apply_gradients([(gradient, weights)]))
    for value in gradients:
        step(value)
    np.testing.assert_allclose(weights.get_value(), reference(method, start, gradients))
