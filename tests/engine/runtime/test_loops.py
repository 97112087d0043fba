"""Loops, beside NumPy and beside Aesara's own loop."""

from concurrent.futures import ThreadPoolExecutor

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.compile.monitormode import MonitorMode
from aesara.ifelse import ifelse
from aesara.scan.op import Scan
from aesara.scan.utils import until
from scipy.special import expit

import seqlm
from seqlm.engine.runtime import REFERENCE
from tests.engine.runtime.support import (
    AESARAS_PYTHON,
    agree,
    assert_close,
    calls_into_python,
    compiled,
    layouts,
)
from tests.processes import run_python


def scan(*arguments, **options):
    return aesara.scan(*arguments, **{"mode": AESARAS_PYTHON, **options})[0]


def with_gradients(outputs, *variables):
    return [*outputs, *aesara.grad(sum((y * y).sum() for y in outputs), variables)]


def lstm_step(x, real, hidden, memory, weights, peepholes, xp=at, sigmoid=at.sigmoid):
    units, total = hidden.shape[1], x + xp.dot(hidden, weights)
    write, keep, show, new = (total[:, k * units : (k + 1) * units] for k in range(4))
    new = sigmoid(keep + memory * peepholes) * memory + sigmoid(write) * xp.tanh(new)
    pairs = (sigmoid(show) * xp.tanh(new), hidden), (new, memory)
    return [xp.where(real[:, None], now, old) for now, old in pairs]


def lstm_arrays(draw, steps, batch, units):
    mask = (draw(steps, batch) > -0.5).astype("int8")
    weights = draw(units, 4 * units) / units**0.5
    return draw(steps, batch, 4 * units), mask, draw(batch, units), weights, draw(units)


def lstm(x, mask, start, weights, peepholes):
    return scan(lstm_step, [x, mask], [start, start], [weights, peepholes])


def test_a_masked_lstm_gives_numpys_numbers_at_any_size(draw):
    function = compiled(lstm, *lstm_arrays(draw, 2, 2, 2))
    for sizes in [(1, 3, 2), (5, 1, 67), (4, 7, 33), (3, 35, 130), (3, 2, 300)]:
        x, mask, start, *weights = arrays = lstm_arrays(draw, *sizes)
        states = [[start, start]]
        for entries in zip(x, mask, strict=True):
            states.append(lstm_step(*entries, *states[-1], *weights, np, expit))
        assert_close(function(*arrays), np.swapaxes(states[1:], 0, 1))


def test_its_gradient_on_several_threads_and_in_chunks(draw):
    def build(x, mask, *others):
        return with_gradients(lstm(x, mask, *others)[:1], x, *others)

    sizes = [(2, 2, 2), (4, 1, 40), (1, 6, 150), (6, 37, 70), (41, 64, 130)]
    agree(build, *(lstm_arrays(draw, *some) for some in sizes))


def taps(x, start, w):
    state = {"initial": start, "taps": [-3, -1]}
    y = scan(
        lambda a, b, far, near: at.tanh(a * far + b * near @ w),
        [{"input": x, "taps": [0, 2]}],
        [state],
    )
    return [y]


def only_the_end(x, start, w):
    return [scan(lambda a, h: at.tanh(a + h @ w.T), [x], [start[0]], go_backwards=True)[-2:]]


def swapped_states(x, start, w):
    states = scan(lambda a, p, q: (q.T.T, p[::-1] * a), [x], [start[0], start[1]])
    return [state[-1] + w.sum() for state in states]


def vectors(x, start, w):
    def step(a, h, total):
        return at.tanh(w @ h + a), total + h @ a

    return scan(step, [x[:, 0]], [start[0, 0], start.sum()])


def attention(x, start, w):
    def step(h):
        scores = at.special.softmax(at.tanh(x + (h @ w)[None]) @ w[0], axis=0)
        return (x * scores[:, :, None]).sum(0)

    return [scan(step, [], [start[0]], n_steps=4)]


