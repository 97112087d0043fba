"""What is drawn for a sequence is new at each call, and what is drawn for a step at each step."""

from functools import partial

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.scan.utils import until

import seqlm
from seqlm import nn, optim
from seqlm.engine.runtime.linker import fast_mode
from tests import reference
from tests.nn.cells import MaskReporter, evaluate

ONES = np.ones((4, 2, 64))
scan = partial(aesara.scan, mode=fast_mode())


def distinct(masks):
    return len({np.asarray(mask).tobytes() for mask in masks})


class Dropping(nn.Cell):
    """Its step draws."""

    def __init__(self, params):
        super().__init__(params, "cell", 64, (64,))
        self.dropout = nn.Dropout(params, "dropout", 0.5)

    def step(self, x, state, masks):
        return (y := self.dropout(x, training=True)), (y,)


def noisy_model(units):
    params = seqlm.Parameters(seed=3, dtype="float64")
    embed, dropout = nn.Embedding(params, "e", 5, 3, drop_words=0.3), nn.Dropout(params, "d", 0.3)
    cell = nn.ZoneoutCell(
        nn.GRUCell(params, "g", 3, units), zoneout_outputs=0.4, zoneout_states=0.3
    )
    cell = nn.VariationalDropoutCell(cell, drop_inputs=0.2, drop_states=0.2, drop_outputs=0.2)
    return params, lambda words: dropout(embed(words, training=True), training=True), cell


@pytest.mark.parametrize(("rows", "units"), [(3, 4), (1, 1)])
def test_an_own_scan_draws_and_differentiates_as_unroll_does(rows, units):
    words, found = np.random.default_rng(0).integers(5, size=(6, rows)), []
    for is_own in (False, True):
        params, read, cell = noisy_model(units)

        def step(words, hidden, read=read, cell=cell):
            output, (hidden,) = cell(read(words), (hidden,), training=True)
            return output, hidden

        if is_own:
            (outputs, _), updates = scan(
                step, at.as_tensor(words), [None, *cell.initial_state(rows)]
            )
            assert not updates
        else:
            outputs, _ = nn.unroll(cell, read(words), training=True)
        gradients = aesara.grad(at.sin(outputs).sum(), [*params.values()])
        function = seqlm.function([], [outputs, *gradients])
        found.append([array for _ in range(3) for array in function()])
    assert (found[0][0] != found[0][5]).any()
    for fused, own in zip(*found, strict=True):
        np.testing.assert_allclose(own, fused, atol=1e-12)


@pytest.mark.parametrize("recompute", [False, True])
def test_a_cell_that_draws_has_the_masks_of_a_whole_sequence(recompute):
    whole, stepped = (Dropping(seqlm.Parameters(seed=1)) for _ in range(2))
    x = at.as_tensor(np.ones((7, 2, 64), "float32"))
    wanted = whole.dropout(x, training=True)
    outputs, _ = nn.unroll(stepped, x, recompute=recompute)
    wanted, outputs, gradient = evaluate(wanted, outputs, aesara.grad(outputs.sum(), x))
    assert distinct(outputs) == 7
    np.testing.assert_array_equal(outputs, wanted)
    np.testing.assert_array_equal(gradient, wanted)


def test_nested_loops_of_ragged_lengths_never_repeat_a_mask(params):
    dropout, x = nn.Dropout(params, "d", 0.5), at.dtensor3()

    def outer(length):
        inner, _ = scan(lambda x: dropout(x, training=True), x[:length])
        return at.set_subtensor(at.zeros_like(x)[:length], inner), dropout(x, training=True)

    (ragged, whole), _ = scan(outer, at.as_tensor([4, 2, 3]))
    function = seqlm.function([x], [ragged, whole, aesara.grad(ragged.sum() + whole.sum(), x)])
    ragged, whole, gradient = function(ONES)
    assert distinct([*ragged[0], *ragged[1, :2], *ragged[2, :3], *np.concatenate(whole)]) == 21
    np.testing.assert_array_equal(gradient, ragged.sum(0) + whole.sum(0))


def test_a_mask_from_outside_a_loop_stays_the_same_within_it(params):
    dropout = nn.Dropout(params, "d", 0.5)
    top = dropout(ONES[0], training=True)

    def outer():
        own = dropout(ONES[0], training=True)
        (tops, owns), _ = scan(lambda x: [top * x, own * x], at.as_tensor(ONES))
        return own, tops, owns

    top, own, tops, owns = evaluate(top, scan(outer, n_steps=3)[0])
    assert (tops == top).all()
    assert (owns == own[:, None]).all()
    assert distinct([top, *own]) == 4


