"""How many threads the kernels may use, and why."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import NamedTuple

from seqlm.core.checks import check_integer
from seqlm.kernels import openmp

log = logging.getLogger(__name__)

# Open MPI; MPICH and Intel MPI; MVAPICH.
_LOCAL_SIZES = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE")


class _Limit(NamedTuple):
    threads: int
    reason: str


_UNLIMITED = _Limit(1 << 20, "")
# GNU OpenMP would wait for ever on the threads that a fork left behind.
_FORKED = _Limit(1, "this process was forked, and OpenMP's threads do not survive that")

_limit = ContextVar("thread_limit", default=_UNLIMITED.threads)
_forked = openmp.inherited_threads()
_among_ranks = _UNLIMITED


def _note_fork() -> None:
    global _forked
    _forked = True
    _tightest_limit.cache_clear()


def share_cores(ranks: int) -> None:
    """Take an even part of the cores, which so many `ranks` have been found to share."""
    global _among_ranks
    cores = len(openmp.usable_cores())
    _among_ranks = _Limit(max(1, cores // ranks), f"{ranks} ranks share {cores} cores")
    _tightest_limit.cache_clear()


@cache
def _tightest_limit() -> _Limit:
    """The tightest limit besides the number of cores, which may change at any time."""
    cores = len(openmp.usable_cores())
    if _forked:
        found = _FORKED
    elif chosen := _whole_number("OMP_NUM_THREADS"):
        found = _Limit(chosen, "OMP_NUM_THREADS")
    else:
        found = min([_among_ranks, *_limits(cores)])
    # Only a limit that the user may not know of is news.
    unasked = found.reason != "OMP_NUM_THREADS" and (found.threads < cores or _local_tasks() > 1)
    log.log(logging.INFO if unasked else logging.DEBUG, "%s", _describe(found))
    return found


os.register_at_fork(after_in_child=_note_fork)


def allowed_threads() -> int:
    """seqlm's own cap. A kernel also keeps to the cores, and to OpenMP's setting."""
    return min(_limit.get(), _tightest_limit().threads)


def describe_threads() -> str:
    """A line for the log, with the number of threads and the reason."""
    return _describe(_tightest_limit())


def _describe(limit: _Limit) -> str:
    cores, present, tasks = len(openmp.usable_cores()), os.cpu_count() or 1, _local_tasks()
    reason = f"this process may run on {cores} of the machine's {present} cores"
    if "OMPI_COMM_WORLD_SIZE" in os.environ and cores * tasks < present:
        reason += (
            "; Open MPI binds each rank, unless mpirun has --bind-to none or --map-by slot:PE=N"
        )
    threads, reason = limit if limit.threads < cores else (cores, reason)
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


# What a container, a scheduler or an MPI launcher leaves to this process.


def _limits(cores: int) -> Iterator[_Limit]:
    """Every limit on a process that may run on so many `cores`."""
    if per_task := _whole_number("SLURM_CPUS_PER_TASK"):
        yield _Limit(per_task, "SLURM_CPUS_PER_TASK")
    tasks = _local_tasks()
    shared = "" if tasks == 1 else f", shared by {tasks} tasks"
    if of_job := _whole_number("SLURM_CPUS_ON_NODE"):
        yield _share(of_job, tasks, f"SLURM gave the job {of_job} cores here{shared}")
    elif tasks > 1:
        present = os.cpu_count() or cores
        yield _share(present, tasks, f"the machine has {present} cores{shared}")
    if quota := min(cpu_quotas(), default=None):
        yield _share(quota, tasks, f"the container's CPU quota is {quota:g} cores{shared}")


def _share(cores: float, tasks: int, reason: str) -> _Limit:
    """Rounded down, as one thread that is held back keeps all the others waiting."""
    return _Limit(max(1, int(cores / tasks)), reason)


def _whole_number(variable: str) -> int:
    """The number that an environment variable begins with, or else 0."""
    found = re.match(r"\s*([0-9]+)", os.environ.get(variable, ""))
    return int(found[1]) if found else 0


def _local_tasks() -> int:
    """How many processes a launcher started on this machine, this one included."""
    for variable in _LOCAL_SIZES:
        if count := _whole_number(variable):
            return count
    # As in "2(x3),1". Only srun sets it: a batch script itself is one process with all the cores.
    runs = re.findall(
        r"([0-9]+)(?:\(x([0-9]+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")
    )
    by_node = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    node = _whole_number("SLURM_NODEID")
    return max(by_node[node : node + 1] or by_node, default=1) or 1


def cpu_quotas(process: Path = Path("/proc/self")) -> Iterator[float]:
    """In cores, those of the process's control groups and of the groups above them.

    `loky.cpu_count` reads only the topmost group, and rounds its quota up.
    """
    for folder in _control_groups(process):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
            with suppress(OSError, ValueError):  # absent, or "max"
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                if int(quota) > 0:
                    yield int(quota) / int(period)


def _control_groups(process: Path) -> Iterator[Path]:
    try:
        groups, mounts = (os.fsdecode((process / n).read_bytes()) for n in ("cgroup", "mountinfo"))
    except OSError:
        return
    for controller, kind in (("", "cgroup2 "), (r"(?:\S+,)?cpu(?:,\S+)?", r"cgroup .*\bcpu\b")):
        for group in map(Path, re.findall(rf"^\d+:{controller}:(.*)", groups, re.MULTILINE)):
            for root, mount in re.findall(rf"^(?:\S+ ){{3}}(\S+) (\S+) .* - {kind}", mounts, re.M):
                # A container sees only its own part of the tree.
                inner = group.relative_to(root) if group.is_relative_to(root) else Path()
                yield from (mount / folder for folder in (inner, *inner.parents))
