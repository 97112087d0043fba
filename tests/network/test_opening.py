"""A stored model runs on the kernels, until something needs the graph."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from seqlm import ArgumentError, SeqlmWarning, load
from seqlm.network.opening import as_predictor, network_of
from tests.models import ARCHITECTURES, LSTM, build, describe, save

SENTENCE = [12, 3, 7, 1, 13]


def open_predictor(path, **options):
    return load(path, **options).scorer.predictor


@pytest.fixture
def path(tmp_path):
    return save(build(LSTM), tmp_path / "model.h5")


@pytest.mark.parametrize("name", ["gru", "glu", "hsoftmax", "tied", "blstm"])
def test_the_network_is_the_one_that_was_loaded_though_the_file_is_gone(name, tmp_path):
    original = build(ARCHITECTURES[name], seed=7)
    predictor = open_predictor(save(original, tmp_path / "model.h5"))
    (tmp_path / "model.h5").unlink()
    params = network_of(predictor).params
    assert (list(params), params.random.seed) == (list(original.params), 7)
    assert all((params[p].get_value() == original.params[p].get_value()).all() for p in params)


def test_scores_follow_a_change_to_the_networks_weights(path):
    predictor = open_predictor(path)
    for variable in network_of(predictor).params.values():
        variable.set_value(variable.get_value() * 0)
    assert predictor.score_sequence(SENTENCE) == pytest.approx([-np.log(15)] * 4)


def test_int8_leaves_the_file_and_the_network_unrounded(path):
    before, predictor = path.read_bytes(), open_predictor(path, precision="int8")
    scores = predictor.score_sequence(SENTENCE)
    assert 0 < abs(scores - open_predictor(path).score_sequence(SENTENCE)).max() < 0.1
    weights = (n.params["layers/out/input/W"] for n in (network_of(predictor), build(LSTM)))
    assert np.array_equal(*(variable.get_value() for variable in weights))
    assert (predictor.score_sequence(SENTENCE) == scores).all() and path.read_bytes() == before


def test_what_int8_cannot_do_is_refused(path):
    with pytest.raises(ArgumentError, match="float32, float64, int8"):
        open_predictor(path, precision="int4")
    with pytest.raises(ArgumentError, match="only on the CPU"):
        open_predictor(path, precision="int8", device="cuda0")
    with pytest.raises(ArgumentError, match="dropout"):
        as_predictor(open_predictor(path, precision="int8"), dropout=True)


def test_a_device_that_is_named_and_absent_is_not_passed_over_in_silence(path, monkeypatch):
    monkeypatch.setenv("THEANO_FLAGS", "device=nowhere")
    with pytest.warns(SeqlmWarning, match="nowhere"):
        open_predictor(path)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_predictor_survives_pickling(path, precision):
    predictor = open_predictor(path, precision=precision)
    copy = pickle.loads(pickle.dumps(predictor))
    assert (copy.score_sequence(SENTENCE) == predictor.score_sequence(SENTENCE)).all()


@pytest.mark.parametrize("engine", ["kernels", "graph"])
def test_threads_may_share_a_predictor(engine, tmp_path):
    network = build(describe("lstm size=96"))
    path = save(network, tmp_path / "model.h5")
    predictor = as_predictor(network) if engine == "graph" else open_predictor(path)
    sentences = [np.random.default_rng(n).integers(15, size=2 + n % 30) for n in range(300)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(predictor.score_sequence, sentences))
    assert all(map(np.array_equal, together, map(predictor.score_sequence, sentences)))
