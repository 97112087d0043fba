"""The number of threads, on clusters and beside other users of OpenMP."""

import logging
import os
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from seqlm.kernels import openmp, threads
from tests.processes import run_python


@pytest.fixture
def machine(monkeypatch):
    """32 cores. It gives the line of the log, for some variables and a binding or a quota."""

    def describe(cores=32, quota=(), **variables):
        monkeypatch.setattr(os, "environ", {name: str(text) for name, text in variables.items()})
        monkeypatch.setattr(os, "cpu_count", lambda: 32)
        monkeypatch.setattr(openmp, "usable_cores", lambda: set(range(cores)))
        monkeypatch.setattr(threads, "cpu_quotas", lambda: quota)
        threads._tightest_limit.cache_clear()
        line = threads.describe_threads()
        assert line.startswith(f"Threads: {min(threads.allowed_threads(), cores)} (")
        monkeypatch.undo()
        return line

    yield describe
    threads._tightest_limit.cache_clear()


STEP = {"SLURM_CPUS_ON_NODE": 12, "SLURM_STEP_TASKS_PER_NODE": "4(x2),3"}
OPEN_MPI = {"OMPI_COMM_WORLD_SIZE": 8, "OMPI_COMM_WORLD_LOCAL_SIZE": 4}


@pytest.mark.parametrize(
    ("setting", "count", "reason"),
    [
        ({}, 32, "32 of the machine's 32 cores"),
        ({"OMP_NUM_THREADS": "3,1", "quota": [1]}, 3, "OMP_NUM_THREADS"),
        ({"OMP_NUM_THREADS": 64, "cores": 4}, 4, "4 of the machine's"),
        ({"OMP_NUM_THREADS": "", "SLURM_CPUS_PER_TASK": "many"}, 32, "machine's"),
        ({"quota": [8, 2.5]}, 2, "quota is 2.5 cores"),
        ({"quota": [0.5]}, 1, "quota"),
        ({"quota": [8], "MPI_LOCALNRANKS": 2}, 4, "quota is 8 cores, shared by 2 tasks"),
        ({"SLURM_CPUS_PER_TASK": 2, **STEP}, 2, "SLURM_CPUS_PER_TASK"),
        ({"SLURM_NODEID": 1, **STEP}, 3, "12 cores here, shared by 4 tasks"),
        ({"SLURM_NODEID": 2, **STEP}, 4, "shared by 3 tasks"),
        ({"SLURM_CPUS_ON_NODE": 12, "SLURM_TASKS_PER_NODE": 12}, 12, "12 cores here)"),
        ({"cores": 16, **OPEN_MPI}, 8, "shared by 4 tasks"),
        ({"cores": 1, **OPEN_MPI}, 1, "--bind-to none"),
    ],
)
def test_the_tightest_limit_holds_and_is_named(machine, setting, count, reason):
    line = machine(**setting)
    assert line.startswith(f"Threads: {count} (") and reason in line


def test_a_limit_that_nobody_asked_for_is_logged_once(machine, caplog):
    with caplog.at_level(logging.INFO):
        machine(), machine(OMP_NUM_THREADS=2)
        line = machine(quota=[2])
    assert caplog.messages == [line]


@pytest.mark.parametrize(
    ("group", "mount", "files", "expected"),
    [
        ("0::/", "/ {} rw - cgroup2 cgroup2 rw", {"cpu.max": "150000 100000"}, [1.5]),
        (
            "0::/pod/job",
            "/ {} rw shared:9 - cgroup2 none rw",
            {"pod/job/cpu.max": "max 100000", "pod/cpu.max": "200000 100000"},
            [2],
        ),
        (
            "3:cpuset:/other\n2:cpu,cpuacct:/docker/one",
            "/docker/one {} ro - cgroup cgroup rw,cpu,cpuacct",
            {"cpu.cfs_quota_us": "300000", "cpu.cfs_period_us": "100000"},
            [3],
        ),
        (
            "1:cpu:/",
            "/ {} rw - cgroup cgroup rw,cpu",
            {"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"},
            [],
        ),
    ],
)
def test_quotas_of_both_versions_of_control_groups(group, mount, files, expected, tmp_path):
    for name, text in {"cgroup": group, "mountinfo": f"9 1 0:3 {mount}", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(tmp_path) + "\n")
    assert list(threads.cpu_quotas(tmp_path)) == expected
    assert list(threads.cpu_quotas(tmp_path / "absent")) == []