def joined(x, start, w):
    def step(a, h):
        both = at.concatenate([a, h], 1) @ at.concatenate([w, w * w])
        return at.set_subtensor(both[:, ::2], h[:, ::2] / 2), at.special.log_softmax(both, axis=1)

    return scan(step, [x], [start[0], None])


def truncated(x, start, w):
    return [scan(lambda a, h: at.tanh(a + h @ w), [x], [start[0]], truncate_gradient=3)]


def nested(x, start, w):
    def step(a, h):
        return scan(lambda row, total: at.tanh(total @ w + row), [a], [h[0]]) * h

    return [scan(step, [x], [start[0]])]


def stopping_early(x, start, w):
    def step(count, a, h):
        return at.tanh(a + h @ w), until(count >= 3)

    return [scan(step, [at.arange(9), x], [start[0]])]


def branching(x, start, w):
    return [scan(lambda a, h: ifelse(a[0, 0] > 0, h @ w, a * h), [x], [start[0]])]


def without_a_state(x, start, w):
    return scan(lambda a: (at.exp(a @ w + start[0]).max(0), (w @ a.T).T @ a.T), [x])


STEPS = [taps, only_the_end, swapped_states, vectors, attention, joined, truncated]
STEPS += [nested, stopping_early, branching, without_a_state]


@pytest.mark.parametrize("dtype", ["float64"])  # some of these cancel down to float32's rounding
@pytest.mark.parametrize("build", STEPS)
def test_other_kinds_of_step_and_their_gradients(build, draw):
    def sized(batch, units):
        return draw(7, batch, units), draw(3, batch, units), draw(units, units) / units

    function = agree(lambda *xs: with_gradients(build(*xs), *xs), sized(3, 5), sized(33, 70))
    assert not calls_into_python(function)


def test_mixed_precisions_round_where_the_graph_does():
    x = np.random.default_rng(0).uniform(size=(6, 3))

    def build(x):
        def step(a, narrow, wide):
            return (narrow + a.astype("float32")) * np.float32(0.3), wide * a + narrow

        return scan(step, [x], [x[0].astype("float32"), x[0]])

    agree(build, [x])


@pytest.fixture(scope="module")
def reader():
    random = np.random.default_rng(0)
    arrays = random.integers(-9, 9, (5, 3)), random.normal(size=(9, 4)), random.normal(size=(4, 4))

    def build(ids, table, w):
        start = at.zeros((ids.shape[1], table.shape[1]))
        return [scan(lambda i, h: at.tanh(table[i] + h @ w), [ids], [start])]

    return compiled(build, *arrays), arrays


def test_rows_are_looked_up_and_any_layout_is_read(reader):
    function, (ids, table, w) = reader
    expected = [np.zeros((3, 4))]
    for row in ids:
        expected.append(np.tanh(table[row] + expected[-1] @ w))
    for arrays in zip(*map(layouts, (ids, table, w)), strict=True):
        assert_close(function(*arrays), [expected[1:]])


def test_bad_shapes_and_indices_get_aesaras_errors(reader):
    function, (ids, table, w) = reader
    with pytest.raises(IndexError, match="out of bounds"):
        function(ids + 9, table, w)
    with pytest.raises(ValueError, match="not aligned"):
        function(ids, table, w[:3])
    with pytest.raises(ValueError, match="broadcast"):
        function(ids, table, w[:, :3])


def test_nothing_to_do(reader):
    function, (ids, table, w) = reader
    assert function(ids[:, :0], table, w)[0].shape == (5, 0, 4)
    assert function(ids[:0], table, w)[0].shape == (0, 3, 4)


def test_threads_share_a_function_and_its_copies(reader):
    function, (ids, table, w) = reader
    batches = [np.tile(ids, (n, n)) for n in range(1, 9)] * 5
    expected = [function(batch, table, w)[0] for batch in batches]
    functions = [function, function.copy()] * 20
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda f, batch: f(batch, table, w)[0], functions, batches)
    assert all(map(np.array_equal, found, expected))


