import os
import subprocess
import sys

import pytest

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


def test_a_launcher_without_mpi4py_is_an_error_and_not_two_separate_runs():
    script = "import sys; sys.modules['mpi4py'] = None\n" + START
    environment = os.environ | {"PMI_SIZE": "2"}
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment)
    assert b"DeviceError: started by an MPI launcher" in run.stderr
