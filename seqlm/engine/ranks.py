"""The processes of an MPI job. Without a launcher there is one, and mpi4py is not imported.

Every rank must make the calls that communicate, and in the same order.
"""

import atexit
import os
import socket
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from seqlm.core.errors import DeviceError
from seqlm.kernels.openmp import usable_cores
from seqlm.kernels.threads import share_cores

Item = TypeVar("Item")

# MPICH, Intel MPI and `srun --mpi=pmi2`; Open MPI; MVAPICH.
_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")
# `srun --mpi=pmix` and Cray's launchers give only the rank, and SLURM then has the size.
_RANKS = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMIX_RANK")
_SLURM_SIZES = ("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS")
# Arrays below this many bytes travel together, since a copy costs less than a message.
_SMALL = 1 << 17


@cache
def _world() -> Any:
    """The communicator, or None for a lone process."""
    launched, told_rank = _first_number(_SIZES), _first_number(_RANKS)
    if launched is None and told_rank is None:
        return None
    expected = launched or _first_number(_SLURM_SIZES)
    if expected == 1 and not told_rank:
        return None
    if _lacks_pmix_server():
        if expected is None and not told_rank:
            return None
        raise DeviceError(
            f"PMIX_RANK makes this process rank {told_rank} of a job, but no launcher has set "
            "PMIX_NAMESPACE to connect it; start it with mpiexec or srun, or unset PMIX_RANK"
        )
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise DeviceError(
            "started by an MPI launcher, but mpi4py or its MPI library is missing "
            f"(pip install mpi4py): {str(error).splitlines()[0]}"
        ) from None
    found = MPI.COMM_WORLD.size
    advice = "use the launcher of the MPI library that mpi4py loads"
    if told_rank is not None and told_rank >= found:
        raise DeviceError(
            f"the launcher made this process rank {told_rank}, but MPI sees only {found}; {advice}"
        )
    # Another launcher, within a SLURM job, may start any number of processes.
    if expected not in (None, found) and (launched or found == 1):
        raise DeviceError(
            f"the launcher started {expected} processes, but MPI sees {found}; {advice}"
        )
    if found == 1:
        return None
    world = MPI.COMM_WORLD.Dup()
    _share_cores(world)
    _end_job_with_this_rank()
    return world


def _lacks_pmix_server() -> bool:
    """MPI would then end the process with a message of its own."""
    given = {name for name in (*_SIZES, *_RANKS, "PMIX_NAMESPACE") if os.environ.get(name)}
    return given == {"PMIX_RANK"}


def _first_number(variables: Sequence[str]) -> int | None:
    values = (os.environ.get(name, "").strip() for name in variables)
    return next((int(value) for value in values if value.isdecimal()), None)


def _share_cores(world: Any) -> None:
    """Threads that wait for each other are very slow when there are more of them than cores."""
    host, cores = socket.gethostname(), usable_cores()
    everyone = world.allgather((host, cores))
    share_cores(sum(name == host and bool(cores & used) for name, used in everyone))


def _end_job_with_this_rank() -> None:
    from mpi4py import MPI

    report, process = sys.excepthook, os.getpid()

    def report_and_abort(*exception: Any) -> None:
        report(*exception)
        abort()

    def leave() -> None:
        if os.getpid() == process and not MPI.Is_finalized() and _count_leaving(1) < size():
            print(f"seqlm: rank {rank()} ended before the others; ending the job", file=sys.stderr)
            abort()

    sys.excepthook = report_and_abort
    atexit.register(leave)


def _count_leaving(own: int) -> int:
    count = np.zeros(1, "int32")
    _world().Allreduce(np.array([own], "int32"), count)
    return int(count[0])


def _everyone() -> Any:
    """The communicator, after a roll call that a rank on its way out, as by `sys.exit`, answers."""
    if _count_leaving(0):
        _world().Barrier()  # that rank says why, and ends this one too
    return _world()


def size() -> int:
    """The number of ranks in the MPI job, and 1 without a launcher."""
    return 1 if _world() is None else _world().size


def rank() -> int:
    """This process's number, from 0."""
    return 0 if _world() is None else _world().rank


def share() -> slice:
    """This rank's rows of a batch. Rows are dealt in turn, which evens out sorted lengths.

    >>> ["a", "b", "c"][share()]  # a lone process has them all
    ['a', 'b', 'c']
    """
    return slice(rank(), None, size())


def abort(status: int = 1) -> None:
    """End every rank, which would otherwise wait for this one for ever. Alone, do nothing."""
    if _world.cache_info().currsize and _world() is not None:
        sys.stdout.flush()
        sys.stderr.flush()
        _world().Abort(status)


def gather(item: Item) -> list[Item]:
    """Every rank's small Python object, in the order of the ranks."""
    return [item] if _world() is None else _everyone().allgather(item)


def broadcast(item: Item) -> Item:
    """Rank 0's Python object."""
    return item if _world() is None else _everyone().bcast(item)


def total(values: ArrayLike) -> np.ndarray:
    """The sum over the ranks of a number, or of an array of numbers, in float64."""
    summed = np.array(values, "float64", order="C")
    sum_in_place([summed])
    return summed


def broadcast_in_place(array: np.ndarray) -> None:
    """Give a contiguous array rank 0's contents."""
    if _world() is not None:
        _everyone().Bcast(array)


def sum_in_place(arrays: Sequence[np.ndarray]) -> None:
    """Replace each C-ordered array with its sum over the ranks."""
    if _world() is None:
        return
    from mpi4py.MPI import IN_PLACE

    world = _everyone()
    small: dict[np.dtype, list[np.ndarray]] = {}
    for array in arrays:
        if array.nbytes < _SMALL:
            small.setdefault(array.dtype, []).append(array.reshape(-1))
        else:
            world.Allreduce(IN_PLACE, array)
    for group in small.values():
        message, start = np.concatenate(group), 0
        world.Allreduce(IN_PLACE, message)
        for array in group:
            array[:] = message[start : start + array.size]
            start += array.size


def concatenate(array: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
    """The ranks' arrays, which have these `lengths`, joined on the first axis."""
    if _world() is None:
        return array
    joined = np.empty((sum(lengths), *array.shape[1:]), array.dtype)
    width = int(np.prod(array.shape[1:]))
    _everyone().Allgatherv(np.ascontiguousarray(array), [joined, [n * width for n in lengths]])
    return joined
