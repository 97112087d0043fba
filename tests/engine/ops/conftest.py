import pytest

from seqlm.kernels import _kernels


@pytest.fixture(params=["compiled", "numpy"], autouse=True)
def kernels(request, monkeypatch):
    """Every test of an Op runs on both sets of kernels."""
    monkeypatch.setenv("SEQLM_KERNELS", request.param)
    _kernels.cache_clear()
    yield request.param
    _kernels.cache_clear()


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture
def tolerance(dtype):
    return 2e-4 if dtype == "float32" else 1e-6
