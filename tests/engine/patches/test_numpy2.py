"""What NumPy 2 changed under Aesara. These hold on NumPy 1 as well."""

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.compile.mode import Mode

from seqlm.compat.facades import import_quietly
from tests.engine.patches.support import computed
from tests.processes import run_python

needs_a_compiler = pytest.mark.skipif(not aesara.config.cxx, reason="there is no compiler")


@pytest.mark.slow
@needs_a_compiler
def test_c_code_compiles():
    found = computed(lambda x: at.argmax(x * 2), np.array([[1.0, 3.0]]), mode=Mode("c|py"))
    assert found == 1


@pytest.mark.slow
@needs_a_compiler
def test_rows_are_incremented_in_aesaras_own_mode():
    def build(x, ids):
        return at.inc_subtensor(x[ids], 1.0)

    assert computed(build, np.zeros(2), [0, 0], mode=Mode("c|py", None)).tolist() == [2, 0]


def test_a_constant_keeps_its_digits():
    with aesara.config.change_flags(floatX="float64"):
        assert [at.constant(x).dtype for x in (0.1, 0.5)] == ["float64", "float32"]


def test_a_reciprocal_keeps_its_digits():
    assert float(aesara.scalar.reciprocal.impl(3.0)) == 1 / 3


def test_a_type_stands_for_its_dtype():
    assert np.dtype(aesara.scalar.int16) == "int16"
    assert np.dtype(at.fvector()) == "float32"


def test_mrg_draws_in_half_precision():
    streams = import_quietly("aesara.sandbox.rng_mrg").MRG_RandomStream(1)
    with aesara.config.change_flags(cxx=""):
        draws = computed(lambda: streams.uniform((50,), dtype="float16", nstreams=1))
    assert 0 < draws.min() < 0.2 and 0.8 < draws.max() < 1


def test_the_inverse_of_unique_is_a_vector():
    _, inverse = computed(lambda x: at.unique(x, return_inverse=True), np.array([[5, 3], [3, 4]]))
    assert inverse.tolist() == [2, 0, 0, 1]


def test_a_draw_leaves_its_generator_alone():
    generator = aesara.shared(np.random.default_rng(0))
    draw = aesara.function([], at.random.normal(rng=generator), Mode("py", None))
    assert draw() == draw()


def test_many_rows_of_a_multinomial():
    draw = import_quietly("aesara.sandbox.multinomial").MultinomialFromUniform("int64")
    found = computed(lambda p, u: draw(p, u, 2), np.full((200, 2), 0.5), np.full(400, 0.7))
    assert found.tolist() == [[0, 2]] * 200


def test_numpy_is_left_as_it_is():
    run_python("""
        import numpy
        before = dict(vars(numpy))
        import seqlm, aesara.tensor.nnet, aesara.sandbox.rng_mrg
        changed = {name for name, value in vars(numpy).items() if before.get(name) is not value}
        assert all(type(vars(numpy)[name]) is type(numpy) for name in changed), changed
    """)
