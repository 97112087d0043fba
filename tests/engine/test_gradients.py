"""Gradients that Aesara alone gets wrong, beside NumPy's."""

import aesara
import aesara.tensor as at
import numpy as np
import pytest
import scipy.special
from aesara.compile.mode import Mode
from aesara.graph import Op

import seqlm
from seqlm.compat.facades import import_quietly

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
    "mode", [Mode("py", None), Mode("py"), pytest.param(Mode("c|py"), marks=pytest.mark.slow)]
)
def test_a_loop_on_another_linker(mode):
    x = at.dvector()
    states, _ = aesara.scan(lambda v, h: v + 0.5 * h, x, at.zeros((), "float64"), mode=mode)
    found = aesara.function([x], aesara.grad(states[-1], x), mode=mode)(np.ones(4))
    assert found.tolist() == [0.125, 0.25, 0.5, 1]


def test_python_runs_a_sum_of_many_inputs():
    terms, values = [at.dvector() for _ in range(40)], random.normal(size=(40, 3))
    found = aesara.function(terms, at.tanh(at.add(*terms)), mode=Mode("py"))(*values)
    np.testing.assert_allclose(found, np.tanh(values.sum(0)))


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
