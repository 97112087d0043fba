"""Products, indexing, softmaxes and images, beside NumPy and beside the Ops' own Python code."""

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.tensor import special

import seqlm
from seqlm.compat.facades import import_quietly
from seqlm.engine.runtime import REFERENCE
from tests.engine.runtime.support import (
    AESARAS_PYTHON,
    agree,
    assert_close,
    calls_into_python,
    compiled,
    layouts,
)

SIZES = [
    (1, 1, 1),
    (7, 1, 5),
    (2, 900, 3),
    (1, 333, 517),
    (517, 333, 1),
    (131, 401, 277),
    (3, 0, 4),
]


@pytest.mark.parametrize("sizes", SIZES)
def test_products_in_any_layout(sizes, draw):
    def outputs(a, b, c):
        return [a @ b, c - (a[::-1] @ b) / 4, c[:1] + a @ b[:, ::-1]]

    function = compiled(outputs, *[draw(2, 2)] * 3)
    a, b, c = draw(*sizes[:2]), draw(*sizes[1:]), draw(*sizes[::2])
    for left, start in zip(layouts(a), layouts(c), strict=True):
        for right in layouts(b):
            assert_close(function(left, right, start), outputs(a, b, c))


def nnet():
    return import_quietly("aesara.tensor.nnet.basic")


GRAPHS = {
    "softmax": lambda x, b, ids: special.softmax(x * 60, axis=-1),
    "log softmax": lambda x, b, ids: special.log_softmax(x * 200, axis=1),
    "softmax gradient": lambda x, b, ids: special.SoftmaxGrad(-1)(x + b, x * x),
    "with bias": lambda x, b, ids: nnet().softmax_with_bias(-x, b),
    "cross-entropy": lambda x, b, ids: nnet().crossentropy_softmax_argmax_1hot_with_bias(
        -x, b, ids
    ),
    "its gradient": lambda x, b, ids: nnet().crossentropy_softmax_1hot_with_bias_dx(
        x[:, 0], -x, ids
    ),
    "add rows": lambda x, b, ids: at.inc_subtensor(x[ids - 5], x * 2),
    "add a part": lambda x, b, ids: at.inc_subtensor((-x)[1:, ::2], x[:-1, ::2]),
    "set all": lambda x, b, ids: at.set_subtensor(x[::-1], x * 2),
    "fill": lambda x, b, ids: at.alloc(b[0], 3, x.shape[0], 2),
    "reorder": lambda x, b, ids: at.stack([x, -x]).transpose(1, 0, 2).reshape([x.size, 2]),
    "set a mask": lambda x, b, ids: at.set_subtensor(x[x > 0], 2),
    "arrays apart": lambda x, b, ids: at.stack([x, x * x])[ids[:3] % 2, 1:, ids[None, :3]],
    "arrays after a slice": lambda x, b, ids: at.inc_subtensor(x[1::2, None, ids], b[ids]),
    "columns": lambda x, b, ids: [x[:, ids], x[ids[:, None], ids], *x.nonzero()],
    "order": lambda x, b, ids: [x.argsort(0), x.sort(1), x.argmax(), x.argmin(0), ids.argmax()],
    "running": lambda x, b, ids: [x.cumsum(0), x.cumprod(1), ids.astype("int64").cumsum()],
    "pieces": lambda x, b, ids: [*at.split(x, [2, x.shape[0] - 2], 2, 0), at.join(1, x, -x)],
    "diagonals": lambda x, b, ids: [
        x.diagonal(-1),
        at.eye(ids[3], 4, 1),
        at.tril(x),
        x.repeat(2, 1),
    ],
    "ranges": lambda x, b, ids: [at.arange(ids[5], ids[1], -2), at.arange(ids[2], 1)],
    "stacks": lambda x, b, ids: at.batched_dot(at.stack([x, -x]), at.stack([x.T, x.T * 2])),
}


def arrays_of(draw, rows, classes):
    return draw(rows, classes), draw(classes), np.arange(rows, dtype="int32") % 7


@pytest.mark.parametrize("name", GRAPHS)
def test_results_are_those_of_the_op(name, draw):
    calls = [arrays_of(draw, *sizes) for sizes in [(9, 9), (9, 7), (41, 1003)]]
    calls += zip(*map(layouts, calls[1]), strict=True)
    assert not calls_into_python(agree(GRAPHS[name], *calls))


@pytest.mark.parametrize("mode", [None, REFERENCE])
@pytest.mark.parametrize("name", ["cross-entropy", "its gradient", "add rows", "columns"])
def test_a_bad_index_is_an_error(name, mode, draw):
    x, b, ids = arrays = arrays_of(draw, 9, 9)
    with pytest.raises((IndexError, seqlm.InputError), match="out of bounds|from 0 to 8"):
        compiled(GRAPHS[name], *arrays, mode=mode)(x, b, ids + 9)


def test_every_slice_is_pythons():
    bounds = [-9, -4, -1, 0, 1, 3, 4, 9]

    def outputs(x, a, b, c):
        parts = x[a:b:c], x[a::c], x[:b:c], x[a:b]
        return [*parts, parts[0].shape[0]]

    x = np.arange(4)
    function = compiled(outputs, x, *map(np.array, (1, 2, 3)))
    for numbers in [(a, b, c) for a in bounds for b in bounds for c in (-5, -2, -1, 1, 3)]:
        assert_close(function(x, *numbers), outputs(x, *numbers))