two_cores = pytest.mark.skipif(
    not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2,
    reason="needs Linux and two cores",
)
TWO_THREADS = {"OMP_NUM_THREADS": 2, "OPENBLAS_NUM_THREADS": 1}
MULTIPLY = """
import ctypes, os, signal, sys, threading

def multiply():
    import numpy as np
    from seqlm.kernels.products import matmul
    before, cores = len(os.listdir("/proc/self/task")), os.sched_getaffinity(0)
    assert (matmul(*np.ones((2, 256, 256), "float32")) == 256).all()
    assert os.sched_getaffinity(0) == cores
    print(1 + len(os.listdir("/proc/self/task")) - before, flush=True)
"""


@two_cores
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
def test_bound_threads_use_the_cores_and_leave_the_callers_free(binding):
    script = MULTIPLY + "multiply(); threading.Thread(target=multiply).start()"
    done = run_python(script, **TWO_THREADS, **binding)
    assert (done.stdout.split(), done.stderr) == (["2", "2"], "")


@two_cores
def test_a_runtime_that_another_library_brought_does_not_hide_the_cores(tmp_path):
    system = subprocess.check_output(["g++", "-print-file-name=libgomp.so"], text=True)
    renamed = Path(system.strip()).read_bytes().replace(b"libgomp.so.1", b"libgomp.so.9")
    (tmp_path / "libgomp-copy.so").write_bytes(renamed)
    script = MULTIPLY + "ctypes.CDLL(sys.argv[1]); multiply()"
    done = run_python(script, tmp_path / "libgomp-copy.so", **TWO_THREADS, OMP_PROC_BIND="true")
    assert done.stdout.split() == ["2"]


GRADIENTS = """
import hashlib
import numpy as np, seqlm
import aesara, aesara.tensor as at
from seqlm import nn

params, words = seqlm.Parameters(seed=1), at.lmatrix()
cells = [nn.LSTMCell(params, "a", 70, 90), nn.GRUCell(params, "b", 90, 90, reset_after=False)]
outputs, _ = nn.unroll(nn.StackedCell(cells), nn.Embedding(params, "e", 900, 70)(words[:-1]))
cost = nn.Softmax(params, "o", 90, 900).loss(outputs, words[1:])
compute = seqlm.function([words], aesara.grad(cost, [*params.values()]))
for gradient in compute(np.random.default_rng(0).integers(900, size=(30, 24))):
    print(hashlib.sha256(gradient.tobytes()).hexdigest())
"""


@two_cores
def test_one_thread_that_does_the_work_of_two_gives_their_results():
    """That happens whenever other processes have the cores."""
    two, one = (run_python(GRADIENTS, **TWO_THREADS, OMP_THREAD_LIMIT=n).stdout for n in (2, 1))
    assert two == one and len(two.split()) > 8


PARALLEL_WORK = {
    "seqlm": "multiply()",
    "OpenMP": "ctypes.CDLL('libgomp.so.1').GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)",
    "torch": "import torch; torch.ones(1 << 22).exp().sum()",
}


@two_cores
@pytest.mark.parametrize("parent", PARALLEL_WORK)
def test_a_forked_child_does_not_wait_for_its_parents_threads(parent):
    if parent == "torch" and not find_spec("torch"):
        pytest.skip("needs PyTorch")
    fork = "if not os.fork(): signal.alarm(300); multiply(); os._exit(0)\nassert not os.wait()[1]"
    done = run_python(f"{MULTIPLY}{PARALLEL_WORK[parent]}\n{fork}", **TWO_THREADS)
    assert done.stdout.split()[-1] == "1"
