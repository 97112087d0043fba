import copy

import aesara
import numpy as np
import pytest

import seqlm
from seqlm import nn
from tests import reference
from tests.nn.cells import evaluate

WORDS = np.random.default_rng(0).integers(7, size=(6, 4))


def test_a_tied_softmax_trains_the_embedding_through_both_uses(params, mask):
    embed = nn.Embedding(params, "e", 7, 3)
    head = nn.Softmax(params, "o", 3, 7, tied_to=embed)
    reference.randomize(params)
    cost = head.loss(embed(WORDS[::-1]), WORDS, weights=mask)

    def expected(table, bias):
        logprobs = reference.log_softmax(table[WORDS[::-1]] @ table.T + bias)
        return -np.average(np.take_along_axis(logprobs, WORDS[..., None], 2)[..., 0], weights=mask)

    assert list(params) == ["e/W", "o/input/b"]
    arrays = [variable.get_value() for variable in params.values()]
    found, *gradients = evaluate(cost, aesara.grad(cost, list(params.values())))
    np.testing.assert_allclose(found, expected(*arrays))
    reference.assert_gradients(expected, arrays, gradients)


def test_the_views_of_a_softmax_agree(params, xs):
    head = nn.Softmax(params, "o", 3, 7)
    reference.randomize(params)
    wanted = reference.log_softmax(xs @ head.weights.get_value() + head.bias.get_value())
    whole, by_hand, chosen, loss, nothing, without = evaluate(
        head.all_logprobs(xs),
        head.logits(xs) - head.log_normalizer(xs)[..., None],
        head.logprobs(xs, WORDS),
        head.loss(xs, WORDS),
        head.loss(xs, WORDS, weights=0 * WORDS),
        head.excluding(0).all_logprobs(xs),
    )
    np.testing.assert_allclose([whole, by_hand], [wanted, wanted])
    np.testing.assert_allclose(chosen, np.take_along_axis(wanted, WORDS[..., None], 2)[..., 0])
    np.testing.assert_allclose([loss, nothing], [-chosen.mean(), 0])
    np.testing.assert_allclose(without[..., 1:], reference.log_softmax(wanted[..., 1:]))


def test_dense(params, xs):
    layer = nn.Dense(params, "d", 3, 2, activation="relu")
    reference.randomize(params)
    wanted = np.maximum(xs @ params["d/input/W"].get_value() + params["d/input/b"].get_value(), 0)
    np.testing.assert_allclose(evaluate(layer(xs))[0], wanted)


def test_misuse_is_named(params):
    embed = nn.Embedding(params, "e", 7, 3)
    with pytest.raises(seqlm.ArgumentError, match=r"shape \(7, 4\), but e has \(7, 3\)"):
        nn.Softmax(params, "o", 4, 7, tied_to=embed)
    with pytest.raises(seqlm.ArgumentError, match="words must be integers"):
        embed(np.ones(2))


def test_a_variable_cannot_switch_dropout(params):
    x, switch, cell = np.ones((2, 3, 4)), aesara.shared(0), nn.GRUCell(params, "gru", 4, 4)
    for build in (
        lambda: nn.unroll(cell, x, training=switch),
        lambda: cell(x[0], training=switch),
        lambda: nn.Dropout(params, "dropout", 0.5)(x, training=switch),
        lambda: nn.Embedding(params, "e", 7, 3)(WORDS, training=switch),
    ):
        with pytest.raises(seqlm.ArgumentError, match="training must be True or False"):
            build()


@pytest.mark.parametrize("mistake", [0, np.zeros(8), "zeros", nn.initializers.Constant])
def test_what_is_no_initializer_is_refused(params, mistake):
    with pytest.raises(seqlm.ArgumentError, match="layer_input/b: expected an initializer"):
        nn.LSTMCell(params, "lstm", 2, 2, bias_initializer=mistake)


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_a_copied_cell_is_still_fused(params, kind):
    assert copy.deepcopy(kind(params, "cell", 2, 2)).fused() is not None


def test_the_activation_penalty_is_a_mean_over_the_real_tokens(xs, mask):
    rows = [xs[:length, column] for column, length in enumerate(mask.sum(0))]
    total = sum(2 * (row**2).sum() + 0.5 * (np.diff(row, axis=0) ** 2).sum() for row in rows)
    found = nn.activation_penalty(xs, 2, 0.5, mask).eval()
    assert found == pytest.approx(total / mask.sum() / xs.shape[2])
    assert nn.activation_penalty(xs[:1], 3, 1).eval() == pytest.approx(3 * (xs[0] ** 2).mean())
