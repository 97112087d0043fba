"""A folder with a tiny corpus and architecture, and ways to train on it."""

import os
import subprocess
import sys
import time

import h5py
import numpy as np

import seqlm
from seqlm.model.groups import LATEST
from seqlm.training import History
from seqlm.training.history import Record
from tests.models import describe

DROPOUT = describe("lstm size=8 drop_inputs=0.1 drop_states=0.2 drop_outputs=0.1")
ANIMALS, DEEDS = ["cat", "dog", "hen", "fox"], ["purrs", "barks", "clucks", "hides"]


def sentences(count, seed=0):
    """Each animal has its own deed, which only a model with a memory can predict."""
    random = np.random.default_rng(seed)
    for kind, adverbs in zip(*random.integers(4, size=(2, count)), strict=True):
        yield " ".join(["the", ANIMALS[kind], *["often"] * adverbs, DEEDS[kind]])


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


class Project:
    """An epoch has 10 updates of sentences. Later options override the ones given here."""

    def __init__(self, folder, command=None):
        self.folder, self.command, self.model = folder, command, folder / "model.h5"
        self.text = write(folder / "train.txt", sentences(40))
        self.valid = write(folder / "valid.txt", sentences(12, seed=1))
        self.architecture = write(folder / "tiny.arch", [DROPOUT])

    def arguments(self, *options, model=None, validate=True):
        return [
            *("train", model or self.model, "--training-set", self.text),
            *("--architecture", self.architecture, "--batch-size", 4, "--random-seed", 1),
            *(("--validation-file", self.valid, "--validation-frequency", 2) if validate else ()),
            *options,
        ]

    def attempt(self, *options, **how):
        return self.command(*self.arguments(*options, **how))

    def train(self, *options, **how):
        result = self.attempt(*options, "--debug", **how)
        assert result.status == 0, result.err
        return result

    def start(self, *options, launcher=(), model=None, validate=True, **process):
        arguments = map(str, self.arguments(*options, model=model, validate=validate))
        return subprocess.Popen(
            [*launcher, sys.executable, "-m", "seqlm", *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            **process,
        )

    def finish(self, *options, **how):
        """Train in another process."""
        process = self.start(*options, **how)
        _, err = process.communicate(timeout=300)
        assert process.returncode == 0, err
        return err


def wait_for(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.05)


def arrays(path, latest=False):
    """The weights and the slots of the model, or of the point to resume from."""
    found = {}

    def note(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = item[()]

    with seqlm.open_state(path) as state:
        (state[LATEST] if latest and LATEST in state else state)["layers"].visititems(note)
    return found


def record(path):
    with seqlm.open_state(path) as state:
        return Record.from_state(state)


def history(path):
    with seqlm.open_state(path) as state:
        return History.from_state(state)


def assert_same_run(first, second, tolerance=0):
    for latest in (False, True):
        ours, theirs = arrays(first, latest), arrays(second, latest)
        assert ours.keys() == theirs.keys()
        for name in ours:
            np.testing.assert_allclose(ours[name], theirs[name], 0, tolerance, err_msg=name)
    ours, theirs = history(first), history(second)
    for column in ("update", "count", "loss", "learning_rate", "gradient_norm"):
        np.testing.assert_allclose(ours.training[column], theirs.training[column], tolerance)
    np.testing.assert_allclose(ours.validation["cost"], theirs.validation["cost"], tolerance)
