"""How many threads the kernels may use, and why."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from seqlm.core.checks import check_integer
from seqlm.kernels import openmp
from seqlm.kernels.allowances import Allowance, allowances, local_tasks, whole_number

log = logging.getLogger(__name__)

_UNLIMITED = Allowance(1 << 20, "")
# GNU OpenMP would wait for ever on the threads that a fork left behind.
_FORKED = Allowance(1, "this process was forked, and OpenMP's threads do not survive that")

_limit = ContextVar("thread_limit", default=_UNLIMITED.threads)
_forked = openmp.inherited_threads()
_among_ranks = _UNLIMITED


def _note_fork() -> None:
    global _forked
    _forked = True
    _allowance.cache_clear()


def share_cores(ranks: int) -> None:
    """Take an even part of the cores, which so many `ranks` have been found to share."""
    global _among_ranks
    cores = len(openmp.usable_cores())
    _among_ranks = Allowance(max(1, cores // ranks), f"{ranks} ranks share {cores} cores")
    _allowance.cache_clear()


@cache
def _allowance() -> Allowance:
    """The tightest limit besides the number of cores, which may change at any time."""
    cores = len(openmp.usable_cores())
    if _forked:
        found = _FORKED
    elif chosen := whole_number("OMP_NUM_THREADS"):
        found = Allowance(chosen, "OMP_NUM_THREADS")
    else:
        found = min([_among_ranks, *allowances(cores)])
    # Only a limit that the user may not know of is news.
    unasked = found.reason != "OMP_NUM_THREADS" and (found.threads < cores or local_tasks() > 1)
    log.log(logging.INFO if unasked else logging.DEBUG, "%s", _describe(found))
    return found


os.register_at_fork(after_in_child=_note_fork)


def allowed_threads() -> int:
    """seqlm's own cap. OpenMP's setting, which another library may change, can lower it."""
    return min(_limit.get(), _allowance().threads, len(openmp.usable_cores()))


def describe_threads() -> str:
    """A line for the log, with the number of threads and the reason."""
    return _describe(_allowance())


def _describe(allowance: Allowance) -> str:
    cores, present, tasks = len(openmp.usable_cores()), os.cpu_count() or 1, local_tasks()
    reason = f"this process may run on {cores} of the machine's {present} cores"
    if "OMPI_COMM_WORLD_SIZE" in os.environ and cores * tasks < present:
        reason += (
            "; Open MPI binds each rank, unless mpirun has --bind-to none or --map-by slot:PE=N"
        )
    threads, reason = allowance if allowance.threads < cores else (cores, reason)
    return f"Threads: {threads} ({reason})"


@contextmanager
def thread_limit(threads: int | None) -> Iterator[None]:
    """Let the kernels use at most `threads` threads within the block. `None` changes nothing."""
    limit = _limit.get() if threads is None else check_integer("threads", threads)
    token = _limit.set(min(limit, _limit.get()))
    try:
        yield
    finally:
        _limit.reset(token)
