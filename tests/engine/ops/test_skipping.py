"""Products that skip what a shared dropout mask drops, beside the same products in full."""

import aesara
import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm import nn
from seqlm.engine.ops.skipping import KeptColumns
from seqlm.kernels import columns
from tests import reference
from tests.nn.cells import MaskReporter, evaluate, stepped

RATES = {"drop_inputs": 0.4, "drop_states": 0.5, "drop_outputs": 0.6}


@pytest.mark.parametrize("order", "CF")
def test_columns_are_taken_and_spread(order, dtype):
    random = np.random.default_rng(1)
    for rows, width in [(0, 4), (1, 1), (1, 9), (9, 1), (7, 33), (301, 500)]:
        for rate in (0, 0.5, 1):
            wide = np.array(random.normal(size=(rows, width)), dtype, order=order)
            is_kept = random.random(width) >= rate
            narrow = columns.take(wide, kept := np.flatnonzero(is_kept))
            np.testing.assert_array_equal(narrow, wide[:, is_kept])
            np.testing.assert_array_equal(columns.spread(narrow, kept, width), wide * is_kept)


@pytest.mark.parametrize(
    ("kind", "options", "recompute"),
    [(nn.LSTMCell, {}, False), (nn.GRUCell, {}, True), (nn.GRUCell, {"reset_after": False}, False)],
)
def test_a_layer_agrees_with_numpy_and_with_finite_differences(kind, options, recompute):
    random, params = np.random.default_rng(2), seqlm.Parameters(seed=3, dtype="float64")
    base = kind(params, "c", 21, 70, **options)
    cell = nn.VariationalDropoutCell(base, **RATES, shared_masks=True)
    x = aesara.shared(random.normal(size=(5, 23, 21)))
    real = np.arange(5)[:, None] < random.integers(6, size=23)
    outputs, _ = nn.unroll(cell, x, mask=real, training=True, recompute=recompute)
    cost, variables = (outputs * random.normal(size=(5, 23, 70))).sum(), [x, *params.values()]
    function = seqlm.function([], [cost, *aesara.grad(cost, variables)], no_default_updates=True)
    _, *gradients = function()
    for variable, gradient in zip(variables, gradients, strict=True):
        start, step, costs = variable.get_value(), random.normal(size=gradient.shape) * 1e-6, []
        for sign in (1, -1, 0):
            variable.set_value(start + sign * step)
            costs.append(function()[0])
        np.testing.assert_allclose((costs[0] - costs[1]) / 2, (gradient * step).sum(), rtol=1e-5)
    if kind is nn.LSTMCell:
        draws = [("c/inputs", 21, 0.4), ("c/state_0", 70, 0.5), (f"{cell.path}/outputs", 70, 0.6)]
        masks = [
            params.random.mask(f"{n}/0", None, np.arange(k), "float64", r) for n, k, r in draws
        ]
        found, (inputs,), (states,), (last,) = evaluate(outputs, *masks)
        w, b, u = reference.weights_of(base)
        wanted, _ = reference.run(
            lambda x, state: reference.lstm_step(x * inputs, state, w, b, u * states[:, None]),
            x.get_value(),
            (np.zeros((23, 70)),) * 2,
        )
        np.testing.assert_allclose(found, wanted * last * real[..., None], atol=1e-12)


@pytest.mark.parametrize(("tied", "rate"), [(False, 0.5), (True, 0.5), (False, 1 - 1e-9)])
def test_a_model_has_the_gradients_of_its_full_products(tied, rate, dtype, tolerance):
    params, words = seqlm.Parameters(seed=1, dtype=dtype), np.arange(24).reshape(6, 4) % 17
    embed = nn.Embedding(params, "embedding", 17, 20)
    head = nn.Softmax(params, "output", 20, 17, tied_to=embed if tied else None)
    rates = dict.fromkeys(RATES, rate)
    cell = nn.VariationalDropoutCell(nn.LSTMCell(params, "c", 20, 20), **rates, shared_masks=True)
    outputs, _ = nn.unroll(cell, embed(words[:-1]), training=True)
    logprobs = at.special.log_softmax(at.dot(outputs, head.weights) + head.bias, axis=-1)
    full = -(logprobs * np.eye(17, dtype=dtype)[words[1:]]).sum() / 20
    costs = [head.loss(outputs, words[1:]), full]
    assert any(isinstance(v.owner.op, KeptColumns) for v in costs[0].owner.inputs[:1])
    found = evaluate(*([cost, *aesara.grad(cost, [*params.values()])] for cost in costs))
    for skipped, whole in zip(found[: len(found) // 2], found[len(found) // 2 :], strict=True):
        np.testing.assert_allclose(skipped, whole, atol=tolerance)


def test_a_cell_of_ones_own_gets_a_mask_with_equal_rows():
    base = MaskReporter(seqlm.Parameters(seed=1), "c", 40)
    cell = nn.VariationalDropoutCell(base, **RATES, shared_masks=True)
    outputs, mask, _ = evaluate(nn.unroll(cell, np.ones((3, 5, 40)), training=True))
    assert mask.shape == (5, 40)
    assert 0 < np.count_nonzero(mask[0]) < 40
    assert (mask == mask[0]).all()
    assert (outputs == outputs[0, 0]).all()


def test_masks_cannot_be_both_shared_and_for_each_gate():
    base = stepped(nn.GRUCell)(seqlm.Parameters(), "c", 2, 2)
    with pytest.raises(seqlm.ArgumentError, match="per_gate or shared_masks"):
        nn.VariationalDropoutCell(base, per_gate=True, shared_masks=True)
