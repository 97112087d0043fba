"""Every command gives the CPU's results on a device, and on two."""

import h5py
import numpy as np
import pytest

from seqlm.core import contexts
from seqlm.lattice import write_slf
from seqlm.model import shards
from tests import models
from tests.engine.xla.support import compilations
from tests.lattice.examples import random_lattice, written

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_fallback")]
ONE, TWO = ["--default-device=xla:1"], ["--contexts=dev0->xla:0;dev1->xla:1"]
SPLIT = "device=dev0 device=dev1"
CAUSAL = ["dropout dropout_rate=0.3", "lstm size=6", "glu size=4 filter_size=2", "highway"]
CASES = {
    "sharded": (
        models.describe(f"gru size=5 {SPLIT}", "fc size=4 device=dev1", output=f"softmax {SPLIT}"),
        TWO,
        ["--cost=nce", "--num-noise-samples=3"],
    ),
    "hsoftmax": (
        models.describe(*CAUSAL, "add input=p size=4", output="hsoftmax"),
        ONE,
        ["--l2-regularization=0.01"],
    ),
    "bidirectional": (
        models.describe("blstm size=4", "bgru size=4 candidate_activation=relu"),
        ONE,
        ["--cost=blackout", "--num-noise-samples=3", "--noise-sharing=seq"],
    ),
}
TRAIN = (
    "--training-set text --validation-file text --architecture arch --batch-size 2 "
    "--random-seed 1 --stopping-criterion epoch-count --max-epochs 1 --validation-frequency 1 "
    "--optimization-method sgd --learning-rate 0.5"
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_text("\n".join(models.SENTENCES) + "\n")
    (tmp_path / "a.slf").write_text(written(write_slf, random_lattice(0, models.WORDS[:5])))
    yield tmp_path
    contexts.set_contexts(None)


def tokens(text):
    def parsed(token):
        try:
            return float(token)
        except ValueError:
            return token

    return [parsed(token) for token in text.split()]


@pytest.mark.parametrize("case", CASES)
def test_commands_match_the_cpu(command, folder, case):
    description, device, options = CASES[case]
    (folder / "arch").write_text(description)

    def run(*arguments):
        with compilations() as compiled:
            result = command(*arguments)
        assert result.status == 0, result.err
        if device[0] in arguments:
            assert compiled and "CPU" not in result.err, result.err
        return tokens(result.out)

    run("train", "cpu.h5", *TRAIN.split(), *options)
    run("train", "xla.h5", *TRAIN.split(), *options, *device)
    with h5py.File("cpu.h5") as expected, h5py.File("xla.h5") as found:
        names = []
        expected["layers"].visit(names.append)
        for name in (f"layers/{name}" for name in names):
            if isinstance(expected[name], h5py.Dataset):
                np.testing.assert_allclose(found[name], expected[name], atol=1e-5, err_msg=name)
        assert len(shards.datasets(found, "layers/out/input/W")) == 1 + (case == "sharded")
    jobs = ["score xla.h5 text --output utterance-scores"]
    if case != "bidirectional":
        jobs += ["sample xla.h5 --num-sentences 3 --random-seed 1"]
        jobs += ["decode xla.h5 --lattices a.slf --output full --lm-scale 1"]
    for job in jobs:
        expected = run(*job.split())
        assert expected and run(*job.split(), *device) == pytest.approx(expected, abs=1e-4)
