from itertools import product

import aesara
import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm import nn
from tests import reference
from tests.nn.cells import ThreeStateCell, evaluate, stepped

CELLS = [nn.LSTMCell, nn.GRUCell, nn.RNNCell]


@pytest.mark.parametrize(
    ("cls", "way"),
    [
        *product(CELLS, ["fused", "scan"]),
        (nn.RNNCell, "scan, recomputed"),
        *(pytest.param(cls, "scan, recomputed", marks=pytest.mark.slow) for cls in CELLS[:2]),
    ],
)
def test_outputs_and_gradients_match_numpy(cls, way, params, xs, mask):
    cell = (cls if way == "fused" else stepped(cls))(params, "cell", 3, 5)
    reference.randomize(params)
    start = [np.random.default_rng(i).normal(size=(4, 5)) for i, _ in enumerate(cell.state_sizes)]
    x, state = at.dtensor3(), tuple(at.dmatrix() for _ in start)
    outputs, final = nn.unroll(cell, x, mask=mask, initial_state=state, recompute="," in way)
    cost = sum(at.sin(result).sum() for result in (outputs, *final))
    gradients = aesara.grad(cost, [x, *params.values(), *state])
    function = seqlm.function([x, *state], [outputs, *final, *gradients])

    def expected(x, w, b, u, *state):
        step = reference.STEPS[cell.gates]
        outputs, final = reference.run(lambda x, s: step(x, s, w, b, u), x, state, mask)
        return outputs, *final

    arrays = [xs, *reference.weights_of(cell), *start]
    found = function(np.where(mask[:, :, None], xs, np.nan), *start)
    for result, wanted in zip(found, expected(*arrays), strict=False):
        np.testing.assert_allclose(result, wanted, atol=1e-12)
    reference.assert_gradients(
        lambda *a: sum(np.sin(r).sum() for r in expected(*a)), arrays, found[1 + len(start) :]
    )


@pytest.mark.parametrize("shape", [(0, 2, 3), (2, 0, 3), (1, 1, 3)])
def test_empty_and_single_batches(shape, params):
    cell = nn.StackedCell([ThreeStateCell(params, "own", 3), nn.GRUCell(params, "gru", 3, 1)])
    outputs, *final = evaluate(nn.unroll(cell, np.ones(shape)))
    assert outputs.shape == (*shape[:2], 1)
    assert [state.shape for state in final] == [(shape[1], size) for size in (3, 2, 1, 1)]


def test_a_stack_in_pieces_equals_it_at_once(params, xs):
    cells = [nn.LSTMCell(params, "a", 3, 5), nn.GRUCell(params, "b", 5, 2)]
    stack = nn.StackedCell(cells)
    reference.randomize(params)
    first, state = nn.unroll(stack, xs[:2])
    second, _ = nn.unroll(stack, xs[2:], initial_state=state)
    wanted = reference.run_cell(cells[1], reference.run_cell(cells[0], xs)[0])[0]
    np.testing.assert_allclose(np.concatenate(evaluate(first, second)), wanted)


def test_bidirectional_reverses_within_each_row(params, xs, mask):
    forward, backward = nn.GRUCell(params, "f", 3, 2), nn.LSTMCell(params, "b", 3, 4)
    reference.randomize(params)
    outputs, _, hidden, _ = evaluate(
        nn.unroll(nn.BidirectionalCell(forward, backward), xs, mask=mask)
    )
    np.testing.assert_allclose(outputs[..., :2], reference.run_cell(forward, xs, mask)[0])
    for row, length in enumerate(mask.sum(0)):
        wanted, final = reference.run_cell(backward, xs[:length, [row]][::-1])
        np.testing.assert_allclose(outputs[:length, [row], 2:], wanted[::-1])
        np.testing.assert_allclose(hidden[[row]], final[0])
    assert not outputs[mask == 0].any()


def test_residual_adds_the_input_except_at_padding(params, xs, mask):
    cell = nn.GRUCell(params, "gru", 3, 3)
    (outputs,) = evaluate(nn.unroll(nn.ResidualCell(cell), xs, mask=mask)[0])
    np.testing.assert_allclose(
        outputs, reference.run_cell(cell, xs, mask)[0] + xs * mask[..., None]
    )


@pytest.mark.parametrize("peepholes", [True, "outside"])
def test_lstm_options(peepholes, params, xs):
    options = {
        "recurrent_bias": True,
        "learn_initial_state": True,
        "gate_activation": "hard_sigmoid",
    }
    cell = nn.LSTMCell(params, "c", 3, 2, peepholes=peepholes, **options)
    reference.randomize(params, scale=1)
    w, b, u, d, h0, c0, p_i, p_f, p_o = (variable.get_value() for variable in params.values())

    def step(x, state):
        (h, c), s = state, lambda a: np.clip(0.2 * a + 0.5, 0, 1)
        i, f, o, g = np.split(x @ w + b + h @ u + d, 4, axis=-1)
        c = s(f + p_f * c) * c + s(i + p_i * c) * np.tanh(g)
        return (s(o + p_o * c) if peepholes is True else s(o) + p_o * c) * np.tanh(c), c

    wanted = reference.run(step, xs, (np.tile(h0, (4, 1)), np.tile(c0, (4, 1))))[0]
    np.testing.assert_allclose(evaluate(nn.unroll(cell, xs))[0], wanted)


@pytest.mark.parametrize("after", [True, False])
def test_gru_options(after, params, xs):
    cell = nn.GRUCell(params, "c", 3, 2, reset_after=after, recurrent_bias=True)
    reference.randomize(params, scale=1)
    w, b, u, d = (variable.get_value() for variable in params.values())

    def step(x, state):
        (h,), a = state, x @ w + b
        r, z = np.split(reference.sigmoid((a + h @ u + d)[:, :4]), 2, axis=-1)
        n = np.tanh(a[:, 4:] + (r * (h @ u + d)[:, 4:] if after else ((r * h) @ u + d)[:, 4:]))
        return ((1 - z) * h + z * n,)

    wanted = reference.run(step, xs, (np.zeros((4, 2)),))[0]
    np.testing.assert_allclose(evaluate(nn.unroll(cell, xs))[0], wanted)


def test_float32_cells_take_float64_inputs(xs):
    cell = stepped(nn.LSTMCell)(seqlm.Parameters(seed=1), "c", 3, 2, activation="leakyrelu")
    assert {result.dtype.name for result in evaluate(nn.unroll(cell, xs))} == {"float32"}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda p, c: nn.unroll(c, at.matrix()), "inputs must have 3 axes, not 2"),
        (lambda p, c: nn.unroll(c, np.ones((1, 1, 4))), "expected 3 features, found 4"),
        (lambda p, c: nn.unroll(c, at.tensor3(), initial_state=at.matrix()), "a tuple of 2"),
        (lambda p, c: nn.StackedCell([c, nn.GRUCell(p, "g", 4, 2)]), "g takes 4 features"),
        (lambda p, c: nn.StackedCell([]), "made of nn.Cell"),
        (lambda p, c: nn.ResidualCell(c), "equally wide"),
        (lambda p, c: nn.GRUCell(p, "g", 3, 0), "at least 1"),
        (lambda p, c: nn.GRUCell(p, "g", 3, 2, activation="gelu"), "one of tanh"),
        (lambda p, c: nn.BidirectionalCell(c, c)(at.matrix()), "whole sequence"),
    ],
)
def test_misuse_is_named(build, message, params):
    with pytest.raises(seqlm.ArgumentError, match=message):
        build(params, nn.LSTMCell(params, "lstm", 3, 5))
