import copy
import pickle
import shutil

import numpy as np
import pytest

import seqlm
from seqlm import estimator, nn, optim
from seqlm.estimator import DynamicRNNEstimator, RunConfig
from seqlm.kernels.threads import _limit
from tests.fixtures import scripts

SEEDED = RunConfig(tf_random_seed=3)
RANDOM = np.random.default_rng(0)
X, Y, LENGTHS = RANDOM.normal(size=(5, 27, 2)), RANDOM.normal(size=(5, 27)), [27, 3, 9, 1, 20]
REAL = np.arange(27) < np.array(LENGTHS)[:, None]


def regressor(**options):
    defaults = {"cell_type": "lstm", "optimizer_type": "Momentum", "config": SEEDED}
    return estimator.multi_value_rnn_regressor(4, **defaults | options)


def weights_of(model):
    return {path: variable.get_value() for path, variable in model.params.items()}


def test_predicting_in_pieces_equals_predicting_at_once():
    model = regressor(num_rnn_layers=2).fit(X, Y, steps=2)
    whole, state, pieces = model.predict(X), None, []
    for piece in np.split(X, [4, 5, 16], axis=1):
        result = model.predict({"inputs": piece, "initial_state": state}, batch_size=2)
        pieces.append(result["predictions"])
        state = result["state"]
    np.testing.assert_allclose(np.concatenate(pieces, 1), whole["predictions"], atol=1e-6)
    np.testing.assert_allclose(state, whole["state"], atol=1e-6)


def test_padding_reaches_neither_training_nor_the_state():
    rows, targets = ([row[:n] for row, n in zip(a, LENGTHS, strict=True)] for a in (X, Y))
    features = {"inputs": np.where(REAL[..., None], X, np.nan), "sequence_length": LENGTHS}
    padded = regressor().fit(features, np.where(REAL, Y, np.nan), steps=3)
    ragged = regressor().fit(rows, targets, steps=3)
    np.testing.assert_equal(weights_of(padded), weights_of(ragged))
    together, alone = padded.predict(features), ragged.predict(rows[1:2])
    np.testing.assert_allclose(together["predictions"][1, :3], alone["predictions"][0], atol=1e-6)
    np.testing.assert_allclose(together["state"][1][1], alone["state"][1][0], atol=1e-6)
    assert not together["predictions"][~REAL].any()


def test_a_plain_rnn_with_weights_and_named_features_matches_numpy():
    params = seqlm.Parameters(seed=1, dtype="float64")
    column = estimator.regression_target("y", "w", label_dimension=2)
    keys = {"inputs_key": "x", "sequence_length_key": "n", "initial_state_key": "h"}
    model = DynamicRNNEstimator(nn.RNNCell(params, "r", 2, 3), column, "SGD", name="top", **keys)
    state, weights, targets = RANDOM.normal(size=(5, 3)), np.arange(5.0), {"y": Y[:, :2]}
    features = {"x": X, "n": LENGTHS, "h": (state,), "w": weights}
    found = weights_of(model.partial_fit(features, targets))
    for time in range(27):
        new = X[:, time] @ found["r/layer_input/W"] + state @ found["r/step_input/W"]
        state = np.where(REAL[:, [time]], np.tanh(new + found["r/layer_input/b"]), state)
    expected = state @ found["top/output/input/W"] + found["top/output/input/b"]
    assert found["top/output/input/b"].all()  # the output map is trained too
    np.testing.assert_allclose(model.predict(features)["predictions"], expected)
    loss = np.average(((expected - targets["y"]) ** 2).mean(1), weights=weights)
    assert model.evaluate(features, targets) == {"loss": pytest.approx(loss), "global_step": 1}


@pytest.mark.parametrize("classes", [2, 4])
def test_a_classifier_s_metrics_agree_with_its_probabilities(classes):
    labels, weights = RANDOM.integers(classes, size=Y.shape), np.abs(Y)
    model = estimator.multi_value_rnn_classifier(classes, 3, nn.GRUCell, weight_column_name="w")
    features = {"inputs": X, "w": weights}
    probabilities = model.fit(features, labels).predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(2), 1, 1e-6)
    predictions = model.predict(X)["predictions"]
    np.testing.assert_array_equal(predictions, probabilities.argmax(2))
    losses = -np.log(np.take_along_axis(probabilities, labels[..., None], 2))[..., 0]
    found = model.evaluate(features, labels, batch_size=2)
    assert found["loss"] == pytest.approx(np.average(losses, weights=weights), 1e-5)
    assert found["accuracy"] == pytest.approx(np.average(predictions == labels, weights=weights))


