"""Whole models on `xla:1`, and sharded over two devices, against the CPU."""

import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm import nn, optim
from tests.engine.xla.support import compilations, jax, strict

pytestmark = strict
WORDS, BOTH = 11, ["xla:0", "xla:1"]


def fused(params, device):
    kinds = {"lstm": nn.LSTMCell, "gru": nn.GRUCell, "rnn": nn.RNNCell}
    stack = nn.StackedCell(kind(params, path, 6, 6, device=device) for path, kind in kinds.items())
    return nn.VariationalDropoutCell(stack, drop_inputs=0.2, drop_states=0.3, drop_outputs=0.1)


def scanned(params, device):
    ahead = nn.LSTMCell(params, "lstm", 6, 4, peepholes=True, device=device)
    back = nn.RNNCell(params, "rnn", 6, 2, activation="relu", device=device)
    return nn.BidirectionalCell(nn.ZoneoutCell(ahead, zoneout_states=0.2), back)


def compile_model(make_cell, optimizer, device, mode=None, tied=False, recompute=False):
    params = seqlm.Parameters(seed=3)
    embed = nn.Embedding(params, "embedding", WORDS, 6, drop_words=0.1, device=device)
    cell = make_cell(params, device)
    head = nn.Softmax(params, "out", 6, WORDS, tied_to=embed if tied else None, device=device)
    words, mask = at.lmatrix(), at.bmatrix()
    x = embed(words[:-1], training=True)
    outputs, _ = nn.unroll(cell, x, mask=mask, training=True, recompute=recompute)
    cost = head.loss(outputs, words[1:], weights=mask)
    results = [cost, head.logprobs(outputs, words[1:], mask=mask)]
    return params, seqlm.function(
        [words, mask], results, mode, updates=optimizer.updates(cost, params)
    )


def ragged_batches(shapes):
    random = np.random.default_rng(0)
    for time, batch in shapes:
        mask = np.arange(time)[:, None] < random.integers(1, time + 1, batch)
        yield random.integers(WORDS, size=(time + 1, batch)), mask.astype("int8")


def adagrad():
    return optim.Adagrad(optim.schedules.ExponentialDecay(0.3, 2, 0.5), update_clipnorm=0.5)


def adam():
    return optim.Adam(0.01, epsilon=1e-3, global_clipnorm=0.1, use_ema=True)


@pytest.mark.parametrize(
    ("make_cell", "make_optimizer", "device", "options"),
    [
        (fused, adagrad, "xla:1", {}),
        (fused, adam, BOTH, {"tied": True, "recompute": True}),
        pytest.param(scanned, optim.SGD, "xla:1", {}, marks=pytest.mark.slow),
    ],
)
def test_training_matches_the_cpu(make_cell, make_optimizer, device, options, no_fallback):
    optimizer = make_optimizer()
    params, train = compile_model(make_cell, optimizer, device, **options)
    mode = "FAST_COMPILE" if make_cell is scanned else None  # rewriting a scan takes long
    reference, train_on_cpu = compile_model(make_cell, make_optimizer(), None, mode, **options)
    with compilations() as compiled:
        for batch in ragged_batches([(5, 3), (7, 2), (2, 4), (6, 1), (8, 5), (1, 3), (4, 4)]):
            for found, expected in zip(train(*batch), train_on_cpu(*batch), strict=True):
                np.testing.assert_allclose(found, expected, atol=1e-5)
    assert len(compiled) <= 4
    home = {jax.devices()[1]} if device == "xla:1" else set(jax.devices())
    for path, variable in params.items():
        np.testing.assert_allclose(variable.get_value(), reference[path].get_value(), atol=1e-5)
        slots = (optimizer.get_slot(variable, name) for name in optimizer.get_slot_names())
        for kept in (variable, *slots):
            assert kept.get_value(borrow=True, return_internal_type=True).devices() == home


@pytest.mark.slow
def test_logits_in_blocks_give_the_same_numbers(monkeypatch):
    monkeypatch.setattr("seqlm.engine.xla.kernels.BLOCK_BYTES", 4 * 4 * WORDS)

    def single(params, device):
        return nn.RNNCell(params, "rnn", 6, 6, device=device)

    functions = [compile_model(single, optim.SGD(1.0), device)[1] for device in ("xla:1", None)]
    for batch in ragged_batches([(5, 3)] * 2):
        for found, expected in zip(*(train(*batch) for train in functions), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-5)
