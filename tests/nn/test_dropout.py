import aesara
import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm import nn
from tests import reference
from tests.nn.cells import MaskReporter, ThreeStateCell, evaluate, stepped

ONES = np.ones((3, 50, 40))


def assert_is_mask(values, rate):
    np.testing.assert_allclose(np.unique(values), [0, 1 / (1 - rate)] if rate else [1])
    assert abs((values == 0).mean() - rate) < 0.04


@pytest.mark.parametrize("name", ["drop_inputs", "drop_outputs", "vardrop_inputs"])
def test_a_mask_lasts_for_one_sequence_and_row(name, params):
    cell = nn.VariationalDropoutCell(MaskReporter(params, "c", 40), **{name: 0.25})
    function = seqlm.function([], nn.unroll(cell, ONES, training=True)[0])
    first, second = function(), function()
    assert_is_mask(first, 0.25)
    assert (first == first[0]).all()
    assert (first[0, 0] != first[0, 1]).any()
    assert (first != second).any()
    np.testing.assert_array_equal(evaluate(nn.unroll(cell, ONES))[0], ONES)


@pytest.mark.parametrize(
    ("given", "rates"),
    [
        (0.5, [0.5, 0, 0.5, 0]),
        ((0.2, 0.5), [0.2, 0.5, 0.2, 0.5]),
        (((0, 0.5), 0.2), [0, 0.5, 0.2, 0]),
        ((0.1, 0.2, 0.3, 0.4), [0.1, 0.2, 0.3, 0.4]),
    ],
)
def test_each_state_of_each_layer_gets_its_rate(given, rates, params):
    stack = nn.StackedCell(MaskReporter(params, path, 40) for path in "ab")
    cell = nn.VariationalDropoutCell(stack, drop_states=given, drop_inputs=0.5)
    outputs, *masks = evaluate(nn.unroll(cell, ONES, training=True))
    assert_is_mask(outputs, 0.75)  # both layers' inputs
    for mask, rate in zip(masks, rates, strict=True):
        assert_is_mask(mask, rate)
    assert (masks[0] != masks[2]).any()