def test_model_dir_resumes_exactly_and_predicts_without_fitting(tmp_path):
    unbroken = regressor().fit(X, Y, steps=7, batch_size=2)
    first = regressor(model_dir=tmp_path / "new").fit(X, Y, steps=4, batch_size=2)
    regressor(model_dir=tmp_path / "new").fit(X, Y, max_steps=7, batch_size=2)
    np.testing.assert_equal(weights_of(first), weights_of(unbroken))
    assert first.fit(X, Y, max_steps=5).evaluate(X, Y)["global_step"] == 7
    np.testing.assert_equal(regressor(model_dir=tmp_path / "new").predict(X), unbroken.predict(X))
    with pytest.raises(seqlm.IncompatibleStateError, match="5 weight arrays"):
        regressor(model_dir=tmp_path / "new", num_rnn_layers=2).fit(X, Y)


def test_a_generator_feeds_until_it_ends_with_saves_and_a_cap_on_threads(tmp_path):
    def batches():
        for _ in range(5):
            yield X, Y
            with seqlm.open_state(tmp_path / "model.h5") as state:
                seen.append((state["seqlm/optimizer"].attrs["iterations"], _limit.get()))

    seen, config = [], RunConfig(save_checkpoints_steps=2)
    model = regressor(model_dir=tmp_path, config=config, parallel_iterations=1)
    model.fit(input_fn=batches)
    assert seen == [(steps, 1) for steps in (0, 2, 2, 4, 4)]
    assert model.fit(X, Y, batch_size=2).evaluate(X, Y)["global_step"] == 8


def test_swap_memory_recomputes_and_changes_no_result():
    kept, swapped = (regressor(swap_memory=flag).fit(X, Y, steps=2) for flag in (False, True))
    for path, value in weights_of(kept).items():
        np.testing.assert_allclose(weights_of(swapped)[path], value, atol=1e-6)
    nodes = swapped._run.fitted_model()._compiled["update", False].maker.fgraph.apply_nodes
    assert any(getattr(node.op, "recompute", False) for node in nodes)


def test_clipping_is_by_the_global_norm():
    model = regressor(optimizer_type=optim.SGD, learning_rate=1, gradient_clipping_norm=0.01)
    before = weights_of(model.fit(X, Y, steps=1))
    moves = [value - before[path] for path, value in weights_of(model.partial_fit(X, Y)).items()]
    assert np.sqrt(sum((move**2).sum() for move in moves)) == pytest.approx(0.01, 1e-3)


def test_divergence_stops_and_the_checkpoint_stays(tmp_path):
    model = regressor(model_dir=tmp_path, gradient_clipping_norm=None).fit(X, Y, steps=2)
    before = weights_of(model)
    model.optimizer.learning_rate = 1e30
    with pytest.raises(seqlm.NumberError, match="diverged"):
        model.fit(X, Y, steps=50)
    np.testing.assert_equal(weights_of(model), before)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ({"words": X}, [0] * 5, "no 'inputs'"),
        (X[0, 0], [0], r"expected \(batch, time, size\)"),
        ([], [], "no sequences"),
        ([X[0], Y[0]], [0, 0], "several sizes"),
        ({"inputs": X, "sequence_length": [28] * 5}, [0] * 5, "has 27 steps, not 28"),
        ({"inputs": X, "sequence_length": [1, 0, 1, 1, 1]}, [0] * 5, "sequence 1 is empty"),
        ({"inputs": X, "initial_state": Y}, [0] * 5, r"sizes \[4\]"),
        (X * np.inf, [0] * 5, "infinity"),
        (X, [0] * 4, "expected shape"),
        (X, [3] * 5, "classes from 0 to 2, found 3"),
        (X, ["a"] * 5, "expected 3 labels, found 1"),
    ],
)
def test_bad_data_is_named(x, y, message):
    with pytest.raises(seqlm.InputError, match=message):
        estimator.single_value_rnn_classifier(3, 4).fit(x, y)


