"""Gradients that Aesara alone gets wrong, beside NumPy's."""

import aesara
import aesara.tensor as at
import numpy as np
import pytest
import scipy.special
from aesara.graph import Op
from aesara.raise_op import Assert

import seqlm
from seqlm.compat.facades import import_quietly
from tests.engine.patches.support import computed

random = np.random.default_rng(0)


class Unsteady(Op):
    """The identity but for the last bits, which differ from call to call, as a BLAS's may."""

    __props__ = ()
    calls = 0

    def make_node(self, x):
        return aesara.graph.Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        Unsteady.calls += 1
        outputs[0][0] = inputs[0] * (1 + Unsteady.calls % 97 * 2.0**-50)

    def grad(self, inputs, gradients):
        return gradients


def pooled(x):
    return import_quietly("aesara.tensor.signal.pool").pool_2d(x, (2, 2), ignore_border=True)


def slopes(cost, point):
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    return np.reshape([(cost(point + s) - cost(point - s)) / 2e-6 for s in steps], point.shape)


@pytest.mark.parametrize(
    ("symbolic", "plain"),
    [
        (lambda x: at.maximum(x, 0), lambda x: np.maximum(x, 0)),
        (lambda x: at.minimum(x, 0.3), lambda x: np.minimum(x, 0.3)),
        (lambda x: at.maximum(x.T, x[::-1]), lambda x: np.maximum(x.T, x[::-1])),
        (lambda x: at.clip(x, -0.5, 0.5), lambda x: np.clip(x, -0.5, 0.5)),
        (lambda x: x.max(0), lambda x: x.max(0)),
        (lambda x: x.min(), lambda x: x.min()),
        (pooled, lambda x: x.reshape(2, 2, 2, 2).max((1, 3))),
    ],
)
def test_a_winner_is_found_although_the_step_is_computed_again(symbolic, plain):
    x, values = at.dtensor3(), random.normal(size=(3, 4, 4))
    found, _ = aesara.scan(lambda entry: symbolic(Unsteady()(entry)), x)
    gradient = seqlm.function([x], aesara.grad((found**2).sum(), x))(values)
    wanted = slopes(lambda entries: sum((plain(entry) ** 2).sum() for entry in entries), values)
    np.testing.assert_allclose(gradient, wanted, atol=1e-6)


@pytest.mark.parametrize(("batch", "units"), [(1, 20), (32, 500)])
def test_a_rectified_rnn(batch, units):
    x, w = at.ftensor3(), at.fmatrix()
    states, _ = aesara.scan(lambda x, h: at.maximum(x + h @ w, 0), x, at.zeros_like(x[0]))
    inputs = random.normal(size=(6, batch, units)).astype("float32")
    weights = random.normal(0, 0.7 / units**0.5, (units, units)).astype("float32")
    found, gradient = seqlm.function([x, w], [states, aesara.grad(states.sum(), x)])(
        inputs, weights
    )
    wanted, later = np.zeros(inputs.shape), 0
    for step in reversed(range(6)):
        wanted[step] = (later + 1) * (found[step] > 0)
        later = wanted[step] @ weights.T
    assert np.linalg.norm(gradient - wanted) < 1e-3 * np.linalg.norm(wanted)


@pytest.mark.parametrize(
    ("symbolic", "plain"),
    [
        (at.logsumexp, scipy.special.logsumexp),
        (lambda x: at.logsumexp(x, 0), lambda x: scipy.special.logsumexp(x, 0)),
        (
            lambda x: at.log(at.exp(x).sum(1, keepdims=True)),
            lambda x: scipy.special.logsumexp(x, 1),
        ),
        (lambda x: at.logaddexp(x, x[0]), lambda x: np.logaddexp(x, x[0])),
        (
            lambda x: at.log(at.exp(x[0]) + at.exp(x[1]) + at.exp(x[2])),
            lambda x: scipy.special.logsumexp(x, 0),
        ),
    ],
)
@pytest.mark.parametrize("centre", [-900, 0, 900])
def test_the_logarithm_of_a_sum_of_exponentials(symbolic, plain, centre):
    x, values = at.dmatrix(), random.normal(centre, 2, (3, 4))
    found = seqlm.function([x], aesara.grad(at.sin(symbolic(x)).sum(), x))(values)
    np.testing.assert_allclose(found, slopes(lambda x: np.sin(plain(x)).sum(), values), atol=1e-5)