@pytest.mark.parametrize("cls", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_fused_and_stepped_cells_drop_alike(cls, xs, mask):
    found = []
    for kind in (cls, stepped(cls)):
        base = kind(seqlm.Parameters(seed=1, dtype="float64"), "c", 3, 5)
        rates = (0.3,) * len(base.state_sizes)
        cell = nn.VariationalDropoutCell(base, drop_inputs=0.2, drop_states=rates, drop_outputs=0.2)
        outputs, state = nn.unroll(cell, xs, mask=mask, training=True)
        found.append(evaluate(outputs, state, aesara.grad(outputs.sum(), [*base.params.values()])))
    for fused, scanned in zip(*found, strict=True):
        np.testing.assert_allclose(fused, scanned, atol=1e-12)


def test_each_gate_can_have_its_own_masks(params, xs):
    class Spy(nn.LSTMCell):
        def step(self, x, state, masks):
            self.seen = masks[0]
            return super().step(x, state, masks)

    base = Spy(params, "c", 3, 5)
    cell = nn.VariationalDropoutCell(base, drop_states=0.5, per_gate=True)
    outputs, masks = evaluate(nn.unroll(cell, xs, training=True)[0], base.seen)
    w, b, u = reference.weights_of(base)

    def step(x, state):
        fed = [(state[0] * m) @ block for m, block in zip(masks, np.split(u, 4, 1), strict=True)]
        return reference.lstm_step(x, state, w, b + np.hstack(fed), 0 * u)

    assert len({mask.tobytes() for mask in masks}) == 4
    np.testing.assert_allclose(outputs, reference.run(step, xs, (np.zeros((4, 5)),) * 2)[0])


def test_per_gate_input_masks_reach_a_gru(params, xs):
    base = nn.GRUCell(params, "c", 3, 5, reset_after=False)
    faint = nn.VariationalDropoutCell(base, drop_inputs=1e-12, drop_states=1e-12, per_gate=True)
    strong = nn.VariationalDropoutCell(base, drop_inputs=0.5, per_gate=True)
    plain, same, other = evaluate(
        *(nn.unroll(c, xs, training=True)[0] for c in (base, faint, strong))
    )
    np.testing.assert_allclose(same, plain)
    assert not np.allclose(other, plain)


def test_stepping_by_hand_keeps_masks_until_reset(params):
    cell = nn.VariationalDropoutCell(MaskReporter(params, "c", 40), drop_inputs=0.5)
    first, state = cell(ONES[0], training=True)
    second, _ = cell(ONES[0], state, training=True)
    function = seqlm.function([], [first, second])
    before = function()
    np.testing.assert_array_equal(before[0], before[1])
    np.testing.assert_array_equal(function(), before)
    np.testing.assert_array_equal(evaluate(cell(ONES[0]))[0], ONES[0])
    cell.reset()
    assert (function()[0] != before[0]).any()
    assert np.not_equal(*evaluate(first, cell(ONES[0], training=True)[0])).any()


def test_zoneout_keeps_old_values_at_its_rate(params):
    class Counter(nn.Cell):
        def step(self, x, state, masks):
            return x, (state[0] + 1,)

    cell = nn.ZoneoutCell(Counter(params, "c", 40, (40,)), zoneout_outputs=0.3, zoneout_states=0.4)
    xs = np.arange(1.0, 11)[:, None, None] * np.ones((50, 40))
    outputs, counts = evaluate(nn.unroll(cell, xs, training=True))
    kept = outputs != xs
    np.testing.assert_array_equal(outputs[kept], np.concatenate([0 * xs[:1], outputs[:-1]])[kept])
    assert abs(kept.mean() - 0.3) < 0.02
    assert abs(counts.mean() - 6) < 0.15
    assert abs(counts.var() - 2.4) < 0.3  # binomial, so drawn anew at each step
    np.testing.assert_array_equal(evaluate(nn.unroll(cell, xs))[1], 10)


def test_an_own_cell_works_inside_every_modifier(params, xs, mask):
    def modified(path):
        cell = nn.ZoneoutCell(ThreeStateCell(params, path, 3), zoneout_outputs=0.2)
        cell = nn.VariationalDropoutCell(cell, drop_states=(0.1, 0.2, 0.3), drop_inputs=0.1)
        return nn.ZoneoutCell(nn.ResidualCell(nn.StackedCell([cell])), zoneout_states=0.2)

    x = at.dtensor3()
    cell = nn.BidirectionalCell(modified("f"), modified("b"))
    cost = at.sin(nn.unroll(cell, x, mask=mask, training=True)[0]).sum()
    function = seqlm.function([x], [cost, aesara.grad(cost, x)], no_default_updates=True)
    reference.assert_gradients(lambda x: function(x)[0], [xs], function(xs)[1:])


def test_word_dropout_decides_once_for_a_word_and_row(params):
    embed = nn.Embedding(
        params, "e", 40, 2, drop_words=0.25, initializer=nn.initializers.Constant(1)
    )
    words = np.tile(np.arange(40)[:, None], (2, 50))
    dropped, whole = evaluate(embed(words, training=True), embed(words))
    assert_is_mask(dropped, 0.25)
    assert (whole == 1).all()
    np.testing.assert_array_equal(dropped[:40, :, 0], dropped[40:, :, 1])
    assert (dropped[:, 0] != dropped[:, 1]).any()


@pytest.mark.parametrize("variational", [False, True])
def test_dropout_layer(variational, params):
    dropout = nn.Dropout(params, "d", 0.4, variational=variational)
    dropped, whole = evaluate(dropout(ONES, training=True), dropout(ONES))
    assert_is_mask(dropped, 0.4)
    assert (dropped[0] == dropped[1]).all() == variational
    assert (whole == 1).all()


def test_masks_follow_the_row_in_the_whole_batch(params):
    dropped = nn.Dropout(params, "d", 0.5)(x := at.dtensor3(), training=True)
    function = seqlm.function([x], dropped, no_default_updates=True)
    whole = function(ONES)
    params.random.set_rows(1, 2)
    np.testing.assert_array_equal(function(ONES[:, 1::2]), whole[:, 1::2])


def test_monte_carlo_averages_probabilities():
    draws = iter(np.log([[0.1, 0.5], [0.3, 0.1]]))
    found = nn.monte_carlo_logprobs(lambda: next(draws), samples=2)
    np.testing.assert_allclose(np.exp(found), [0.2, 0.3])


@pytest.mark.parametrize("rate", [1, -0.1, float("nan"), "0.5", None])
@pytest.mark.parametrize("name", ["drop_inputs", "drop_states", "drop_outputs"])
def test_bad_rates_are_refused(name, rate, params):
    with pytest.raises(ValueError, match=name):
        nn.VariationalDropoutCell(nn.GRUCell(params, "c", 1, 1), **{name: rate})


def test_a_bidirectional_base_is_refused(params):
    cell = nn.BidirectionalCell(nn.GRUCell(params, "f", 1, 1), nn.GRUCell(params, "b", 1, 1))
    with pytest.raises(ValueError, match="bidirectional.*cells beneath"):
        nn.VariationalDropoutCell(nn.StackedCell([cell]), drop_states=0.1)
