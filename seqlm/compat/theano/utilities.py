"""The version, and the odds and ends that libraries borrowed from Theano's insides and tests."""

import struct
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import aesara
import numpy as np
from aesara import config
from aesara.compile.compilelock import lock_ctx

version = short_version = full_version = "1.0.5"
PY3 = enable_sparse = True

_held: list[ExitStack] = []


def get_lock(lock_dir: str | None = None) -> None:
    """Wait until no other process holds a folder, by default that of the compiled code."""
    if lock_dir:
        Path(lock_dir).mkdir(parents=True, exist_ok=True)
    lock = ExitStack()
    lock.enter_context(lock_ctx(lock_dir))
    _held.append(lock)


def release_lock() -> None:
    _held.pop().close()


def debug_assert(condition: object, msg: str = "debug_assert failed") -> None:
    """A check of test values, which only warns if `compute_test_value` says so."""
    if condition:
        return
    if config.compute_test_value != "warn":
        raise AssertionError(msg)
    warnings.warn(msg, stacklevel=2)


def render_string(string: str, sub: object) -> str:
    return string % sub


def local_bitwidth() -> int:
    return 8 * struct.calcsize("P")


# `theano.tests.unittest_tools`


def fetch_seed(pseed: int | None = None) -> int | None:
    """`pseed`, or else the setting `unittests.rseed`."""
    seed = pseed or config.unittests__rseed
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
