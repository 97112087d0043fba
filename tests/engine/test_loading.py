"""Old weights and old variables in new `Parameters`, and draws of one's own."""

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from scipy import stats

import seqlm
from seqlm import nn, optim


@pytest.mark.parametrize("device", [None, pytest.param("xla:0", marks=pytest.mark.slow)])
def test_adopted_variables_train_and_resume_in_their_old_graph(device, tmp_path):
    if device:
        pytest.importorskip("jax")
    w, b, unnamed = aesara.shared(np.ones(2), "W"), aesara.shared(2.0, "b"), aesara.shared(3.0)
    cost, params = (w**2).sum() + b * unnamed, seqlm.Parameters(default_device=device)
    assert params.add("old/W", w) is w
    assert params.adopt([b, unnamed, b], "old") == {"old/b": b, "old/variable_1": unnamed}
    train = seqlm.function([], cost, updates=optim.SGD(0.25).updates(cost, params))
    with seqlm.open_state(tmp_path / "old.h5", "w") as h5:
        params.get_state(h5)
    assert [train(), train()] == [8, 0.5 + 1.25 * 2.5]
    assert isinstance(w.container.data, np.ndarray) == (device is None)
    params.set_state(tmp_path / "old.h5")
    assert train() == 8


def test_a_refused_adoption_adds_nothing():
    params, w = seqlm.Parameters(dtype="float32"), aesara.shared(np.float32(1))
    for variables, message in [
        ({"a": w, "b": w}, "b is the same variable as a"),
        ({"a": w, "a/b": w.clone()}, "one holds the other"),
        ([w, at.vector("x")], "x: expected a shared variable"),
        ([w, aesara.shared(1.0, "wide")], "wide is float64"),
    ]:
        with pytest.raises(seqlm.ArgumentError, match=message):
            params.adopt(variables)
    assert not params


@pytest.fixture
def params():
    params = seqlm.Parameters(seed=1)
    nn.Dense(params, "out", 2, 3)
    return params


def test_load_renames_joins_and_passes_over_training_state(params, tmp_path):
    old = {"fc_W1": np.ones((3, 1)), "fc_W2": np.zeros((3, 1)), "fc_b": np.arange(3.0), "x": 1}
    np.savez(tmp_path / "old.npz", **old, uidx=7, history_errs=[0.5], adam_fc_b=np.ones(3))
    rename = {r"W\d": lambda found: {"fc_W": np.hstack([*found.values()]).T}}
    report = params.load(tmp_path / "old.npz", rename | {"^fc_": "out/input/", "^x$": None})
    assert report == (["out/input/W", "out/input/b"], [], [])
    assert [v.get_value().tolist() for v in params.values()] == [[[1] * 3, [0] * 3], [0, 1, 2]]


def test_one_error_lists_all_that_does_not_fit_and_nothing_changes(params):
    old = {"out/input/b": np.ones(3), "out_W": np.ones((2, 3)), "extra": np.ones(9)}
    listing = r"missing: out/input/W \(2, 3\); is out_W meant\?\n.*out_W.*\n  unused: extra"
    with pytest.raises(seqlm.IncompatibleStateError, match=listing):
        params.load(old)
    with pytest.raises(seqlm.IncompatibleStateError, match="can transpose it"):
        params.load(old | {"out/input/W": np.ones((3, 2))}, partial=True)
    assert not params["out/input/b"].get_value().any()
    assert params.load(old, partial=True) == (["out/input/b"], ["out/input/W"], ["out_W", "extra"])
    for rename, message in [
        ({"nowhere": "x"}, "matches nothing"),
        ({"^out.*": "x"}, "makes a second x"),
        ({"(": "x"}, "no regular expression"),
        ({"W": lambda found: 1}, "returns a dict"),
    ]:
        with pytest.raises(seqlm.ArgumentError, match=message):
            params.load(old, rename)


def test_load_notices_a_cell_that_was_saved_with_other_options(tmp_path):
    saved, other = (
        nn.RNNCell(seqlm.Parameters(), "r", 1, 1, activation=a) for a in ("relu", "tanh")
    )
    with seqlm.open_state(tmp_path / "cell.h5", "w") as h5:
        saved.params.get_state(h5)
    with pytest.raises(seqlm.IncompatibleStateError, match="saved with activation='relu'"):
        other.params.load(tmp_path / "cell.h5")


def test_own_draws_have_their_distributions(params):
    random, chances = params.random, np.array([0.2, 0, 0.8])
    logits = np.tile(np.log(chances + 1e-300), (4000, 1))
    draws = [random.uniform("a", 4000), random.uniform("a", 4000), random.normal("b", (40, 100))]
    draws += [random.bernoulli("c", 4000, 0.3), random.categorical("d", logits)]
    uniform, again, normal, flips, picks = seqlm.function([], draws)()
    assert stats.kstest(uniform, "uniform").pvalue > 0.01 < stats.kstest(normal.flat, "norm").pvalue
    assert normal.dtype == "float32"
    assert abs(np.corrcoef(uniform, again)[0, 1]) < 0.05
    np.testing.assert_allclose(
        [flips.mean(), *np.bincount(picks) / 4000], [0.3, *chances], atol=0.03
    )


def test_own_draws_resume_and_follow_the_rows_of_the_whole_batch(params, tmp_path):
    x, random = at.matrix(), params.random
    steps, updates = aesara.scan(lambda _: random.uniform("step"), at.arange(3))
    draws = [random.normal("rows", x.shape, batch_axis=1), random.normal("weights", 3), steps]
    draw = seqlm.function([x], draws, updates=updates)
    draw(np.ones((2, 4)))
    with seqlm.open_state(tmp_path / "run.h5", "w") as h5:
        params.get_state(h5)
    rows, *common = draw(np.ones((2, 4)))
    params.set_state(tmp_path / "run.h5")
    random.set_rows(1, 2)
    np.testing.assert_equal(draw(np.ones((2, 2))), [rows[:, 1::2], *common])
    assert len(set(common[1])) == 3
