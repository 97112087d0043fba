"""Compiled loops, beside NumPy and beside Aesara's own loop."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.compile.monitormode import MonitorMode
from aesara.scan.utils import until
from scipy.special import expit

import seqlm
from seqlm.engine.compilation import fast_mode
from seqlm.engine.plans import loops
from seqlm.kernels import _kernels
from tests.engine.plans.watching import assert_close, like, on_the_kernels

slow = pytest.mark.slow


def scan(*arguments, **options):
    return aesara.scan(*arguments, **{"mode": fast_mode(), **options})[0]


def compiled(build, *arrays):
    variables = like(*arrays)
    return seqlm.function(variables, build(*variables), on_unused_input="ignore")


def check(function, *arrays, loop_count=1):
    """So many loops run on the kernels, and give what Aesara's loop does."""
    before = [array.copy() for array in arrays]
    with on_the_kernels() as calls:
        found = function(*arrays)
    with patch.object(loops, "FEWEST_STEPS", np.inf):
        assert_close(found, function(*arrays))
    assert calls["steps"] == loop_count
    assert all(map(np.array_equal, arrays, before))
    return found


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
        assert_close(check(function, *arrays), np.swapaxes(states[1:], 0, 1))


@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=slow)])
def test_its_gradient_on_several_threads(draw):
    def build(x, mask, *others):
        return with_gradients(lstm(x, mask, *others)[:1], x, *others)

    function = compiled(build, *lstm_arrays(draw, 2, 2, 2))
    for sizes in [(4, 1, 40), (5, 6, 150), (6, 37, 70)]:
        check(function, *lstm_arrays(draw, *sizes), loop_count=2)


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


STEPS = [taps, only_the_end, swapped_states, vectors, attention, joined]


@pytest.mark.parametrize("dtype", ["float64"])
@pytest.mark.parametrize("build", STEPS)
def test_other_kinds_of_step(build, draw):
    arrays = draw(7, 18, 5), draw(3, 18, 5), draw(5, 5)
    check(compiled(build, *arrays), *arrays)


@slow
@pytest.mark.parametrize("dtype", ["float64"])  # some of these cancel down to float32's rounding
@pytest.mark.parametrize("build", [*STEPS, truncated])
def test_their_gradients(build, draw):
    def sized(batch, units):
        return draw(7, batch, units), draw(3, batch, units), draw(units, units) / units

    function = compiled(lambda *xs: with_gradients(build(*xs), *xs), *sized(2, 2))
    for arrays in (sized(3, 5), sized(33, 200)):
        check(function, *arrays, loop_count=2)


@slow
@pytest.mark.parametrize("build", [only_the_end, vectors])
def test_a_step_in_aesaras_default_mode_has_blas_ops(build, draw):
    arrays = draw(7, 4, 5), draw(3, 4, 5), draw(5, 5)
    with patch(f"{__name__}.fast_mode", lambda: None):
        check(compiled(lambda *xs: with_gradients(build(*xs), *xs), *arrays), *arrays, loop_count=2)


def test_mixed_precisions_round_where_the_graph_does():
    x = np.random.default_rng(0).uniform(size=(6, 3))

    def build(x):
        def step(a, narrow, wide):
            return (narrow + a.astype("float32")) / np.float32(3), wide * a + narrow

        return scan(step, [x], [x[0].astype("float32"), x[0]])

    check(compiled(build, x), x)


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
    (expected,) = check(function, ids, table, w)
    scattered = [np.repeat(array, 2, 1)[:, ::2] for array in (ids, table, w)]
    for arrays in (scattered, map(np.asfortranarray, scattered)):
        assert_close(check(function, *arrays), [expected])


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
    assert check(function, ids[:, :0], table, w, loop_count=0)[0].shape == (5, 0, 4)
    assert len(check(function, ids[:0], table, w, loop_count=0)[0]) == 0


def test_threads_share_a_function_and_its_copies(reader):
    function, (ids, table, w) = reader
    batches = [np.tile(ids, (n, n)) for n in range(1, 9)] * 5
    expected = [function(batch, table, w)[0] for batch in batches]
    functions = [function, function.copy()] * 20
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda f, batch: f(batch, table, w)[0], functions, batches)
    assert all(map(np.array_equal, found, expected))


def test_without_a_compiler_aesaras_loop_runs(reader, monkeypatch):
    function, arrays = reader
    expected = check(function, *arrays)
    monkeypatch.setenv("SEQLM_KERNELS", "numpy")
    _kernels.cache_clear()
    try:
        assert_close(check(function.copy(), *arrays, loop_count=0), expected)
    finally:
        _kernels.cache_clear()


@pytest.mark.parametrize(
    "step",
    [
        lambda a, h: (h + a, until(h.sum() > 3)),
        lambda a, h: at.sort(h * a),
        lambda a, h: h + (h.astype("int64") * 2**40 + 1) % 2,
    ],
)
def test_what_the_kernels_lack_is_left_to_aesaras_loop(step):
    x = np.arange(1.0, 13).reshape(6, 2)
    check(compiled(lambda x: [scan(step, [x], [x[0]])], x), x, loop_count=0)


@slow
def test_a_mode_that_watches_sees_every_step():
    x, seen = np.ones((6, 2)), []
    mode = MonitorMode(post_func=lambda *_: seen.append(1))
    compiled(lambda x: scan(lambda a, h: a * h, [x], [x[0]], mode=mode), x)(x)
    assert len(seen) >= 6
