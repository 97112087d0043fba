"""The odds and ends that libraries borrowed from Theano's insides."""

import warnings
from contextlib import ExitStack
from pathlib import Path

from aesara import config
from aesara.compile.compilelock import lock_ctx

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
