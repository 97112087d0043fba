import aesara
import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm.engine import ops
from tests import reference


def test_affine_matches_numpy_at_any_size_and_stride(dtype, tolerance):
    inputs = [at.TensorType(dtype, (None,) * n)() for n in (2, 2, 1)]
    out = ops.affine(*inputs)
    function = seqlm.function(inputs, [out, *aesara.grad(at.sin(out).sum(), inputs)])
    random = np.random.default_rng(0)
    sizes = [0, 1, 2, 5, 16, 17, 63, 65, 130, 401, 777]
    for _ in range(40):
        rows, depth, cols = random.choice(sizes, 3)
        x, w, b = (
            random.normal(0, 0.2, s).astype(dtype) for s in [(rows, depth), (depth, cols), (cols,)]
        )
        x, w = (random.choice([np.asarray, np.asfortranarray, np.flipud])(m) for m in (x, w))
        found, *gradients = function(x, w, b)
        np.testing.assert_allclose(found, x @ w + b, atol=tolerance)
        cost = lambda x, w, b: np.sin(x @ w + b).sum()  # noqa: E731
        reference.assert_gradients(cost, [x, w, b], gradients, tolerance)


def test_lookup_sums_the_gradients_of_repeated_ids(dtype, tolerance):
    table, ids = at.matrix(dtype=dtype), at.lmatrix()
    rows = ops.lookup(table, ids)
    gradient = aesara.grad(at.sin(rows).sum(), table)
    function = seqlm.function([table, ids], [rows, gradient, *ops.sparse_rows(gradient)])
    values = np.random.default_rng(0).normal(size=(9, 19)).astype(dtype)
    words = np.array([[1, 7, 1], [0, 1, 7]])
    found, dense, distinct, sparse = function(values, words)
    np.testing.assert_array_equal(found, values[words])
    reference.assert_gradients(lambda t: np.sin(t[words]).sum(), [values], [dense], tolerance)
    assert list(distinct) == [0, 1, 7]
    np.testing.assert_allclose(sparse, dense[distinct])
    for bad in (-1, 9):
        with pytest.raises(seqlm.InputError, match=f"from 0 to 8, found {bad}"):
            function(values, [[0, bad]])


def test_an_l2_penalty_joins_the_other_gradients(dtype, tolerance):
    random = np.random.default_rng(0)
    arrays = [random.normal(size=shape).astype(dtype) for shape in [(9, 19), (19, 3)]]
    table, weights = (aesara.shared(array) for array in arrays)
    cost = at.sin(
        ops.affine(ops.lookup(table, at.constant([1, 1, 4], dtype="int64")), weights)
    ).sum()
    cost += ((table**2).sum() + (weights**2).sum()) / 4

    def expected(t, w):
        return np.sin(t[[1, 1, 4]] @ w).sum() + ((t * t).sum() + (w * w).sum()) / 4

    found, *gradients = seqlm.function([], [cost, *aesara.grad(cost, [table, weights])])()
    np.testing.assert_allclose(found, expected(*arrays), rtol=tolerance)
    reference.assert_gradients(expected, arrays, gradients, tolerance)
    np.testing.assert_array_equal(weights.get_value(), arrays[1])
