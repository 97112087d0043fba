"""How many threads the kernels may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from seqlm.core.checks import check_integer

_limit = ContextVar("thread_limit", default=1 << 20)
_forked = False


def _note_fork() -> None:
    global _forked
    _forked = True


os.register_at_fork(after_in_child=_note_fork)


def allowed_threads() -> int:
    """seqlm's own cap. OpenMP lowers it further to `OMP_NUM_THREADS`."""
    if _forked:  # GNU OpenMP would wait for ever on threads that the fork left behind
        return 1
    if hasattr(os, "sched_getaffinity"):
        return min(_limit.get(), len(os.sched_getaffinity(0)))
    return _limit.get()


@contextmanager
def thread_limit(threads: int | None) -> Iterator[None]:
    """Let the kernels use at most `threads` threads within the block. `None` changes nothing."""
    limit = _limit.get() if threads is None else check_integer("threads", threads)
    token = _limit.set(min(limit, _limit.get()))
    try:
        yield
    finally:
        _limit.reset(token)