def test_an_exponential_with_another_use_and_a_second_derivative():
    x, values = at.dvector(), random.normal(size=4)
    exponentials = at.exp(x)
    gradient = aesara.grad(at.log(exponentials.sum()) + exponentials[0], x)
    run = seqlm.function([x], [gradient, aesara.grad(gradient[1], x)])
    probs = scipy.special.softmax(values)
    np.testing.assert_allclose(run(values)[0], probs + np.exp(values) * [1, 0, 0, 0])
    np.testing.assert_allclose(run(values)[1], probs[1] * (np.eye(4)[1] - probs))


def test_a_crf_over_a_long_sentence_with_forbidden_moves():
    scores, moves = at.fmatrix(), np.zeros((5, 5), "float32")
    moves[:, 0] = -np.inf
    alphas, _ = aesara.scan(
        lambda s, alpha: at.logsumexp(alpha[:, None] + moves, 0) + s, scores[1:], scores[0]
    )
    values = random.normal(3, 1, (200, 5)).astype("float32")
    marginals = seqlm.function([scores], aesara.grad(at.logsumexp(alphas[-1]), scores))(values)
    values[1:, 0] = -np.inf
    np.testing.assert_allclose(marginals, scipy.special.softmax(values, 1), atol=1e-4)


def test_the_slope_of_a_polynomial_at_zero():
    x = at.dscalar()
    polynomial = (np.array([5.0, 3.0, 2.0]) * x ** np.arange(3)).sum()
    slope = seqlm.function([x], aesara.grad(polynomial, x))
    assert [slope(0.0), slope(1.0)] == [3, 7]


def test_an_integer_switch_has_a_gradient():
    x, n = at.vector(), at.ivector()
    gradient = aesara.grad((x * at.switch(x > 0, n, at.cast(x, "int32"))).sum(), x)
    assert seqlm.function([x, n], gradient)([1, -2], [3, 4]).tolist() == [3, -2]


def test_a_quotient_of_integers_has_a_gradient():
    numbers = np.array([1, 2]), np.array([3, 4])
    found = computed(lambda a, b: aesara.grad((a / b).sum(), [a, b]), *numbers)
    assert [slope.dtype.kind for slope in found] == ["f", "f"]


@pytest.mark.parametrize(
    ("of_integers", "value"),
    [
        (lambda k: (k / k.max()).sum(), 4 / 3),
        (lambda k: at.argmax(k > 0), 1),
        (lambda k: at.argsort(-k)[0], 2),
        (lambda k: at.diag(at.outer(k, k)).sum(), 10),
        (lambda k: at.permute_row_elements(k, [2, 0, 1])[0], 3),
    ],
)
def test_what_is_made_of_integers_has_a_gradient(of_integers, value):
    def slope(x):
        return aesara.grad(of_integers(x.astype("int64")) * x.sum(), x)

    np.testing.assert_allclose(computed(slope, np.array([0.5, 1.5, 3.5])), [value] * 3)


def test_a_value_written_to_one_row_has_a_gradient():
    def slope(row):
        written = at.set_subtensor(at.zeros((3, 2))[[1], :], row)
        return aesara.grad((written * [3.0, 4.0]).sum(), row)

    assert computed(slope, np.ones((1, 2))).tolist() == [[3, 4]]
    of_one_row = at.drow()
    assert at.subtensor._sum_grad_over_bcasted_dims(at.dmatrix(), of_one_row) is of_one_row


def test_tied_maxima_share_the_gradient():
    found = computed(lambda x: aesara.grad(x.max(), x), np.array([1.0, 0.0, 1.0]))
    assert found.tolist() == [0.5, 0, 0.5]


def test_an_undeclared_broadcast_stops_the_gradient():
    with pytest.raises(ValueError, match="broadcast without being declared"):
        computed(lambda b, x: aesara.grad((b * x).sum(), b), np.ones((1, 2)), np.ones((3, 2)))


def test_a_checked_value_passes_directions_on():
    def product(x, direction):
        return aesara.gradient.Rop(Assert()(x**2, x[0] > 0), x, direction)

    assert computed(product, np.array([1.0, 2.0]), np.array([3.0, 1.0])).tolist() == [6, 4]
