"""Graphs on which Aesara alone is wrong, fails, or never finishes compiling."""

import aesara
import aesara.tensor as at
import numpy as np
import pytest

import seqlm


def test_a_second_derivative_through_scan():
    random = np.random.default_rng(0)
    rows, matrix, start = (random.normal(0, 0.5, shape) for shape in [(4, 3), (3, 3), 3])
    weights, first = aesara.shared(matrix), at.dvector()
    states, _ = aesara.scan(lambda x, h: at.tanh(x + h @ weights), at.constant(rows), first)
    size = (aesara.grad((states**2).sum(), weights) ** 2).sum()
    run = seqlm.function([first], [size, aesara.grad(size, first)])
    slopes = [(run(start + step)[0] - run(start - step)[0]) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(run(start)[1], slopes, rtol=1e-6)


def test_a_weighted_log_of_a_softmax():
    x, weights = at.dmatrix(), np.array([2.0, 0.5])
    cost = (at.log(at.special.softmax(x, axis=-1)) * weights[:, None]).sum()
    values = np.array([[0.0, 1.0, -1.0], [2.0, 0.5, 0.0]])
    probs = np.exp(values) / np.exp(values).sum(1, keepdims=True)
    found = seqlm.function([x], aesara.grad(cost, x))(values)
    np.testing.assert_allclose(found, weights[:, None] * (1 - 3 * probs))


@pytest.mark.parametrize("shape", [(0, 2), (3, 0), (3, 2)])
@pytest.mark.parametrize(("shift", "axis"), [(1, None), (0, 0), (-4, 0), (5, -1)])
def test_roll(shape, shift, axis):
    x, values = at.dmatrix(), np.random.default_rng(0).normal(size=shape)
    with np.errstate(all="raise"):
        found = seqlm.function([x], at.roll(x, shift, axis))(values)
    np.testing.assert_array_equal(found, np.roll(values, shift, axis))
