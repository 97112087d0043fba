import aesara
import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm.engine import ops
from tests import reference

SHAPES = [
    (1, 1, 1),
    (7, 5, 3),
    (53, 37, 1031),
    (411, 19, 101),
    (3, 403, 77),
    (0, 3, 4),
    (2100, 9, 300),
]


def symbols(dtype):
    x, w, b, weights = (at.TensorType(dtype, (None,) * n)() for n in (2, 2, 1, 1))
    return x, w, b, weights, at.lvector()


def problem(rows, depth, classes, dtype):
    random = np.random.default_rng(rows)
    shapes = [(rows, depth), (depth, classes), (classes,)]
    floats = [random.normal(0, 0.5, shape).astype(dtype) for shape in shapes]
    weights = (random.random(rows) * (random.random(rows) < 0.8)).astype(dtype)
    return *floats, weights, random.integers(classes, size=rows)


def chosen(x, w, b, targets):
    return reference.log_softmax(x @ w + b)[np.arange(len(x)), targets]


@pytest.mark.parametrize("budget", [1 << 27, 1 << 14])
@pytest.mark.parametrize("order", ["C", "F"])
def test_cross_entropy_matches_numpy(order, budget, dtype, tolerance, monkeypatch):
    monkeypatch.setattr("seqlm.engine.ops.softmax.LOGIT_BYTES", budget)
    x, w, b, weights, targets = inputs = symbols(dtype)
    cost = 3 * ops.cross_entropy(x, w, b, targets, weights)
    function = seqlm.function(list(inputs), [cost, *aesara.grad(cost, [x, w, b, weights])])
    for shape in SHAPES:
        *floats, ids = problem(*shape, dtype)
        floats[1] = np.asarray(floats[1], order=order)

        def expected(x, w, b, weights, ids=ids):
            return -3 * (chosen(x, w, b, ids) * weights).sum()

        found, *gradients = function(*floats, ids)
        np.testing.assert_allclose(found, expected(*floats), rtol=tolerance, atol=1e-9)
        reference.assert_gradients(expected, floats, gradients, tolerance)


def test_scores_and_normalizers_match_numpy(dtype, tolerance):
    x, w, b, mask, targets = inputs = symbols(dtype)
    results = [ops.target_logprobs(x, w, b, targets, mask), ops.log_normalizer(x, w, b)]
    cost = at.sin(results[0]).sum() + at.cos(results[1]).sum()
    function = seqlm.function(list(inputs), [*results, *aesara.grad(cost, [x, w, b])])
    for shape in SHAPES:
        *floats, real, ids = problem(*shape, dtype)

        def expected(x, w, b, ids=ids, real=real):
            return chosen(x, w, b, ids) * (real != 0), np.log(np.exp(x @ w + b).sum(1))

        def expected_cost(*arrays):
            scores, normalizers = expected(*arrays)
            return np.sin(scores).sum() + np.cos(normalizers).sum()

        found = function(*floats, real, ids)
        np.testing.assert_allclose(found[:2], expected(*floats), atol=tolerance)
        reference.assert_gradients(expected_cost, floats, found[2:], tolerance)


def test_huge_and_excluded_logits(dtype):
    x, w, b, _, targets = symbols(dtype)
    function = seqlm.function([x, w, b, targets], ops.target_logprobs(x, w, b, targets))
    bias = np.full(700, -np.inf, dtype)
    bias[[3, 650]] = 5e4
    found = function(np.zeros((2, 1), dtype), np.zeros((1, 700), dtype), bias, [650, 0])
    np.testing.assert_allclose(found, [np.log(0.5), -np.inf], rtol=1e-6)


@pytest.mark.parametrize("target", [-1, 3, 2**40])
def test_target_out_of_range(target):
    x, w, b, weights, targets = inputs = symbols("float32")
    function = seqlm.function(list(inputs), ops.cross_entropy(x, w, b, targets, weights))
    with pytest.raises(seqlm.InputError, match=f"from 0 to 2, found {target}"):
        function(*problem(1, 2, 3, "float32")[:3], [1], [target])


def test_a_cost_alone_takes_no_gradients():
    x, w, b, weights, targets = inputs = symbols("float32")
    function = seqlm.function(list(inputs), ops.cross_entropy(x, w, b, targets, weights))
    assert "CrossEntropy" not in {
        type(node.op).__name__ for node in function.maker.fgraph.toposort()
    }
