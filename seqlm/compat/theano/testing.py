"""What scripts borrowed from `theano.tests.unittest_tools`."""

from typing import Any

import aesara
import numpy as np

__all__ = ["assert_allclose", "fetch_seed", "seed_rng", "verify_grad"]


def fetch_seed(pseed: int | None = None) -> int | None:
    """`pseed`, or else the setting `unittests.rseed`."""
    seed = pseed or aesara.config.unittests__rseed
    return None if seed == "random" else int(seed)


def seed_rng(pseed: int | None = None) -> int | None:
    np.random.seed(fetch_seed(pseed))
    return fetch_seed(pseed)


def verify_grad(op: Any, pt: Any, n_tests: int = 2, rng: Any = None, *args: Any, **kw: Any) -> None:
    rng = rng or np.random.RandomState(fetch_seed())
    aesara.gradient.verify_grad(op, pt, n_tests, rng, *args, **kw)


def assert_allclose(expected: Any, value: Any, rtol: Any = None, atol: Any = None) -> None:
    """The tolerances default to those of the dtypes."""
    assert aesara.tensor.math._allclose(expected, value, rtol, atol), f"{value} is not {expected}"
