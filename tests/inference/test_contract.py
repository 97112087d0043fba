"""The kernels and the graph keep the same contract, for every type of layer."""

import re

import numpy as np
import pytest

from seqlm import ArgumentError, InputError, open_state
from seqlm.inference.predictor import KernelPredictor
from seqlm.model.layers import LAYER_TYPES
from seqlm.network.opening import as_predictor, open_predictor
from tests.models import (
    ARCHITECTURES,
    LSTM,
    ONLY_IN_WINDOWS,
    VARIANTS,
    build,
    describe,
    make_vocabulary,
    save,
)
from tests.network.reference import word_logprobs

OLD_CELLS = "recurrent_bias=true learn_initial_state=true"
MODELS = ARCHITECTURES | {
    "onehot": describe("rnn size=5").replace("projection", "onehot").replace(" size=6", ""),
    "normalized": VARIANTS["normalized"],
    "split": VARIANTS["split"],
    "old cells": describe(
        f"lstm size=5 peepholes=true gate_activation=hard_sigmoid {OLD_CELLS}",
        f"gru size=18 reset_after=false {OLD_CELLS}",
        "highwaytanh",
    ),
    "backward": describe(
        "gru size=3", f"lstm size=4 reverse_time=true peepholes=outside {OLD_CELLS}"
    ),
    "old glu": describe("glu release=1.2.0 kernel_size=4 depth=2", "glu release=1.2.3 size=8"),
    "glu ahead": describe("glu release=1.2.3 size=2 filter_size=7"),
    "joined": describe("gru size=3", "fc input=p activation=leakyrelu", output="softmax input=h0"),
}
WORD_IDS = np.random.default_rng(0).integers(15, size=(6, 4))
MASK = np.arange(6)[:, None] < [6, 1, 4, 0]


def test_every_type_of_layer_is_tried():
    tried = set(re.findall(r"layer type=(\w+)", "".join(MODELS.values())))
    assert tried == set(LAYER_TYPES) - ONLY_IN_WINDOWS


def opened(path, **options):
    with open_state(path) as state:
        return open_predictor(state, **options)


def results(predictor):
    """Of two stretches, the second from the state that the first left."""
    states = np.zeros((4, predictor.state_size), predictor.dtype)
    first, states = predictor.run(states, WORD_IDS, MASK)
    second, final = predictor.run(states, WORD_IDS[:2], np.ones((2, 4), bool))
    features = np.concatenate([first[MASK], *second])
    normalizers, logprobs = predictor.normalizers(features), predictor.distribution(features)
    pairs = predictor.score(features, normalizers, *np.indices(logprobs.shape).reshape(2, -1))
    assert pairs.dtype == "float64"
    sentence = predictor.score_sequence(WORD_IDS[:, 0])
    return features, states, final, normalizers, logprobs, pairs, sentence


@pytest.mark.parametrize("name", MODELS)
def test_the_kernels_give_what_the_graph_gives(name, tmp_path):
    vocabulary = make_vocabulary(num_classes=5) if name == "gru" else make_vocabulary(shortlist=9)
    dtype, exclude_unk = "float64" if name == "bgru" else "float32", name in ("relu", "hsoftmax")
    network = build(MODELS[name], vocabulary, dtype=dtype, exclude_unk=exclude_unk)
    path = save(network, tmp_path / "model.h5")
    kernels, rounded = (
        opened(path, exclude_unk=exclude_unk, precision=precision) for precision in (None, "int8")
    )
    assert isinstance(kernels, KernelPredictor)
    graph = results(as_predictor(network))
    for found, roughly, expected in zip(results(kernels), results(rounded), graph, strict=True):
        tolerance = 1e-4 if dtype == "float32" else 1e-12
        assert np.ptp(expected[expected > -99]) > 0.01
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
        assert np.allclose(roughly, expected, atol=0.1 * np.std(expected[expected > -99]) + 0.1)


def test_a_layer_that_only_reads_backwards_has_no_state_and_gives_the_references_scores(tmp_path):
    network = build(describe("lstm size=4 reverse_time=true"))
    predictor, ids = opened(save(network, tmp_path / "model.h5")), WORD_IDS[:, 0]
    assert predictor.state_size == 0
    assert predictor.score_sequence(ids) == pytest.approx(word_logprobs(network, ids), abs=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_nothing_to_score_is_no_error(name, tmp_path):
    predictor = opened(save(build(MODELS[name]), tmp_path / "model.h5"))
    assert predictor.score_sequence([3]).shape == predictor.score_sequence([]).shape == (0,)
    if not predictor.causal:
        with pytest.raises(ArgumentError, match="bidirectional"):
            predictor.start()
        return
    none = predictor.advance(predictor.start(0), [])
    assert none.shape == (0, predictor.width) and len(predictor.logprobs(none, [], [])) == 0
    assert predictor.class_logprobs(none).shape == (0, predictor.num_classes)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda p, h: p.advance(h, [0, 99]), "word ids from 0 to 14, found 99"),
        (lambda p, h: p.advance(h[:, 1:], [0, 1]), "the histories"),
        (lambda p, h: p.logprobs(h, [2], [0]), "the rows"),
        (lambda p, h: p.logprobs(h, [0, 1], [0]), "the words"),
        (lambda p, h: p.logprobs(h[:, 1:], [0], [0]), "the features"),
        (lambda p, h: p.score(h[:, :7], h[:, 0], [0], [-1]), "the classes"),
        (lambda p, h: p.run(h[:, :14], WORD_IDS, MASK), "the states"),
        (lambda p, h: p.run(h[:, :14], WORD_IDS[:, :2], MASK), "the mask"),
    ],
)
def test_no_wrong_shape_or_index_reaches_a_kernel(misuse, message, tmp_path):
    predictor = opened(save(build(LSTM), tmp_path / "model.h5"))
    with pytest.raises(InputError, match=message):
        misuse(predictor, predictor.start(2))
