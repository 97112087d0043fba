"""The CRF, attention, convolution, pooling and beam search, against brute force."""

from itertools import pairwise, product

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp, softmax

import seqlm
from seqlm import nn
from tests.nn.cells import evaluate

NORMAL = nn.initializers.Normal(0, 1)
RANDOM = np.random.default_rng(5)
WITH_HOLES = np.array([[1, 1, 1, 1], [1, 1, 0, 0], [0, 0, 0, 0], [0, 1, 0, 1], [0, 0, 1, 0]]).T


def spoiled(x, mask):
    return np.where(mask[..., None], x, np.nan)


def assert_gradients(params, cost):
    """Along a random direction through all the weights."""
    run = seqlm.function([], [cost, *aesara.grad(cost, list(params.values()))])
    _, *gradients = run()
    directions, ends = [RANDOM.normal(size=g.shape) for g in gradients], []
    for change in (1e-6, -2e-6):
        for variable, direction in zip(params.values(), directions, strict=True):
            variable.set_value(variable.get_value() + change * direction)
        ends.append(run()[0])
    slope = sum(map(np.vdot, gradients, directions))
    assert slope == pytest.approx((ends[0] - ends[1]) / 2e-6, 1e-5)


@pytest.mark.parametrize("mask", [WITH_HOLES, None])
def test_a_crf_agrees_with_all_sequences_listed(params, mask):
    crf, real = nn.CRF(params, "crf", 3, initializer=NORMAL), np.ones((4, 5), bool)
    real = real if mask is None else mask > 0
    moves, start, end = (variable.get_value() for variable in params.values())
    moves[:, 2], start[1] = -np.inf, -np.inf
    params.set_state({"crf/transitions": moves, "crf/start": start, "crf/end": end})
    scores, tags = RANDOM.normal(size=(4, 5, 3)), RANDOM.integers(2, size=(4, 5))
    tags[real.argmax(0), range(5)] = 2
    given = params.add("scores", spoiled(scores, real))
    logprobs = crf.logprobs(given, np.where(real, tags, -7), mask)
    found, best = evaluate(logprobs, crf.decode(given, mask))
    assert not best[~real].any()
    for row, steps in enumerate(real.T):
        own = scores[steps, row]
        totals = {
            way: own[range(len(own)), way].sum()
            + sum(moves[pair] for pair in pairwise(way))
            + (start[way[0]] + end[way[-1]] if way else 0)
            for way in product(range(3), repeat=len(own))
        }
        expected = totals[tuple(tags[steps, row])] - logsumexp([*totals.values()])
        assert found[row] == pytest.approx(expected, abs=1e-10)
        assert tuple(best[steps, row]) == max(totals, key=totals.get)
    if mask is not None:
        assert_gradients(params, logprobs.sum())


def test_a_crf_refuses_a_tag_that_it_lacks(params):
    with pytest.raises((IndexError, seqlm.InputError)):
        evaluate(nn.CRF(params, "crf", 3).logprobs(np.zeros((2, 1, 3)), [[0], [3]]))


def attended(w, kind, query, source, mask):
    if kind == "additive":
        hidden = np.tanh(source @ w["key/W"] + w["key/b"] + query @ w["query/W"])
        scores = hidden @ w["score/W"][:, 0]
    else:
        scores = ((source @ w["key/W"] if kind == "general" else source) * query).sum(2)
        scores = scores / (query.shape[1] ** 0.5 if kind == "scaled_dot" else 1)
    weights = softmax(np.where(mask, scores, -1e9), axis=0) * mask
    return np.einsum("tb,tbn->bn", weights, source), weights


@pytest.mark.parametrize("kind", ["additive", "dot", "scaled_dot", "general"])
def test_attention_takes_one_query_or_a_sequence_of_them(kind, params, xs, mask):
    attend = nn.Attention(params, "a", 3, 3, kind=kind)
    w = {path[2:]: variable.get_value() for path, variable in params.items()}
    queries, source = RANDOM.normal(size=(2, 4, 3)), spoiled(xs, mask)
    found = evaluate(attend(queries, source, mask), attend(queries[1], nn.Source(source, mask)))
    expected = [attended(w, kind, query, xs, mask) for query in queries]
    for one, other in zip(found, [*zip(*expected, strict=True), *expected[1]], strict=True):
        np.testing.assert_allclose(one, other, atol=1e-12)


def stacked_decoder(params):
    layers = [nn.GRUCell(params, "lower", 2 + 3, 4), nn.LSTMCell(params, "upper", 4, 5)]
    return nn.AttentionCell(nn.StackedCell(layers), nn.Attention(params, "a", 5, 3))


