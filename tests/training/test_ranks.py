"""`mpiexec -n N seqlm train` against one process."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from seqlm.core.locking import training_lock
from tests.training.project import assert_same_run, record, sentences, wait_for, write

pytest.importorskip("mpi4py")
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
pytestmark = pytest.mark.skipif(MPIEXEC is None, reason="needs mpiexec")

SGD = "--optimization-method", "sgd", "--learning-rate", 2, "--global-clipnorm", 0.3


def test_two_ranks_match_one_process(project):
    write(project.text, sentences(41))  # the last batch has no row for rank 1
    options = *SGD, "--l2-regularization", 1e-3, "--max-updates", 50
    options = *options, "--patience", 0, "--max-annealing-count", 9
    alone = project.folder / "alone.h5"
    expected = project.train(*options, model=alone).err
    log = project.finish(*options, launcher=(MPIEXEC, "-n", "2"))
    assert record(project.model).updates == 50
    assert record(project.model).annealings > 0
    assert_same_run(project.model, alone, 1e-4)
    assert log.count("validation perplexity") == expected.count("validation perplexity")


@pytest.mark.slow
@pytest.mark.parametrize("options", ["--stream --sequence-length 5", "--cost nce --weights 0.5"])
def test_a_run_resumes_on_another_number_of_ranks(project, options):
    options, alone = (*SGD, *options.split()), project.folder / "alone.h5"
    project.train(*options, "--max-updates", 25, model=alone)
    project.finish(*options, "--max-updates", 7, launcher=(MPIEXEC, "-n", "2"))
    project.train(*options, "--max-updates", 13)
    project.finish(*options, "--max-updates", 25, launcher=(MPIEXEC, "-n", "3"))
    assert_same_run(project.model, alone, 1e-4)


@pytest.mark.slow
def test_a_signal_to_one_rank_pauses_all_and_its_death_ends_the_job(project):
    for number in (signal.SIGTERM, signal.SIGKILL):
        before = record(project.model).updates if project.model.exists() else 0
        pids = project.folder / "rank"
        launcher = MPIEXEC, "-n", "2", "sh", "-c", f'echo $$ > {pids}$PMI_RANK; exec "$@"', "sh"
        options = "--max-epochs", 100000, "--patience", -1, "--checkpoint-interval", 0.1
        with project.start(*options, "--log-level", "warn", launcher=launcher) as process:
            wait_for(
                lambda n=before: project.model.exists() and record(project.model).updates > n,
                process,
            )
            os.kill(int(Path(f"{pids}1").read_text()), number)
            process.communicate(timeout=60)
        assert process.returncode != 0
        assert record(project.model).updates > before


@pytest.mark.slow
def test_an_error_on_the_first_rank_alone_ends_the_job(project):
    with training_lock(project.model), project.start(launcher=(MPIEXEC, "-n", "2")) as process:
        assert "another process is training" in process.communicate(timeout=60)[1]
    assert process.returncode != 0
