import multiprocessing
import os
import random
import resource
import signal
import time
from contextlib import suppress

import numpy as np
import pytest

import seqlm
from seqlm.commands import main
from seqlm.training.checkpoints import StateFile
from tests.training.project import arrays, assert_same_run, record, wait_for, write

ENDLESS = "--max-epochs", 100000, "--patience", -1, "--log-interval", 0
RESTLESS = "--checkpoint-interval", 1e-6


def leftovers(project):
    return [path.name for path in project.folder.iterdir() if path.name.startswith(".")]


def test_a_second_trainer_is_refused_a_scorer_is_not_and_sigterm_saves(project, command):
    with project.start(*ENDLESS, *RESTLESS) as process:
        try:
            wait_for(lambda: project.model.exists() and record(project.model).updates, process)
            assert "another process is training" in project.attempt().err
            assert command("score", project.model, project.valid).status == 0
            for _ in range(20):
                assert np.isfinite(arrays(project.model, latest=True)["out/input/W"]).all()
        finally:
            process.terminate()
        _, err = process.communicate()
    assert process.returncode == 128 + signal.SIGTERM
    assert f"paused by SIGTERM after {record(project.model).updates} updates" in err
    assert not leftovers(project)
    unbroken, end = project.folder / "unbroken.h5", record(project.model).updates + 5
    for path in (project.model, unbroken):
        project.train(*ENDLESS, "--max-updates", end, model=path)
    assert_same_run(project.model, unbroken)


@pytest.mark.parametrize("turned", ["link.h5", "model.h5"])
def test_a_trainer_keeps_to_its_file_when_a_link_turns(project, turned):
    link, other = project.folder / "link.h5", write(project.folder / "other.h5", ["not yours"])
    link.symlink_to(project.model)
    file = StateFile(link)
    with file.locked(), suppress(seqlm.SeqlmError):
        (project.folder / turned).unlink(missing_ok=True)
        (project.folder / turned).symlink_to(other)
        with file.replacing() as (new, _):
            new["w"] = 1
    assert other.read_text() == "not yours\n"
    assert project.model.is_symlink() == (turned == "model.h5")


def test_a_full_disk_leaves_the_old_file_whole(project):
    project.train("--max-updates", 5)
    before, limits = project.model.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        result = project.attempt("--max-updates", 7)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.status == 1
    assert f"{project.model}: File too large" in result.err
    assert project.model.read_bytes() == before
    assert not leftovers(project)


def test_a_missing_folder_is_reported_before_any_work(project):
    result = project.attempt(model=project.folder / "absent" / "model.h5")
    assert "model.h5: cannot save here: No such file" in result.err.splitlines()[1]


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
@pytest.mark.parametrize("name", [".", "model.h5"])
def test_a_read_only_folder_or_file_is_reported_before_any_work(project, name):
    project.model.touch()
    (project.folder / name).chmod(0o555)
    try:
        error = project.attempt().err.splitlines()[1]
    finally:
        (project.folder / name).chmod(0o755)
    assert ("Permission denied" if name == "." else "read-only") in error


@pytest.mark.parametrize("validate", [False, True])
@pytest.mark.parametrize("rate", [1e4, 1e38])
def test_a_diverging_run_stops_with_advice_and_keeps_its_last_good_state(project, rate, validate):
    sgd = "--optimization-method", "sgd"
    project.train(*sgd, "--max-updates", 10, validate=validate)
    before = arrays(project.model, latest=True)
    result = project.attempt(*sgd, "--learning-rate", rate, validate=validate)
    assert result.status == 1
    assert "diverged" in result.err
    assert "lower --learning-rate" in result.err
    np.testing.assert_equal(arrays(project.model, latest=True), before)
    project.train(*sgd, "--learning-rate", 0.5, "--max-updates", 20, validate=validate)


@pytest.mark.parametrize("option", ["--training-set", "--validation-file"])
def test_an_empty_text_is_named(project, option):
    result = project.attempt(option, write(project.folder / "blank.txt", ["", " "]))
    assert "blank.txt: the text has no words" in result.err
    assert not project.model.exists()


def test_a_model_from_a_newer_seqlm_is_left_alone(project):
    with seqlm.open_state(project.model, "w") as state:
        state.attrs["seqlm_format_version"] = 99
    before = project.model.read_bytes()
    assert "upgrade seqlm" in project.attempt().err
    assert project.model.read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("mode", [(), ("--stream",)])
def test_a_line_of_a_million_words(project, mode):
    write(project.text, ["the cat often purrs " * 250_000])
    project.train(
        *mode, "--batch-size", 64, "--learning-rate", 1, "--max-epochs", 1, validate=False
    )
    assert seqlm.load(project.model).perplexity("the cat often purrs " * 50) < 2


@pytest.mark.slow
def test_fifty_kills_change_nothing(project):
    arguments = [str(argument) for argument in project.arguments(*ENDLESS, *RESTLESS)]
    project.train(*ENDLESS, "--max-updates", 1)
    moments = random.Random(0)
    for _ in range(50):
        before, deadline = record(project.model).updates, time.monotonic() + 200
        process = multiprocessing.get_context("fork").Process(target=main, args=[arguments])
        process.start()  # a fork has no need to import Aesara again
        try:
            while record(project.model).updates == before:
                assert process.is_alive()
                assert time.monotonic() < deadline
                time.sleep(0.05)
            time.sleep(moments.uniform(0, 0.1))
        finally:
            process.kill()
            process.join()
        seqlm.Network.from_file(project.model)
        assert len(leftovers(project)) <= 2  # the lock, and one unfinished save
    unbroken, end = project.folder / "unbroken.h5", record(project.model).updates + 5
    for path in (project.model, unbroken):
        project.train(*ENDLESS, "--max-updates", end, model=path)
    assert_same_run(project.model, unbroken)
    assert not leftovers(project)


@pytest.mark.slow
def test_144000_words_need_under_500_mb_beyond_the_model(project):
    words = np.char.add("w", np.arange(144_000 // 98 * 98 + 98).astype(str))
    write(project.text, map(" ".join, words.reshape(-1, 98)))
    options = "--architecture", "lstm300", "--batch-size", 64, "--max-updates", 2
    with project.start(*options, validate=False) as process:
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, process.stderr.read()
    size = 4 * seqlm.Network.from_file(project.model).params.total_size
    assert usage.ru_maxrss * 1024 < 3 * size + 500e6  # weights, gradients and Adagrad's sums
