"""Large Ops outside loops, beside NumPy and beside their own Python code."""

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.tensor import special

import seqlm
from seqlm.compat.facades import import_quietly
from seqlm.engine.linker import NumpyLinker
from seqlm.kernels import plans
from tests.engine.plans.watching import assert_close, like, on_the_kernels


@pytest.mark.parametrize("sizes", [(1, 1, 1), (7, 1, 5), (2, 900, 3), (131, 401, 277)])
def test_products_in_any_order(sizes, draw):
    a, b = draw(*sizes[:2]), draw(*sizes[1:])
    with on_the_kernels():
        for left in (a, np.asfortranarray(a), a[::-1].copy()[::-1]):
            for right in (b, np.asfortranarray(b)):
                assert_close([plans.product(left, right)], [a @ b])


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 37, 5), (1, 9, 5000), (70, 50, 33)])
def test_sums_are_added_in_double_precision(shape, draw):
    x = draw(*shape) + 1000
    with on_the_kernels():
        for axes in [(0,), (1,), (2,), (0, 1), (1, 2), (0, 1, 2)]:
            expected = x.sum(axes, "float64")
            np.testing.assert_allclose(
                plans.total(x, axes), expected, 1e-13 + np.finfo(x.dtype).eps
            )
        assert plans.total(x, (0, 2)) is None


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
}


def both_ways(graph, arrays):
    variables = like(*arrays)
    outputs = graph(*variables)
    outputs = outputs if isinstance(outputs, list) else [outputs]
    return [
        seqlm.function(variables, outputs, aesara.Mode(linker, None), on_unused_input="ignore")
        for linker in (NumpyLinker(), "py")
    ]


def arrays_of(draw, rows, classes):
    return draw(rows, classes), draw(classes), np.arange(rows, dtype="int32") % 7


@pytest.mark.parametrize("name", GRAPHS)
def test_results_are_those_of_the_op(name, draw):
    ours, plain = both_ways(GRAPHS[name], arrays_of(draw, 9, 9))
    for sizes in [(9, 7), (41, 1003)]:
        arrays = arrays_of(draw, *sizes)
        expected = plain(*arrays)
        with on_the_kernels() as calls:
            assert_close(ours(*arrays), expected)
        assert calls
        assert_close(plain(*arrays), expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cross-entropy", "its gradient", "add rows"])
def test_a_bad_index_gets_the_ops_own_error(name, draw):
    x, b, ids = arrays = arrays_of(draw, 9, 9)
    with on_the_kernels(), pytest.raises((IndexError, ValueError), match="out of bounds|y_i >="):
        both_ways(GRAPHS[name], arrays)[0](x, b, ids + 9)


def test_a_users_subclass_keeps_its_own_code(draw):
    class Doubled(at.math.Dot):
        def perform(self, node, inputs, outputs):
            outputs[0][0] = 2 * inputs[0] @ inputs[1]

    x = draw(6, 6)
    with on_the_kernels():
        assert_close(both_ways(lambda x: Doubled()(x, x), [x])[0](x), [2 * x @ x])