LOSSES = {
    "log, then pick": lambda p, rows, y: at.log(p)[rows, y],
    "pick, then log": lambda p, rows, y: at.log(p[rows, y]),
    "flattened": lambda p, rows, y: at.log(p.flatten()[rows * p.shape[1] + y]),
    "one-hot": lambda p, rows, y: (at.eye(3, dtype=p.dtype)[y] * at.log(p)).sum(1),
    "nnet": lambda p, rows, y: -nnet().categorical_crossentropy(p, y),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_cross_entropy_stays_finite_where_the_probability_is_zero(name, dtype):
    def build(x, y):
        cost = -LOSSES[name](special.softmax(x, axis=-1), at.arange(y.shape[0]), y).mean()
        return [cost.astype(dtype), aesara.grad(cost, x)]

    arrays = np.array([[0, 2000, 0], [1000, 0, 0]], dtype), np.array([0, 2])
    gradient = np.array([[-1, 1, 0], [1, 0, -1]], dtype) / 2
    assert_close(compiled(build, *arrays)(*arrays), [np.array(1500, dtype), gradient])


CONVOLUTIONS = [
    {},
    {"border_mode": "full", "filter_flip": False},
    {"border_mode": "half", "subsample": (2, 3)},
    {"border_mode": ((1, 0), 2), "filter_dilation": (2, 1)},
    {"num_groups": 2, "border_mode": 1},
]


def with_gradients(y, *variables):
    return [y, *aesara.grad(at.sin(y).sum(), variables)]


@pytest.mark.parametrize("dtype", ["float64"])
@pytest.mark.parametrize("options", CONVOLUTIONS, ids=str)
def test_convolutions_and_their_gradients(options, draw):
    def build(images, filters):
        convolve = import_quietly("aesara.tensor.nnet.abstract_conv").conv2d
        return with_gradients(convolve(images, filters, **options), images, filters)

    groups = options.get("num_groups", 1)
    sizes = [((2, 7, 6), (4, 3, 2)), ((5, 9, 8), (2, 2, 8)), ((9, 20, 30), (6, 3, 3))]
    calls = [
        (draw(n, 2 * groups, *size), draw(k, 2, *window)) for (n, *size), (k, *window) in sizes
    ]
    assert not calls_into_python(agree(build, *calls, *zip(*map(layouts, calls[0]), strict=True)))


@pytest.mark.parametrize("dtype", ["float64"])
def test_a_convolution_in_three_dimensions(draw):
    def build(images, filters):
        convolve = import_quietly("aesara.tensor.nnet.abstract_conv").conv3d
        y = convolve(images, filters, border_mode="half", subsample=(1, 2, 1))
        return with_gradients(y, images, filters)

    agree(build, (draw(2, 2, 4, 5, 6), draw(3, 2, 2, 3, 3)))


POOLS = [
    {"ws": (2, 2), "ignore_border": True},
    {"ws": (3, 2), "ignore_border": False},
    {"ws": (3, 3), "stride": (2, 4), "ignore_border": False},
    {"ws": (3, 3), "stride": (2, 1), "pad": (1, 2), "ignore_border": True},
]


@pytest.mark.parametrize("mode", ["max", "sum", "average_inc_pad", "average_exc_pad"])
@pytest.mark.parametrize("options", POOLS, ids=str)
def test_pooling_and_its_gradient(options, mode):
    def pooled(x):
        return import_quietly("aesara.tensor.signal.pool").pool_2d(x, mode=mode, **options)

    random = np.random.default_rng(0)
    x = random.normal(size=(2, 3, 7, 9))
    assert not calls_into_python(agree(pooled, *zip(layouts(x)), [x[..., :2, :2]]))
    cost, step = compiled(lambda x: at.sin(pooled(x)).sum(), x), random.normal(size=x.shape) * 1e-7
    for back_end in (None, REFERENCE):
        _, gradient = compiled(lambda x: with_gradients(pooled(x), x), x, mode=back_end)(x)
        slope = (cost(x + step)[0] - cost(x - step)[0]) / 2
        np.testing.assert_allclose((gradient * step).sum(), slope, 1e-5)


def test_mrg_draws_are_aesaras(dtype):
    def draws(mode):
        streams, length = import_quietly("aesara.sandbox.rng_mrg").MRG_RandomStream(5), at.lscalar()
        sample = streams.uniform((length, 7), dtype=dtype, nstreams=300)
        outcomes = streams.multinomial(pvals=special.softmax(sample * 5, axis=1), nstreams=300)
        function = seqlm.function([length], [sample, outcomes], mode)
        assert mode or not calls_into_python(function)
        return [array for n in (2, 1, 3000, 50) for array in function(n)]

    for mode in (None, REFERENCE):
        assert all(map(np.array_equal, draws(mode), draws(AESARAS_PYTHON)))


def test_a_users_subclass_keeps_its_own_code(draw):
    class Doubled(at.math.Dot):
        def perform(self, node, inputs, outputs):
            outputs[0][0] = 2 * inputs[0] @ inputs[1]

    x = draw(6, 6)
    assert_close(compiled(lambda x: Doubled()(x, x), x)(x), [2 * x @ x])


def test_dtypes_and_axes_that_the_interpreter_lacks(draw):
    z = draw(3, 4) + 1j * draw(3, 4)
    agree(lambda z: [(z * z.T.T[::-1]).sum(0), abs(z @ z.T), z[[2, 0]].real], [z])
    agree(lambda x: (x + 1).sum(3).transpose(), [draw(*[2] * 10)])
