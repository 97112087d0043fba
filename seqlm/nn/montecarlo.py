"""Evaluation that averages over dropout masks."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from seqlm.core.checks import check_integer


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
