"""Evaluation that averages over dropout masks."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from seqlm.core.checks import check_integer


def monte_carlo_logprobs(function: Callable[..., Any], *inputs: Any, samples: int) -> np.ndarray:
    """The log of the mean probability over so many calls of `function(*inputs)`.

    `function` gives log-probabilities from a graph built with `training=True`.
    """
    check_integer("samples", samples)
    draws = (np.array(function(*inputs), "float64") for _ in range(samples))
    return reduce(np.logaddexp, draws) - np.log(samples)
