import numpy as np
import pytest

import seqlm


@pytest.fixture
def params():
    return seqlm.Parameters(seed=7, dtype="float64")


@pytest.fixture
def xs():
    return np.random.default_rng(0).normal(size=(6, 4, 3))


@pytest.fixture
def mask():
    return (np.arange(6)[:, None] < [6, 3, 0, 1]).astype("int8")