def test_a_decoder_attends_with_its_top_hidden_state(params, xs, mask):
    decoder, inputs = stacked_decoder(params), RANDOM.normal(size=(3, 4, 2))
    (outputs,) = evaluate(nn.unroll(decoder, inputs, source=nn.Source(xs, mask))[0])
    w = {path[2:]: variable.get_value() for path, variable in params.items()}
    queries = [np.zeros((4, 5)), *outputs[:-1, :, :5]]
    contexts = np.stack([attended(w, "additive", query, xs, mask)[0] for query in queries])
    (hidden,) = evaluate(nn.unroll(decoder.base_cell, np.dstack([inputs, contexts]))[0])
    np.testing.assert_allclose(outputs, np.dstack([hidden, contexts]), atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make", [stacked_decoder, lambda params: nn.ConditionalGRUCell(params, "d", 2, 4, 3)]
)
def test_a_decoder_keeps_its_dropout_masks_and_has_right_gradients(make, params, xs, mask):
    cell = nn.VariationalDropoutCell(make(params), drop_inputs=0.3, drop_states=0.3)
    source, inputs = nn.Source(params.add("source", xs), mask), RANDOM.normal(size=(2, 4, 2))
    outputs, _ = nn.unroll(cell, inputs, source=source, training=True)
    _, state = cell(inputs[0], source=source, training=True)
    by_hand, _ = cell(inputs[1], state, source=source, training=True)
    params.random.counter = 0  # the one that the steps by hand hold
    params.random.key.default_update = params.random.key  # so that every call has those masks
    found = evaluate(outputs, by_hand, nn.unroll(cell, inputs, source=source)[0])
    np.testing.assert_allclose(found[0][1], found[1], atol=1e-12)
    assert not np.allclose(found[0], found[2])
    assert_gradients(params, at.square(outputs).sum())


@pytest.mark.slow
def test_zoneout_reaches_into_a_decoder(params, xs):
    cell = nn.ZoneoutCell(stacked_decoder(params), zoneout_states=0.5)
    states = evaluate(nn.unroll(cell, xs[:1, :, :2], source=xs, training=True)[1])
    assert all(0 < np.count_nonzero(state) < state.size for state in states)


@pytest.mark.parametrize(("padding", "before"), [("same", 1), ("causal", 3), ("valid", 0)])
def test_a_convolution_sees_each_sequence_alone(padding, before, params, xs, mask):
    layer = nn.Conv1D(params, "c", 3, 2, 2, dilation=3, padding=padding, bias_initializer=NORMAL)
    found, real, short = evaluate(
        layer(spoiled(xs, mask), mask), layer.output_mask(mask), layer(xs[:2])
    )
    w, b = layer.weights.get_value(), layer.bias.get_value()
    assert len(short) == (0 if padding == "valid" else 2)
    for row, length in enumerate(mask.sum(0)):
        x = np.pad(xs[:length, row], [(before, 0 if padding == "valid" else 3 - before), (0, 0)])
        expected = x[:-3] @ w[0] + x[3:] @ w[1] + b
        np.testing.assert_allclose(found[real[:, row], row], expected)
    assert not found[~real].any()


def test_pooling_sees_the_real_steps_only():
    x = RANDOM.normal(size=(4, 5, 3)) - 5
    oracles = {"mean": np.mean, "sum": np.sum, "max": np.max}
    oracles |= {"first": lambda x, _: x[0], "last": lambda x, _: x[-1]}
    found = evaluate([nn.pool(spoiled(x, WITH_HOLES), kind, WITH_HOLES) for kind in oracles])
    for pooled, oracle in zip(found, oracles.values(), strict=True):
        for row, real in enumerate(WITH_HOLES.T > 0):
            np.testing.assert_allclose(pooled[row], oracle(x[real, row], 0) if real.any() else 0)
    equals = aesara.shared(np.ones((3, 1, 1)))
    assert evaluate(aesara.grad(nn.pool(equals, "max").sum(), equals))[0].sum() == 1


def searched_step(tokens, state, source):
    state = np.sin(3 * state + tokens[:, None] + source.sum(0))
    return log_softmax(2 * state, axis=1), state