def test_bad_calls_are_named():
    for call, message in [
        (lambda: regressor().predict(X), "not been fitted"),
        (lambda: regressor().predict_proba(X), "no probabilities"),
        (lambda: regressor().fit(X), "targets are missing"),
        (lambda: regressor().fit(X, Y, steps=1, max_steps=1), "not both"),
        (lambda: regressor(cell_type="peephole"), "basic_rnn, lstm, gru"),
        (lambda: regressor(optimizer_type="Ftrl"), "SGD, Momentum"),
        (lambda: regressor(dtype="int32"), "float32 or float64"),
    ]:
        with pytest.raises(seqlm.SeqlmError, match=message):
            call()


def test_a_reopened_model_predicts_with_its_averaged_weights(tmp_path):
    def opened():
        optimizer = optim.SGD(0.5, average_from=0)
        cell = nn.GRUCell(seqlm.Parameters(seed=1), "gru", 2, 3)
        return DynamicRNNEstimator(cell, estimator.regression_target(), optimizer, tmp_path)

    assert opened().fit(X, Y, steps=3).evaluate(X, Y) == opened().evaluate(X, Y)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_trains_on_alone(duplicate):
    model = regressor().fit(X, Y, steps=2, batch_size=2)
    twin = duplicate(model).fit(X, Y, steps=2, batch_size=2)
    np.testing.assert_equal(weights_of(model.fit(X, Y, steps=2, batch_size=2)), weights_of(twin))


def test_a_checkpoint_still_predicts_without_its_training_state(tmp_path, command):
    fitted = regressor(model_dir=tmp_path / "whole").fit(X, Y, steps=2)
    paths = tmp_path / "whole/model.h5", tmp_path / "model.h5"
    assert command("convert", *paths, "--strip-training-state").status == 0
    np.testing.assert_equal(regressor(model_dir=tmp_path).predict(X), fitted.predict(X))


def test_a_single_value_reads_each_direction_at_its_own_end():
    def cell(params, size):
        lower = nn.GRUCell(params, "lower", size, 2)
        pair = (nn.GRUCell(params, path, 2, units) for path, units in (("f", 2), ("b", 3)))
        return nn.StackedCell([lower, nn.BidirectionalCell(*pair)])

    x = [np.arange(length) / 3 for length in (5, 1, 3)]
    model = DynamicRNNEstimator(cell, estimator.regression_target(), "SGD").fit(x, [1, 2, 3])
    found = model.predict(x)
    _, ((forward,), (backward,)) = found["state"]
    w, b = (model.params[f"model/output/input/{name}"].get_value() for name in "Wb")
    wanted = np.hstack([forward, backward]) @ w + b
    np.testing.assert_allclose(found["predictions"], wanted[:, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("version", "predicted"),
    [
        (1, [0.27242357, 0.20463768, 0.09952845, 0.02609809]),
        (3, [0.20628926, 0.24101041, 0.26839375, 0.35743642]),
    ],
)
def test_a_stored_bidirectional_model_predicts_what_it_did(version, predicted, tmp_path):
    name = f"estimator-v{version}"
    shutil.copy(scripts.FOLDER / f"{name}.h5", tmp_path)
    model = scripts.bidirectional_estimator(tmp_path, name)
    np.testing.assert_allclose(model.predict(scripts.INPUTS)["predictions"], predicted, atol=1e-6)
    model.fit(scripts.INPUTS, [0, 1, 2, 3], steps=1)
    pair = model, scripts.bidirectional_estimator(tmp_path, name)
    np.testing.assert_array_equal(*(m.predict(scripts.INPUTS)["predictions"] for m in pair))
    with seqlm.open_state(tmp_path / f"{name}.h5") as h5:
        assert h5.attrs["seqlm_format_version"] == version


def test_a_copy_draws_the_same_zoneout_masks():
    def cell(params, size):
        return nn.ZoneoutCell(nn.GRUCell(params, "gru", size, 8), zoneout_states=0.5)

    data = scripts.INPUTS, [0, 1, 2, 3]
    model = DynamicRNNEstimator(cell, estimator.regression_target(), "SGD").fit(*data)
    pair = copy.deepcopy(model), model
    np.testing.assert_array_equal(*(m.fit(*data).predict(data[0])["predictions"] for m in pair))


def test_momentum_is_refused_where_it_would_do_nothing():
    with pytest.raises(seqlm.ArgumentError, match="Adam has no momentum"):
        estimator.single_value_rnn_regressor(2, optimizer_type="Adam", momentum=0.9)
