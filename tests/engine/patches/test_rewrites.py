"""Graphs that Aesara's rewrites alone would change, or fail on."""

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.compile.mode import Mode
from aesara.graph import FunctionGraph, node_rewriter
from aesara.graph.rewriting.basic import EquilibriumGraphRewriter, PatternNodeRewriter
from aesara.graph.rewriting.db import EquilibriumDB, SequenceDB
from aesara.ifelse import ifelse
from aesara.tensor.rewriting import basic, elemwise, math, subtensor, uncanonicalize
from aesara.tensor.rewriting.shape import ShapeFeature, local_shape_to_shape_i
from aesara.tensor.shape import Shape_i

import seqlm
from seqlm.compat.facades import import_quietly
from tests.engine.patches.support import ALL_REWRITES, assert_as_numpy, computed
from tests.processes import run_python

random = np.random.default_rng(0)
VECTOR, MATRIX, CUBE = (random.uniform(1, 2, shape) for shape in (3, (3, 3), (2, 3, 4)))


def rewritten(rewriter, output):
    return rewriter.transform(FunctionGraph(outputs=[output], clone=False), output.owner)


def test_a_rewrite_that_fails_stops_compiling():
    @node_rewriter([at.exp])
    def broken(fgraph, node):
        raise KeyError("broken")

    stage, stages = EquilibriumDB(), SequenceDB()
    stage.register("broken", broken, "all")
    stages.register("stage", stage, "all", position=0)
    x = at.vector()
    with pytest.raises(KeyError, match="broken"):
        aesara.function([x], at.exp(x), Mode("py", stages.query("+all")))


def test_a_shape_that_cannot_be_inferred_stops_compiling():
    @aesara.compile.ops.as_op([at.dvector], [at.dvector], lambda *_: {}["broken"])
    def same(x):
        return x

    with pytest.raises(Exception, match="Failed to infer_shape"):
        computed(same, VECTOR)


def test_a_user_can_ask_to_go_on_after_a_failure():
    script = "import seqlm, aesara; print(aesara.config.on_opt_error)"
    assert run_python(script, AESARA_FLAGS="on_opt_error=warn").stdout == "warn\n"


def test_rewrites_that_never_settle_are_cut_off(caplog):
    @node_rewriter([at.add])
    def swap(fgraph, node):
        return [at.add(*reversed(node.inputs))]

    endless = Mode("py", EquilibriumGraphRewriter([swap], max_use_ratio=2))
    assert computed(at.add, np.ones(1), np.ones(1), mode=endless) == 2
    assert "max'ed out" in caplog.text


def test_a_constant_expression_fails_only_when_it_runs():
    is_taken = at.bscalar()
    choice = ifelse(is_taken, at.constant(VECTOR)[[7]], at.constant(VECTOR)[[0]])
    run = aesara.function([is_taken], choice, Mode("vm_nogc", "fast_compile"))
    assert run(0) == VECTOR[0]
    with pytest.raises(IndexError):
        run(1)


def test_a_rewrite_keeps_types():
    drop_the_second = PatternNodeRewriter((at.add, "x", "y"), "x", skip_identities_fn=None)
    assert rewritten(drop_the_second, at.dvector() + at.dvector())
    assert not rewritten(drop_the_second, at.tensor("float64", (1,)) + at.dvector())


def test_switches_on_one_condition_keep_their_dtype():
    is_narrow, narrow, wide = at.bvector(), at.fvector(), at.dvector()
    total = at.switch(is_narrow, narrow, wide) + at.switch(is_narrow, narrow * 3, wide)
    assert not rewritten(basic.local_merge_switch_same_cond, total)


def test_a_reduction_is_not_fused():
    assert not rewritten(elemwise.local_careduce_fusion, at.exp(at.dvector()).sum())


def test_an_epsilon_beside_a_sigmoid_stays():
    assert_as_numpy(lambda xp, x: 1 / (1.000001 + xp.exp(x)), VECTOR)


def test_cosh_forgets_the_sign():
    assert_as_numpy(lambda xp, x: xp.arccosh(xp.cosh(x)), -VECTOR)


