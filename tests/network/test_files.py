"""Model files, TheanoLM's own among them."""

import os
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

import seqlm
from seqlm import IncompatibleStateError, Network, SeqlmWarning
from tests.models import ARCHITECTURES, LSTM, SENTENCES, build, describe, make_vocabulary, save

RELEASES = Path(__file__).with_name("releases")
THEANOLM = os.environ.get("SEQLM_TEST_THEANOLM")


def scores(network):
    return seqlm.TextScorer(network, use_shortlist=False).score_lines(SENTENCES)


@pytest.mark.parametrize("release", ["0.8.0", "1.2.0", "1.2.3", "1.3.2"])
def test_a_file_of_theanolms_scores_as_in_its_release(release, tmp_path):
    path, expected = RELEASES / f"{release}.h5", np.loadtxt(RELEASES / f"{release}.txt")
    before = path.read_bytes()
    network = Network.from_file(path)
    assert scores(network) == pytest.approx(expected, rel=1e-5)
    assert path.read_bytes() == before
    again = Network.from_file(save(network, tmp_path / "again.h5"))
    assert all(
        np.array_equal(v.get_value(), again.params[p].get_value())
        for p, v in network.params.items()
    )
    assert str(again.architecture) == str(network.architecture)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_network_survives_its_file_and_draws_nothing_to_load(name, dtype, tmp_path, monkeypatch):
    network = build(ARCHITECTURES[name], dtype=dtype)
    save(network, tmp_path / "model.h5")
    monkeypatch.setattr(np.random, "default_rng", None)
    loaded = Network.from_file(tmp_path / "model.h5")
    assert loaded.params.dtype == dtype
    for path, variable in network.params.items():
        assert np.array_equal(loaded.params[path].get_value(), variable.get_value())


def test_a_tied_model_also_stores_the_matrix_that_theanolm_expects(tmp_path):
    with h5py.File(save(build(ARCHITECTURES["tied"]), tmp_path / "model.h5")) as state:
        assert np.array_equal(state["layers/out/input/W"][()].T, state["layers/p/W"])


def test_a_model_on_absent_devices_runs_on_the_cpu(tmp_path):
    layers = ["gru size=5", "glu size=3"]
    split = [f"{layer} device=dev0 device=dev1" for layer in layers]
    with pytest.warns(SeqlmWarning, match="dev0"):
        path = save(build(describe(*split, output="hsoftmax device=dev1")), tmp_path / "model.h5")
        found = scores(Network.from_file(path))
    assert found == pytest.approx(scores(build(describe(*layers, output="hsoftmax"))))


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ("layers", "has no weights"),
        ("layers/h0/step_input/W", "step_input/W is missing"),
        ("vocabulary", "not a language model"),
        ("architecture/layers", "architecture/layers is missing"),
        ("architecture/layers/1", "architecture: nothing before out is named 'h0'"),
    ],
)
def test_an_incomplete_file_is_explained(missing, message, tmp_path):
    with h5py.File(save(build(), tmp_path / "model.h5"), "r+") as state:
        del state[missing]
    with pytest.raises(IncompatibleStateError, match=f"model.h5.*{message}"):
        Network.from_file(tmp_path / "model.h5")


def test_the_state_of_another_architecture_is_refused(tmp_path):
    path, other = (
        save(build(LSTM), tmp_path / "model.h5"),
        build(describe("lstm size=7 activation=relu")),
    )
    with seqlm.open_state(path) as state, pytest.raises(IncompatibleStateError, match="relu"):
        other.set_state(state)


@pytest.mark.slow
@pytest.mark.skipif(not THEANOLM, reason="set SEQLM_TEST_THEANOLM to the theanolm program")
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_theanolm_scores_a_model_that_seqlm_saved(name, tmp_path):
    network = build(ARCHITECTURES[name], make_vocabulary(num_classes=None if name == "tied" else 5))
    text, output = tmp_path / "text", tmp_path / "scores"
    text.write_text("\n".join(SENTENCES))
    flags = "floatX=float32,cxx=,optimizer=fast_compile,optimizer_excluding=AbstractConvCheck"
    command = [THEANOLM, "score", save(network, tmp_path / "model.h5"), text]
    command += ["--output", "utterance-scores", "--output-file", output, "--log-level", "warn"]
    subprocess.run(command, env={**os.environ, "THEANO_FLAGS": flags}, check=True)
    assert np.loadtxt(output) == pytest.approx(scores(network), rel=1e-5)


def test_set_state_takes_a_path(tmp_path):
    network = build()
    fresh = Network(network.architecture, network.vocabulary, initialize=False)
    fresh.set_state(save(network, tmp_path / "model.h5"))
    assert scores(fresh) == scores(network)
