"""Graphs on which Aesara alone is wrong, fails, or never finishes compiling."""

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.graph import FunctionGraph
from aesara.tensor.rewriting.shape import ShapeFeature, local_shape_to_shape_i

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


@pytest.mark.parametrize("taps", [[-1], [-2, -1]])
@pytest.mark.parametrize(("of_state", "of_rows"), [(1, None), (None, 1)])
def test_a_state_and_its_next_value_declare_other_lengths(of_state, of_rows, taps):
    rows, start = at.tensor("float64", (None, of_rows)), at.tensor("float64", (None, of_state))
    initial = {"initial": start if len(taps) > 1 else start[0], "taps": taps}
    states, _ = aesara.scan(lambda x, *old: at.tanh(x + sum(old).sum()), rows, initial)
    cost = (states**2).sum()
    run = seqlm.function([rows, start], [cost, aesara.grad(cost, start)])
    xs, first = np.split(np.random.default_rng(0).normal(0, 0.5, (6, 1)), [4])
    steps = 1e-6 * np.eye(2)[..., None]
    slopes = [(run(xs, first + step)[0] - run(xs, first - step)[0]) / 2e-6 for step in steps]
    np.testing.assert_allclose(run(xs, first)[1][:, 0], slopes, rtol=1e-6)


def test_a_state_that_shrinks_is_not_broadcast():
    first = at.dvector()
    states, _ = aesara.scan(lambda h: at.tanh(h.sum(keepdims=True)), None, first, n_steps=3)
    with pytest.raises(AssertionError, match="SpecifyShape"):
        seqlm.function([first], states)([0.1, 0.2])


def test_the_slope_of_a_polynomial_at_zero():
    x = at.dscalar()
    polynomial = (np.array([5.0, 3.0, 2.0]) * x ** np.arange(3)).sum()
    slope = seqlm.function([x], aesara.grad(polynomial, x))
    assert [slope(0.0), slope(1.0)] == [3, 7]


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


def test_the_length_of_a_reversed_vector():
    sizes = at.specify_shape(at.lvector(), 3)
    assert [at.get_vector_length(sizes[::step]) for step in (-1, 2)] == [3, 2]


def test_a_loop_is_rebuilt_with_an_argument_of_length_one():
    rows, scale = at.dvector(), at.dvector()
    node = aesara.scan(lambda x, s: x * s, rows, non_sequences=scale)[0].owner
    rebuilt = node.op(*node.inputs[:-1], at.constant([2.0], dtype="float64"))
    assert seqlm.function([rows], rebuilt)([1, 2]).tolist() == [[2], [4]]


def test_a_shape_is_not_worked_out_from_itself():
    x = at.dmatrix()
    shape = x.shape
    graph = FunctionGraph([x], [shape], clone=False, features=[ShapeFeature()])
    assert local_shape_to_shape_i.transform(graph, shape.owner)
    graph.shape_feature.shape_of[x] = shape[0], shape.prod() // shape[0]
    assert not local_shape_to_shape_i.transform(graph, shape.owner)
