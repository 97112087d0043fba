"""How many cores a container, a scheduler or an MPI launcher leaves to this process."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Open MPI; MPICH and Intel MPI; MVAPICH.
_LOCAL_SIZES = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE")


class Allowance(NamedTuple):
    threads: int
    reason: str


def allowances(cores: int) -> Iterator[Allowance]:
    """Every limit on a process that may run on so many `cores`."""
    if per_task := whole_number("SLURM_CPUS_PER_TASK"):
        yield Allowance(per_task, "SLURM_CPUS_PER_TASK")
    tasks = local_tasks()
    shared = "" if tasks == 1 else f", shared by {tasks} tasks"
    if of_job := whole_number("SLURM_CPUS_ON_NODE"):
        yield _share(of_job, tasks, f"SLURM gave the job {of_job} cores here{shared}")
    elif tasks > 1:
        present = os.cpu_count() or cores
        yield _share(present, tasks, f"the machine has {present} cores{shared}")
    if quota := min(cpu_quotas(), default=None):
        yield _share(quota, tasks, f"the container's CPU quota is {quota:g} cores{shared}")


def _share(cores: float, tasks: int, reason: str) -> Allowance:
    """Rounded down, as one thread that is held back keeps all the others waiting."""
    return Allowance(max(1, int(cores / tasks)), reason)


def whole_number(variable: str) -> int:
    """The number that an environment variable begins with, or else 0."""
    found = re.match(r"\s*([0-9]+)", os.environ.get(variable, ""))
    return int(found[1]) if found else 0


def local_tasks() -> int:
    """How many processes a launcher started on this machine, this one included."""
    for variable in _LOCAL_SIZES:
        if count := whole_number(variable):
            return count
    # As in "2(x3),1". Only srun sets it: a batch script itself is one process with all the cores.
    runs = re.findall(
        r"([0-9]+)(?:\(x([0-9]+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")
    )
    by_node = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    node = whole_number("SLURM_NODEID")
    return max(by_node[node : node + 1] or by_node, default=1) or 1


def cpu_quotas(process: Path = Path("/proc/self")) -> Iterator[float]:
    """In cores, those of the process's control groups and of the groups above them."""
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
