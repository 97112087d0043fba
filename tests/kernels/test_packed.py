"""The kernels on packed weights, against plain NumPy and against their fallback."""

import numpy as np
import pytest

from seqlm.kernels import packed, strips
from seqlm.kernels.cells import GRU, LSTM, RNN, Inputs
from seqlm.kernels.native import NativeKernels
from seqlm.kernels.packed import PackedAffine
from seqlm.kernels.threads import thread_limit

# Rows, depth and columns: round the sizes of a strip, a panel, a slab and a block of rows.
SHAPES = [(0, 3, 5), (1, 1, 1), (5, 7, 17), (21, 64, 1100), (400, 130, 70), (2400, 5, 600)]
CELLS = [
    LSTM(),
    LSTM("relu", "hard_sigmoid", peepholes=True),
    LSTM(peepholes="outside"),
    GRU(),
    GRU(reset_after=False),
    RNN("sigmoid"),
]


@pytest.fixture(params=["compiled", "numpy"])
def kernels(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(packed, "kernels_for", lambda *_: strips)
    else:
        assert isinstance(PackedAffine(np.ones((1, 1), "float32"))._kernels, NativeKernels)


@pytest.fixture(params=["float32", "float64", "int8"])
def precision(request):
    return request.param


def random_arrays(precision, *shapes):
    random = np.random.default_rng(0)
    dtype = precision.replace("int8", "float32")
    return [random.normal(0, 0.5, shape).astype(dtype) for shape in shapes]


def as_rounded(array, axis, precision):
    """In float64, the values that int8 stands for."""
    if precision != "int8" or not array.size:
        return array.astype("float64")
    largest = [127, 64][axis]  # in a column of weights, and in a row of factors
    scales = np.abs(array).max(axis, keepdims=True).astype("float64") / largest + 1e-30
    return np.rint(array / scales) * scales


def assert_close(found, expected, precision):
    """A number halfway between two bytes may be rounded either way, which spoils a few results."""
    assert found.shape == expected.shape
    errors = np.abs(found - expected)
    if precision == "int8":
        assert (errors < 0.05).all() and (errors > 1e-4).sum() <= 0.05 * errors.size
    else:
        assert (errors < (1e-4 if precision == "float32" else 1e-12)).all()


@pytest.mark.parametrize(("rows", "depth", "size"), SHAPES)
def test_products_normalizers_and_pairs(kernels, precision, rows, depth, size):
    pool, weights, bias = random_arrays(precision, (rows, depth + 3), (depth, size), size)
    x, affine = pool[:, 1:-2], PackedAffine(weights, bias, int8=precision == "int8", logits=True)
    logits = as_rounded(x, 1, precision) @ as_rounded(weights, 0, precision) + bias
    assert_close(affine(x, "tanh"), np.tanh(logits), precision)
    assert_close(affine.normalizers(x), np.logaddexp.reduce(logits, axis=1), precision)
    pairs = np.random.default_rng(0).integers([rows, size], size=(5 * rows, 2))
    pairs[: 2 * rows, 1] = size - 1
    assert_close(affine.pick(x, *pairs.T), logits[tuple(pairs.T)], precision)


@pytest.mark.parametrize("cell", CELLS, ids=str)
@pytest.mark.parametrize(("time", "batch", "units"), [(0, 2, 3), (4, 1, 150), (3, 400, 21)])
def test_recurrent_layers(kernels, precision, cell, time, batch, units):
    width, options = cell.gates * units, {"gates": cell.gates, "int8": precision == "int8"}
    shapes = (time, batch, 5), (5, width), (units, width), (2, width), (3, units), (batch, 2, units)
    x, w, u, biases, peepholes, states = random_arrays(precision, *shapes)
    u /= units**0.5
    mask = np.random.default_rng(0).random((time, batch)) < 0.98
    state = list(states.swapaxes(0, 1)[: len(cell.states)])

    def gates(rows, weights, bias):
        product = as_rounded(rows, 1, precision) @ as_rounded(weights, 0, precision)
        return np.hsplit(product + bias, cell.gates)

    last, expected = [part.astype("float64") for part in state], np.zeros((time, batch, units))
    for step, real in enumerate(mask[..., None]):
        direct = gates(x[step], w, biases[0])
        new = cell.step(Inputs(direct, lambda h: gates(h, u, biases[1]), last, None, peepholes))
        last, expected[step] = np.where(real, new.state, last), new.state[0] * real
    from_input, from_state = (
        PackedAffine(*pair, **options) for pair in zip((w, u), biases, strict=True)
    )
    assert_close(from_state.recur(cell, from_input, x, mask, state, peepholes), expected, precision)
    assert_close(np.array(state), np.array(last), precision)


def test_the_largest_bytes_neither_saturate_nor_overflow(kernels):
    for depth in (4, 1 << 16, 1 << 18):
        signs = np.array([[1, -1]] * depth, "float32")
        found = PackedAffine(signs, int8=True)(signs.T)
        np.testing.assert_allclose(found, [[depth, -depth], [-depth, depth]], rtol=1e-6)


def test_extreme_logits_are_normalized_and_a_nan_is_passed_on(kernels, precision):
    x, weights = random_arrays(precision, (3, 9), (9, 1030))
    bias, x[1], x[2, 4] = np.full(1030, -np.inf, x.dtype), 0, np.nan
    bias[[3, 1029]] = -3000
    affine = PackedAffine(weights, bias, int8=precision == "int8", logits=True)
    expected = np.logaddexp.reduce(x[:2] @ weights + bias, axis=1)
    np.testing.assert_allclose(affine.normalizers(x), [*expected, np.nan], atol=0.02)
    weights[0, 3] = np.nan
    affine = PackedAffine(weights, bias, int8=precision == "int8", logits=True)
    assert np.isnan(affine.normalizers(x)).all()


def test_a_result_depends_neither_on_the_batch_nor_on_the_threads(precision):
    x, weights = random_arrays(precision, (500, 90), (90, 2000))
    affine = PackedAffine(weights, int8=precision == "int8", logits=True)
    with thread_limit(1):
        alone = np.concatenate([affine.normalizers(row[None]) for row in x[:20]])
    assert (affine.normalizers(x)[:20] == alone).all()


@pytest.mark.parametrize("gates", [1, 3, 4])
def test_packing_loses_nothing(dtype, gates):
    (weights,) = random_arrays(dtype, (gates * 83, 1100))
    assert (PackedAffine(weights.T, gates=gates).unpacked() == weights.T).all()
