import sys

import aesara
import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from tests.processes import run_python


def test_importing_is_silent_and_light():
    done = run_python("""
        import sys, seqlm
        assert "aesara" not in sys.modules and "numpy" not in sys.modules
        import aesara
        assert aesara.config.floatX == "float64"
        assert "scipy.stats" not in sys.modules and "mpi4py" not in sys.modules
        assert aesara.tensor.random.basic.stats.norm.cdf(0) == 0.5
    """)
    assert done.stdout + done.stderr == ""


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="Aesara cannot be imported alone")
def test_aesara_may_come_first():
    script = """
        import aesara.tensor as at, seqlm
        x = at.vector()
        print(seqlm.function([x], (x ** 2).sum())([3, 4]))
    """
    # Aesara alone needs a part of distutils that newer setuptools lacks.
    done = run_python(script, SETUPTOOLS_USE_DISTUTILS="stdlib")
    assert done.stdout == "25.0\n"


def test_the_usual_clip_compiles():
    w, x = aesara.shared(np.ones((1, 1), "float32")), at.fmatrix()
    gradient = aesara.grad((w + x.sum(keepdims=True)).sum() * 3, w)
    with aesara.config.change_flags(on_opt_error="raise"):
        assert seqlm.function([x], (gradient**2).sum(), on_unused_input="ignore")([[1]]) == 9


@pytest.mark.parametrize(("rows", "other_rows"), [(1, 3), (3, 1), (0, 1), (2, 2)])
def test_inferred_shapes_broadcast_as_numpy_does(rows, other_rows):
    x, y = at.matrix(), at.col()
    found = seqlm.function([x, y], (x + y).shape)(np.ones((rows, 4)), np.ones((other_rows, 1)))
    assert tuple(found) == np.broadcast_shapes((rows, 4), (other_rows, 1))


def test_an_integer_switch_has_a_gradient():
    x, n = at.vector(), at.ivector()
    gradient = aesara.grad((x * at.switch(x > 0, n, at.cast(x, "int32"))).sum(), x)
    assert seqlm.function([x, n], gradient)([1, -2], [3, 4]).tolist() == [3, -2]


def test_the_compile_folder_is_named_after_python_and_numpy():
    assert aesara.config.compiledir_format.endswith("%(python_version)s-%(numpy_version)s")


def test_numpy_is_left_as_it_is():
    run_python("""
        import numpy
        before = dict(vars(numpy))
        import seqlm, aesara.tensor.nnet, aesara.sandbox.rng_mrg
        changed = {name for name, value in vars(numpy).items() if before.get(name) is not value}
        assert all(type(vars(numpy)[name]) is type(numpy) for name in changed), changed
    """)
