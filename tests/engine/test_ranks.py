import os
import sys
from types import SimpleNamespace

import pytest

from seqlm import DeviceError
from seqlm.engine import ranks
from tests.engine.mpi import mpiexec

START = "import os, sys, numpy as np; from seqlm.engine import ranks; rank = ranks.rank()\n"


def test_a_lone_process_is_the_whole_job():
    assert (ranks.rank(), ranks.size(), ranks.share()) == (0, 1, slice(0, None, 1))
    assert (ranks.gather("a"), ranks.broadcast("b"), ranks.total(2)) == (["a"], "b", 2)
    ranks.abort()


def test_ranks_sum_gather_and_agree():
    script = """if True:
        arrays = [np.full(n, rank + 1, t) for n in ((), (2, 3), 99999) for t in ("f", "d")]
        ranks.sum_in_place(arrays)
        assert all((array == 3).all() for array in arrays)
        assert ranks.total([rank, 2]).tolist() == [1, 4]
        assert ranks.gather(rank) == [0, 1] and ranks.broadcast(rank) == 0
        assert ranks.concatenate(np.ones((2 * rank, 3)), [0, 2]).sum() == 6
        assert list(range(5))[ranks.share()] == [[0, 2, 4], [1, 3]][rank]
        from seqlm.kernels.threads import allowed_threads
        assert allowed_threads() <= max(1, os.cpu_count() // 2)
    """
    job = mpiexec(2, "-c", START + script, OMP_NUM_THREADS=None)
    assert (job.returncode, job.stderr) == (0, "")


@pytest.mark.parametrize(
    ("death", "message"),
    [
        ("raise KeyError('lost')", "KeyError: 'lost'"),
        ("sys.exit(0)", "rank 1 ended before the others"),
        ("os.kill(os.getpid(), 9)", ""),
    ],
)
def test_a_rank_that_dies_ends_the_job(death, message):
    job = mpiexec(2, "-c", f"{START}if rank: {death}\nranks.total(1)\nprint('went on')")
    assert job.returncode and message in job.stderr
    assert "went on" not in job.stdout and "TIMED OUT" not in job.stdout + job.stderr


def world_of(monkeypatch, variables, mpi_size):
    """The communicator under these variables, where MPI sees so many processes or is missing."""
    mpi = SimpleNamespace(MPI=SimpleNamespace(COMM_WORLD=SimpleNamespace(size=mpi_size)))
    monkeypatch.setitem(sys.modules, "mpi4py", mpi if mpi_size else None)
    monkeypatch.setattr(os, "environ", dict(pair.split("=") for pair in variables.split()))
    return ranks._world.__wrapped__()


@pytest.mark.parametrize(
    "variables",
    [
        "PMIX_RANK=0",
        "PMIX_RANK=0 SLURM_NTASKS=1",
        "PMI_RANK=0 SLURM_STEP_NUM_TASKS=1 SLURM_NTASKS=8",
        "PMI_RANK=0 PMI_SIZE=1 SLURM_NTASKS=8",
        "SLURM_PROCID=3 SLURM_NTASKS=4",  # srun --mpi=none
        "PMI_SIZE= PMI_RANK=",
    ],
)
def test_a_lone_task_needs_no_mpi(monkeypatch, variables):
    assert world_of(monkeypatch, variables, None) is None


@pytest.mark.parametrize("mpi_size", [None, 1])
@pytest.mark.parametrize(
    "variables",
    [
        "PMI_SIZE=2",
        "PMIX_RANK=3",
        "PMIX_RANK=3 PMIX_NAMESPACE=job",
        "PMIX_RANK=0 PMIX_NAMESPACE=job SLURM_NTASKS=4",
        "OMPI_COMM_WORLD_RANK=3",
        "PMI_RANK=3 PMI_SIZE=1",
        "PMIX_RANK=3 SLURM_NTASKS=1",
        "PMIX_RANK=0 SLURM_STEP_NUM_TASKS=4",
    ],
)
def test_one_of_several_tasks_never_runs_alone(monkeypatch, variables, mpi_size):
    with pytest.raises(DeviceError, match="launcher"):
        world_of(monkeypatch, variables, mpi_size)


def test_a_rank_without_its_launcher_is_refused_before_mpi_starts(monkeypatch):
    with pytest.raises(DeviceError, match="rank 3 .* unset PMIX_RANK"):
        world_of(monkeypatch, "PMIX_RANK=3", 4)