def test_a_wide_beam_finds_every_sequence_and_a_batch_changes_nothing():
    state, source = RANDOM.normal(size=(2, 3)), RANDOM.normal(size=(4, 2, 3))

    def search(rows, beam_size):
        options = {"start": 1, "end": 0, "max_length": 3, "length_penalty": 0.7}
        given = {"beam_size": beam_size, "source": [source[:, rows]]}
        return nn.beam_search(searched_step, [state[rows]], **options, **given)

    for row, found in enumerate(search([0, 1], 99)):
        expected = {}
        for way in product(range(3), repeat=3):
            way, now, total = way[: [*way, 0].index(0) + 1], state[[row]], 0
            for last, token in pairwise([1, *way]):
                logprobs, now = searched_step(np.array([last]), now, source[:, [row]])
                total += logprobs[0, token]
            expected[way] = total / len(way) ** 0.7
        ranked = sorted(expected, key=expected.get, reverse=True)
        assert [(*h.tokens, *[0] * h.ended) for h in found] == ranked
        assert [h.score for h in found] == pytest.approx([expected[way] for way in ranked])
    assert search([0, 1], 2) == search([0], 2) + search([1], 2)


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([[[0.5, 0.5]]], "log-probabilities, which 0.5"),
        ([[[np.nan, 0]]], "returned nan"),
        ([[[0, 0]], [0]], "0 state arrays"),
    ],
)
def test_a_search_names_a_wrong_step(results, message):
    with pytest.raises(seqlm.SeqlmError, match=message):
        nn.beam_search(lambda _: results, [], start=0, end=0, max_length=2)


def test_widths_are_checked_when_the_graph_is_built(params):
    vectors = nn.Embedding(params, "words", 9, 4)(at.lmatrix())
    outputs, (final,) = nn.unroll(nn.GRUCell(params, "gru", 4, 3), vectors)
    joined = at.tanh(at.concatenate([vectors, outputs], axis=2))[1:] * 2
    decoder = stacked_decoder(params)
    for build, message in [
        (lambda: nn.Dense(params, "d", 6, 1)(joined), "d: expected 6 features, found 7"),
        (lambda: nn.Softmax(params, "s", 4, 9).logits(final), "s: expected 4 features, found 3"),
        (lambda: nn.CRF(params, "t", 2).decode(outputs), "t: expected 2 features in the scores"),
        (lambda: nn.Conv1D(params, "c", 3, 1, 2)(vectors), "c: expected 3 features, found 4"),
        (lambda: nn.unroll(nn.RNNCell(params, "r", 5, 1), vectors), "r: expected 5 features"),
        (lambda: nn.RNNCell(params, "q", 3, 2)(final, (final,)), "q: expected 2 .* the state"),
        (lambda: decoder(at.matrix(), source=vectors), "a: expected 3 features in the source"),
        (lambda: decoder(at.matrix()), "give source="),
        (lambda: decoder.base_cell(at.matrix(), source=vectors), "has no attention"),
        (lambda: nn.Embedding(params, "words", 9, 4), r"rerun, make a new seqlm.Parameters\(\)"),
    ]:
        with pytest.raises(seqlm.ArgumentError, match=message):
            build()


@pytest.mark.slow
@pytest.mark.parametrize(("to", "runtime"), [("onnx", "onnxruntime"), ("torch",) * 2, ("jax",) * 2])
def test_every_layer_exports(to, runtime, mask, tmp_path):
    pytest.importorskip(runtime)
    params, words, real = seqlm.Parameters(seed=1), at.lmatrix("words"), at.bmatrix("real")
    vectors = nn.Embedding(params, "words", 4, 2)(words)
    x = nn.LayerNorm(params, "norm", 3)(nn.Conv1D(params, "c", 2, 3, 3)(vectors, real))
    cell = nn.LSTMCell(params, "lstm", 3, 3, layer_norm=True, coupled=True, peepholes="full")
    source = nn.Source(nn.unroll(cell, x, mask=real)[0], real)
    decoders = stacked_decoder(params), nn.ConditionalGRUCell(params, "d", 2, 1, 3, layer_norm=True)
    outputs = [nn.unroll(decoder, vectors, mask=real, source=source)[0] for decoder in decoders]
    crf = nn.CRF(params, "crf", 4, initializer=NORMAL)
    outputs += [crf.logprobs(outputs[1], words, real), crf.decode(outputs[1], real)]
    outputs += [nn.pool(x, kind, real) for kind in ("mean", "max", "last")]
    outputs += nn.Attention(params, "dot", 3, 3, kind="scaled_dot")(x, source)
    function = seqlm.function([words, real], outputs)
    example = [RANDOM.integers(4, size=mask.shape), mask]
    path = tmp_path / ("model.onnx" if to == "onnx" else "model.py")
    assert seqlm.export(function, path, to=to, example=example).largest_difference < 1e-4
