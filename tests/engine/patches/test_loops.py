"""Loops on which Aesara alone is wrong, fails, or never finishes compiling."""

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.compile.mode import Mode
from aesara.graph import FunctionGraph
from aesara.scan.rewriting import push_out_add_scan
from aesara.scan.utils import until
from aesara.tensor.rewriting.shape import ShapeFeature

import seqlm
from seqlm.compat.facades import import_quietly
from tests.engine.patches.support import computed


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


def test_a_loop_is_rebuilt_with_an_argument_of_length_one():
    rows, scale = at.dvector(), at.dvector()
    node = aesara.scan(lambda x, s: x * s, rows, non_sequences=scale)[0].owner
    rebuilt = node.op(*node.inputs[:-1], at.constant([2.0], dtype="float64"))
    assert seqlm.function([rows], rebuilt)([1, 2]).tolist() == [[2], [4]]

    step = aesara.scan(lambda x, h: x + h, at.dmatrix(), scale)[0].owner.inputs[0].owner.op
    sums = step(*map(at.constant, [2, np.array([[1.0], [2]]), np.zeros((3, 1))]))
    assert seqlm.function([], sums)().tolist() == [[0], [1], [3]]


@pytest.mark.parametrize(
    "mode", [Mode("py", None), Mode("py"), pytest.param(Mode("c|py"), marks=pytest.mark.slow)]
)
def test_a_loop_on_another_linker(mode):
    x = at.dvector()
    states, _ = aesara.scan(lambda v, h: v + 0.5 * h, x, at.zeros((), "float64"), mode=mode)
    found = aesara.function([x], aesara.grad(states[-1], x), mode=mode)(np.ones(4))
    assert found.tolist() == [0.125, 0.25, 0.5, 1]


def test_a_loop_in_aesaras_own_mode():
    rows = np.arange(3.0)
    with aesara.config.change_flags(cxx=""):
        found = computed(lambda x: aesara.scan(at.add, x, at.zeros((), "float64"))[0], rows)
    assert found.tolist() == [0, 1, 3]


def test_a_rewritten_loop_is_copied_without_test_values():
    loop = aesara.scan(at.tanh, at.dmatrix())[0].owner.op
    loop.fgraph.attach_feature(ShapeFeature())
    with aesara.config.change_flags(compute_test_value="raise"):
        assert loop.clone() == loop


def test_the_gradient_of_a_loop_that_stops_early():
    def slope(x):
        def step(v, h):
            return v + 2 * h, until(v + 2 * h > 5)

        return aesara.grad(aesara.scan(step, x, at.zeros((), "float64"))[0][-1], x)

    assert computed(slope, np.ones(5)).tolist() == [4, 2, 1, 0, 0]


def test_test_values_go_through_the_gradient_of_a_loop():
    with aesara.config.change_flags(compute_test_value="raise", cxx=""):
        x, rate = at.dvector(), aesara.shared(2.0)
        x.tag.test_value = [1.0, 3.0]
        states, _ = aesara.scan(lambda item, state: state * rate + item, x, [x[0]])
        slope = aesara.grad(states[-1], rate)
        assert slope.tag.test_value == seqlm.function([x], slope)([1, 3]) == 5


@pytest.mark.parametrize("terms", [2, 3])
def test_a_state_sums_three_terms(terms):
    def step(a, b, c, state):
        return at.add(*[state, at.dot(a, b), c][:terms])

    states, _ = aesara.scan(step, at.dtensor3s(3), at.dmatrix())
    loop = states.owner.inputs[0].owner
    graph = FunctionGraph(outputs=[loop.outputs[0][-1]], clone=False)
    assert bool(push_out_add_scan.transform(graph, loop)) == (terms == 2)


def test_a_truncated_gradient_without_a_state():
    def slope(x):
        return aesara.grad(aesara.scan(at.square, x, truncate_gradient=2)[0].sum(), x)

    assert computed(slope, np.arange(1.0, 5)).tolist() == [0, 0, 6, 8]


def test_loops_that_stop_on_other_conditions_stay_apart():
    def both(x, y):
        return [aesara.scan(lambda v: (v + 1, until(v > 1)), z, n_steps=4)[0] for z in (x, y)]

    found = computed(both, np.arange(4.0), np.arange(4.0) * 2)
    assert [rows.tolist() for rows in found] == [[1, 2, 3], [1, 3]]


def test_a_float32_loop_that_draws_has_a_gradient():
    x, streams = at.fmatrix(), import_quietly("aesara.sandbox.rng_mrg").MRG_RandomStream(1)

    def step(row, state):
        return state / 2 + row + 0 * streams.uniform((row + state).shape, dtype="float32")

    states, updates = aesara.scan(step, x, x[0].zeros_like())
    gradient = seqlm.function([x], aesara.grad(states[-1].sum(), x), updates=updates)
    np.testing.assert_allclose(gradient(np.ones((3, 1), "float32")), [[0.25], [0.5], [1]])