@pytest.mark.parametrize("steps", [1, 5])
def test_a_loop_of_one_step_and_one_that_ends_early(steps, params):
    dropout = nn.Dropout(params, "d", 0.5)

    def step(count):
        return [count + 1, dropout(ONES[0], training=True)], until(count > 1)

    (_, masks), _ = scan(step, None, [np.int64(0), None], n_steps=steps)
    function = (aesara.function if steps == 1 else seqlm.function)([], masks)
    assert distinct([*function(), *function()]) == 2 * min(steps, 3)


def test_what_is_drawn_for_each_step_is_new_at_each_use(params):
    plain, kept = nn.Dropout(params, "d", 0.5), nn.Dropout(params, "v", 0.5, variational=True)
    zoneout = nn.ZoneoutCell(MaskReporter(params, "c", 64), zoneout_outputs=0.5)
    uses = [
        lambda: plain(ONES, training=True),
        lambda: nn.unroll(zoneout, ONES, training=True)[0],
        lambda: zoneout(ONES[0], training=True)[0],
        lambda: kept(ONES, training=True),
    ]
    assert [distinct(evaluate(use(), use(), use())) for use in uses] == [3, 3, 3, 1]


def test_zoneout_of_outputs_is_refused_where_it_would_lose_the_last_one(params):
    class Outer(nn.Cell):
        def step(self, x, state, masks):
            return inner(x, state, training=True)

    inner = nn.ZoneoutCell(MaskReporter(params, "c", 64), zoneout_outputs=0.5)
    with pytest.raises(seqlm.ArgumentError, match="around that cell"):
        nn.unroll(Outer(params, "o", 64, (64, 64)), ONES, recompute=True)


def test_gradients_through_a_carried_output_that_an_inner_loop_reads(params):
    cell, x = nn.ZoneoutCell(MaskReporter(params, "c", 3), zoneout_outputs=0.5), at.dtensor3()

    def outer(x):
        held, _ = cell(at.tanh(x), training=True)
        return scan(lambda power: held**power, at.as_tensor([1, 2]))[0]

    powers, _ = scan(outer, x)
    outputs = [powers.sum(), aesara.grad(powers.sum(), x), powers]
    function = seqlm.function([x], outputs, no_default_updates=True)
    xs = np.random.default_rng(0).normal(size=(4, 2, 3))
    _, gradient, found = function(xs)
    assert ((found[1:, 0] == found[:-1, 0]) & (found[1:, 0] != 0)).any()
    np.testing.assert_allclose(found[:, 1], found[:, 0] ** 2)
    reference.assert_gradients(lambda x: function(x)[0], [xs], [gradient])


@pytest.mark.parametrize("loop", ["python", "scan"])
@pytest.mark.parametrize("loads_first", [False, True])
def test_training_draws_again_at_each_update_and_resumes_exactly(loop, loads_first, tmp_path):
    def trainer(path=None):
        params = seqlm.Parameters(seed=2 if path else 1)
        cell = nn.VariationalDropoutCell(MaskReporter(params, "c", 64), drop_outputs=0.5)
        scales = [params.add(name, 1.0) for name in "ab"]
        if path and loads_first:
            params.set_state(path)
        if loop == "scan":
            masks, _ = scan(lambda x: cell(x, training=True)[0], at.as_tensor(ONES))
        else:
            masks = at.stack([cell(x, training=True)[0] for x in ONES])
        cost = (masks * scales[0] * scales[1]).mean()
        updates = [u for scale in scales for u in optim.SGD().updates(cost, [scale])]
        if path and not loads_first:
            params.set_state(path)
        return params, seqlm.function([], masks, updates=updates)

    params, step = trainer()
    before = [step() for _ in range(3)]
    with seqlm.open_state(tmp_path / "state.h5", "w") as h5:
        params.get_state(h5)
    after, resumed = [step() for _ in range(3)], trainer(tmp_path / "state.h5")[1]
    assert [distinct(masks) for masks in before] == [1, 1, 1]
    assert distinct(before + after) == 6
    np.testing.assert_array_equal([resumed() for _ in range(3)], after)