def test_a_factor_within_a_product():
    assert_as_numpy(lambda xp, x, factor: xp.prod(factor * x, 1), CUBE, 1.5)


def test_a_sum_of_quotients():
    assert_as_numpy(
        lambda xp, x, y: (x / y[:, None]).sum(1), np.full((2, 2), 1e308), VECTOR[1:] * 9
    )


def test_a_constant_switch_after_a_scalar():
    x, stop = at.dvector(), at.lscalar()
    part = x[:stop]
    choice = at.switch(at.constant([False]), 0.0, part)
    graph = FunctionGraph([x, stop], [choice], clone=False, features=[ShapeFeature()])
    graph.shape_feature.shape_of[part] = (Shape_i(0)(at.dvector()),)  # of a variable that is gone
    [found] = basic.local_useless_switch.transform(graph, choice.owner)
    assert found.type == part.type


def test_a_sum_of_a_sum_over_unsorted_axes():
    add_up = at.math.Sum
    found = computed(lambda x: add_up([1])(add_up([2, 0])(x)), np.ones((2, 3, 4, 5)))
    assert found.tolist() == [40] * 3


def test_a_narrow_divisor():
    one = at.constant(np.ones(1))
    assert rewritten(math.local_div_to_reciprocal, one / at.dvector())
    assert not rewritten(math.local_div_to_reciprocal, one / at.fvector())


@pytest.mark.parametrize("rewriter", [math.local_pow_specialize, math.local_pow_specialize_device])
def test_a_narrow_base(rewriter):
    two = at.constant(np.array([2.0]))
    assert rewritten(rewriter, at.dvector() ** two)
    assert not rewritten(rewriter, at.fvector() ** two)


@pytest.mark.parametrize("exponent", [0.0, np.inf])
def test_a_power_that_is_no_product(exponent):
    power = at.dvector() ** at.constant(np.array([exponent]))
    assert not rewritten(math.local_pow_specialize_device, power)


@pytest.mark.parametrize("exponent", [2.0, 3.0])
def test_a_power_whose_exponent_gives_the_length(exponent):
    assert_as_numpy(lambda xp, x: x ** np.full(3, exponent), VECTOR)


def test_unsigned_terms_stay_whole():
    x, a, b = (at.vector(dtype=dtype) for dtype in ("float64", "uint8", "uint8"))
    difference = a - b
    assert math.local_add_canonizer.get_num_denum(x + difference) == ([x, difference], [])


def test_narrow_integers_are_subtracted_in_turn():
    narrow, wide = np.array([100], "int8"), np.array([1])
    mode = ALL_REWRITES.excluding("fusion")  # in Python, a fused Op computes on Python's integers
    found = computed(lambda x, y, a, b: x + y - a - b - y, wide, wide, narrow, narrow, mode=mode)
    assert found == -199


def test_a_repeated_index_is_written_and_read():
    found = computed(lambda x, i, y: at.set_subtensor(x[i], y)[i], VECTOR, [0, 0], VECTOR[1:])
    assert found.tolist() == [VECTOR[2]] * 2


def test_rows_are_set_to_a_sum():
    def build(x, ids, y):
        return at.set_subtensor(x[ids], x[ids] + y)

    assert computed(build, np.zeros(2), [0, 0], np.ones(2)).tolist() == [1, 0]


def test_an_empty_slice_is_joined():
    def build(xp, x, start, middle, stop):
        return xp.concatenate([x[start:middle], x[middle:stop]])

    assert_as_numpy(build, VECTOR, 2, 1, 3)
    assert_as_numpy(lambda xp, x: xp.concatenate([x[2:1], x[1:3]]), VECTOR)


def test_constant_indices_stay_signed():
    assert not rewritten(subtensor.local_uint_constant_indices, at.dvector()[[200, 1]])
    assert_as_numpy(lambda xp, x: xp.ones_like(x[200:100]).sum(), np.ones(300))


def test_an_axis_of_a_slice_is_dropped():
    x = at.tensor("float64", (None, 1, None))
    dropped = x[0, :, 1:].dimshuffle(1)
    assert not rewritten(uncanonicalize.local_dimshuffle_subtensor, dropped)
    assert aesara.function([x], dropped, ALL_REWRITES)([[[1, 2, 3]]]).tolist() == [2, 3]