def test_an_op_without_primitives_leaves_the_rest_of_the_loop_in_the_interpreter():
    def build(x):
        return scan(lambda a, h: at.tanh(at.erfinv(h / 2) + a), [x], [x[0]])

    assert calls_into_python(agree(build, [np.linspace(0, 1, 12).reshape(6, 2)])) == {"Elemwise"}


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_step_writes_in_its_targets_dtype(dtype):
    def build(x):
        def step(a, h):
            return at.set_subtensor(h.astype(dtype)[:2], a[:2] * 3.3).astype("float64") + a

        return scan(step, [x], [x[0]])

    agree(build, [np.linspace(0, 1, 18).reshape(6, 3)])


def test_memory_does_not_grow_with_the_steps():
    """All the states would take 800 MB, and a weight gradient for each step 3 GB."""
    script = """
        import resource, seqlm, aesara, aesara.tensor as at, numpy as np
        x, w = at.fmatrix(), at.fmatrix()
        wide = aesara.scan(lambda a, h: h * a.sum(), x, at.ones(100_000, "float32"))[0]
        fixed = at.specify_shape(w, (600, 600))
        narrow = aesara.scan(lambda a, h, w: at.tanh(a + h @ w), x, x[0], fixed)[0]
        function = seqlm.function([x, w], [wide[-1], wide[-3:], aesara.grad(narrow.sum(), w)])
        for steps in (20, 2000):
            function(np.zeros((steps, 600), "float32"), np.zeros((600, 600), "float32"))
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
    """
    few, many = map(int, run_python(script).stdout.split())
    assert many - few < 80


def test_a_mode_that_watches_sees_every_step():
    x, seen = np.ones((6, 2)), []
    mode = MonitorMode(post_func=lambda *_: seen.append(1))
    compiled(lambda x: scan(lambda a, h: a * h, [x], [x[0]], mode=mode), x)(x)
    assert len(seen) >= 6


def python_scan(*arguments):
    return aesara.scan(*arguments, mode=AESARAS_PYTHON)


def counting(x):
    """Integer states with two taps, which trade places."""
    start = at.constant(np.array([0, 1]))
    outputs = [{"initial": start, "taps": [-2, -1]}, start[0], start[1], None]
    return python_scan(lambda row, f, g, a, b: (f + g, b, a, row.argmax() + f), x, outputs)


def stopping(x):
    def step(row, total):
        return (total + abs(row), row * 2), until(total.sum() > 5)

    return python_scan(step, x, [x[0].zeros_like(), None])


def drawing(x):
    draws = at.random.RandomStream(1)
    states, updates = python_scan(lambda row, h: h * draws.uniform(size=3) + row, x, [x[0]])
    return [states], updates


def sorting(x):
    """With its gradient."""
    states, _ = python_scan(lambda row, h: at.sort(at.tanh(row + h)), x, [x[0]])
    return [states, aesara.grad((states**2).sum(), x)], {}


@pytest.mark.parametrize("kept", [slice(None), slice(-2, None)])
@pytest.mark.parametrize("loop", [counting, stopping, drawing, sorting])
def test_results_are_those_of_aesaras_own_loop(loop, kept, monkeypatch):
    def results(mode):
        x = at.dmatrix()
        outputs, updates = loop(x)
        function = seqlm.function([x], [output[kept] for output in outputs], mode, updates)
        values = np.random.default_rng(0).normal(size=(9, 3))
        return [array for steps in (9, 2, 5) for array in function(values[:steps])]

    wanted = results(AESARAS_PYTHON)
    monkeypatch.setattr(Scan, "perform", lambda *_: pytest.fail("Aesara's loop ran"))
    for found, expected in zip(results(None) + results(REFERENCE), wanted * 2, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)


def test_a_long_step_keeps_the_shapes_of_its_outputs():
    def step(row):
        for _ in range(80):
            row = at.tanh(row + 1)
        return at.outer(row, row[1:])

    x = at.dmatrix()
    assert list(seqlm.function([x], scan(step, x).shape)(np.ones((4, 3)))) == [4, 3, 2]
