"""Values and shapes that Aesara alone gets wrong."""

import inspect

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.compile.mode import Mode
from aesara.graph.utils import MethodNotDefined
from aesara.tensor.subtensor import indexed_result_shape
from aesara.tensor.type_other import SliceConstant, slicetype

from seqlm.compat.facades import import_quietly
from tests.engine.patches.support import computed

random = np.random.default_rng(0)


def test_powers_without_c():
    bases, exponents = np.array([2, -1, 1, 3]), np.array([-1, -3, -2, 2])
    assert computed(at.pow, bases, exponents, mode=Mode("py", None)).tolist() == [0, -1, 1, 9]
    with np.errstate(invalid="ignore"):
        assert np.isnan(aesara.scalar.pow.impl(-8.0, 0.5))


def test_a_constant_slice_keeps_its_bounds():
    bounds = slice(*map(np.array, (1, 7, 2)))
    assert repr(slicetype.make_constant(bounds).data) == "slice(1, 7, 2)"


def test_the_shape_of_a_constant_slice():
    shape = indexed_result_shape((at.constant(5),), (SliceConstant(slicetype, slice(1, 3)),))
    assert [length.eval() for length in shape] == [2]


def test_the_shape_of_an_array_between_slices():
    x, ids = np.ones((2, 3, 4)), np.zeros((5, 6), "int64")
    assert computed(lambda x, ids: x[:, ids, 1:].shape, x, ids).tolist() == [2, 5, 6, 3]


def test_a_backward_slice_may_be_empty():
    x = at.tensor("float64", (1,))
    assert aesara.function([x], x[:1:-1].shape, Mode("py"))([1]).tolist() == [0]


def test_batches_are_multiplied_without_a_blas():
    node = at.blas.BatchedDot()(at.dtensor3(), at.dtensor3()).owner
    with aesara.config.change_flags(blas__ldflags=""), pytest.raises(MethodNotDefined):
        node.op.c_code(node, "node", ["x", "y"], ["z"], {"fail": ""})


def test_the_approximate_sigmoid_without_c():
    sigmoid = import_quietly("aesara.tensor.nnet.sigm").ultra_fast_sigmoid
    # Below 3.4 it is (1 + 1.5 h / (1 + h)) / 2 for h = x / 2.
    np.testing.assert_allclose(computed(sigmoid, np.array([2.0])), [0.875])


def test_a_correlation_has_a_type():
    correlate = import_quietly("aesara.tensor.nnet.corr").CorrMM()
    found = correlate(at.tensor("float32", (1, None, None, None)), at.dtensor4())
    assert (found.dtype, found.type.shape) == ("float64", (1, None, None, None))


@pytest.mark.parametrize("shape", [(0, 2), (3, 0), (3, 2)])
@pytest.mark.parametrize(("shift", "axis"), [(1, None), (0, 0), (-4, 0), (5, -1)])
def test_roll(shape, shift, axis):
    x, values = at.dmatrix(), np.random.default_rng(0).normal(size=shape)
    with np.errstate(all="raise"):
        found = aesara.function([x], at.roll(x, shift, axis), Mode("py", None))(values)
    np.testing.assert_array_equal(found, np.roll(values, shift, axis))


def test_the_length_of_a_reversed_vector():
    sizes = at.specify_shape(at.lvector(), 3)
    assert [at.get_vector_length(sizes[::step]) for step in (-1, 2)] == [3, 2]


def test_python_runs_a_sum_of_many_inputs():
    terms, values = [at.dvector() for _ in range(40)], random.normal(size=(40, 3))
    found = aesara.function(terms, at.tanh(at.add(*terms)), mode=Mode("py"))(*values)
    np.testing.assert_allclose(found, np.tanh(values.sum(0)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_mrg_draws_from_all_streams_at_once(monkeypatch, dtype):
    mrg = import_quietly("aesara.sandbox.rng_mrg")
    states, size = random.integers(1, 2**30, (4, 6), "int32"), np.array([2, 5])
    node, double = (
        mrg.mrg_uniform.new(at.constant(states), 2, name, size)[0].owner
        for name in (dtype, "float64")
    )
    wanted, found = [[None], [None]], [[None], [None]]
    inspect.unwrap(mrg.mrg_uniform.perform)(double.op, double, [states.copy(), size], wanted, None)
    if dtype == "float32":  # as the C code does it: the Python code rounds only the product
        wanted[1][0] = (wanted[1][0] * 2**31).astype(dtype) * np.float32(4.6566126e-10)
    monkeypatch.delattr(mrg, "mrg_next_value")
    node.op.perform(node, [states, size], found, None)
    np.testing.assert_equal(found, wanted)


def test_a_fused_op_inverts_booleans_without_c():
    flag, number = aesara.scalar.ScalarType("bool")(), aesara.scalar.float64()
    fused = at.elemwise.Elemwise(aesara.scalar.Composite([flag, number], [~flag * number]))
    assert computed(fused, np.array([True, False]), np.array([2.0, 3])).tolist() == [0, 3]