def test_an_index_into_a_broadcast_sum():
    assert_as_numpy(lambda xp, x, y: (x + y)[2], MATRIX, MATRIX[:1])


def test_an_index_on_a_repeated_axis():
    repeated = at.alloc(at.dcol(), 2, 3, 4)
    assert rewritten(subtensor.local_subtensor_of_alloc, repeated[:, 1:, 2:])
    assert not rewritten(subtensor.local_subtensor_of_alloc, repeated[:, :, 2])


def test_a_quotient_that_is_no_softmax():
    import_quietly("aesara.tensor.nnet")  # it has the rewrite again
    assert_as_numpy(lambda xp, x: xp.exp(x) / xp.exp(x).sum(1), MATRIX)


def test_a_weighted_log_of_a_softmax():
    x, weights = at.dmatrix(), np.array([2.0, 0.5])
    cost = (at.log(at.special.softmax(x, axis=-1)) * weights[:, None]).sum()
    values = np.array([[0.0, 1.0, -1.0], [2.0, 0.5, 0.0]])
    probs = np.exp(values) / np.exp(values).sum(1, keepdims=True)
    found = seqlm.function([x], aesara.grad(cost, x))(values)
    np.testing.assert_allclose(found, weights[:, None] * (1 - 3 * probs))


def test_a_shape_is_not_worked_out_from_itself():
    x = at.dmatrix()
    shape = x.shape
    graph = FunctionGraph([x], [shape], clone=False, features=[ShapeFeature()])
    assert local_shape_to_shape_i.transform(graph, shape.owner)
    graph.shape_feature.shape_of[x] = shape[0], shape.prod() // shape[0]
    assert not local_shape_to_shape_i.transform(graph, shape.owner)


def test_the_usual_clip_compiles():
    w, x = aesara.shared(np.ones((1, 1), "float32")), at.fmatrix()
    gradient = aesara.grad((w + x.sum(keepdims=True)).sum() * 3, w)
    with aesara.config.change_flags(on_opt_error="raise"):
        assert seqlm.function([x], (gradient**2).sum(), on_unused_input="ignore")([[1]]) == 9


def test_the_logarithm_of_a_difference():
    assert_as_numpy(lambda xp, x: xp.log(xp.exp(x) - x[::-1]), np.array([1.0, 2.0]))


def test_a_scalar_is_summed():
    x = at.dscalar()
    with aesara.config.change_flags(cxx=""):
        assert aesara.function([x], at.sum(x, axis=-1) + 1)(2.0) == 3


@pytest.mark.parametrize("dtype", ["bool", "uint8"])
def test_a_narrow_number_is_taken_from_zeros(dtype):
    assert_as_numpy(lambda xp, x, y: xp.zeros_like(x) - y, np.ones(2), np.array([0, 1], dtype))


def test_an_unsigned_number_is_negated():
    assert_as_numpy(lambda xp, x: -x, np.arange(3, dtype="uint16"))


def test_a_convolution_without_c():
    conv2d = import_quietly("aesara.tensor.nnet").conv2d

    def gradients(image, filters):
        return aesara.grad(conv2d(image, filters, border_mode="full").sum(), [image, filters])

    image, filters = np.arange(9.0).reshape(1, 1, 3, 3), np.arange(4.0).reshape(1, 1, 2, 2)
    of_image, of_filters = computed(gradients, image, filters)
    np.testing.assert_array_equal(of_image, np.full(image.shape, filters.sum()), strict=True)
    np.testing.assert_array_equal(of_filters, np.full(filters.shape, image.sum()), strict=True)


def test_increments_with_a_declared_length():
    x, y = at.TensorType("float64", (None, 3))(), at.dmatrix()
    total = at.inc_subtensor(y[at.constant([0, 0])], 1) + at.inc_subtensor(x[1], 1) + x
    found = aesara.function([x, y], total, ALL_REWRITES)(MATRIX, MATRIX)
    np.testing.assert_allclose(found, 3 * MATRIX + [[2], [1], [0]])
