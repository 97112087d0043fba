import numpy as np
import pytest


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture
def draw(dtype):
    random = np.random.default_rng(0)
    return lambda *shape: random.uniform(-1, 1, shape).astype(dtype)
