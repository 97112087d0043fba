"""Fused element-wise passes and reductions, beside NumPy."""

import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from tests.engine.runtime.support import agree, assert_close, compiled, layouts, like


@pytest.mark.parametrize("shape", [(1,), (777,), (5, 3), (300, 515), (2, 70, 9), (3, 2, 4, 64)])
def test_any_strides_and_broadcasting(shape, draw):
    def outputs(x, y, xp):
        difference = x - y
        return [difference, xp.exp(y), (difference * x).sum(-1), difference.max(0)]

    random = np.random.default_rng(1)
    variables = like(*[draw(*[2] * len(shape))] * 2)
    function = seqlm.function(variables, outputs(*variables, at))
    for _ in range(16):
        x, y = (layouts(draw(*shape))[random.integers(4)] for _ in range(2))
        y = y[tuple(slice(None if random.random() < 0.6 else 1) for _ in shape)]
        assert_close(function(x, y), outputs(x, y, np))


EXPRESSIONS = [
    lambda x, y, m, xp: xp.where(m, xp.clip(x, -0.5, y * y), -xp.sqrt(abs(y))) / (2 + x),
    lambda x, y, m, xp: x * ((x >= y) & ~(y < 0) | (x <= -y)) + xp.maximum(x, y) * m,
    lambda x, y, m, xp: xp.tanh(xp.exp(x) * y) ** 2 - xp.minimum(x, y) + xp.isnan(xp.sqrt(x * m)),
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expressions_with_masks(expression, draw):
    arrays = draw(9, 21), draw(1, 21), (draw(9, 1) > 0).astype("int8")
    variables = like(*arrays)
    function = seqlm.function(variables, [expression(*variables, at)])
    with np.errstate(all="ignore"):
        assert_close(function(*arrays), [expression(*arrays, np)])


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 37, 5), (1, 9, 5000), (70, 50, 133), (4, 0, 3)])
def test_sums_are_added_in_double_precision(shape, draw):
    x = draw(*shape) + 1000
    every = [(0,), (1,), (2,), (0, 1), (1, 2), (0, 2), (0, 1, 2)]
    function = compiled(lambda x: [x.sum(axes) for axes in every], draw(2, 2, 2))
    for array in layouts(x):
        for found, axes in zip(function(array), every, strict=True):
            np.testing.assert_allclose(found, x.sum(axes, "float64"), 1e-13 + np.finfo(x.dtype).eps)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float32"])
def test_reductions_of_each_dtype(dtype):
    def build(x):
        return [
            f(x, axis)
            for f in (at.sum, at.prod, at.max, at.min, at.all, at.any)
            for axis in (0, 1, None)
        ]

    random = np.random.default_rng(0)
    agree(build, *([random.integers(0, 3, shape).astype(dtype)] for shape in [(3, 4), (2, 70)]))


def test_the_largest_of_nothing_is_an_error_and_of_nan_is_nan(draw):
    x = draw(3, 50)
    function, x[1, 20] = compiled(lambda x: x.max(1), x), np.nan
    np.testing.assert_array_equal(function(x)[0], x.max(1))
    with pytest.raises(ValueError, match="zero-size"):
        function(x[:, :0])


def test_results_of_different_shapes_and_shapes_that_clash(draw):
    x, y = like(draw(2, 2), draw(2, 2))
    function = seqlm.function([x, y], [at.exp(x), at.exp(x).sum(), at.exp(x) + y])
    row, matrix = draw(1, 5), draw(4, 5)
    assert_close(function(row, matrix), [np.exp(row), np.exp(row).sum(), np.exp(row) + matrix])
    assert [a.shape for a in function(row, matrix[:0])] == [(1, 5), (), (0, 5)]
    with pytest.raises(ValueError, match="broadcast"):
        function(matrix[:3], matrix)
