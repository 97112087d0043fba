import sys

import aesara
import numpy as np
import pytest

from tests.processes import run_python


def test_importing_is_silent_and_light():
    done = run_python("""
        import sys, seqlm
        assert "aesara" not in sys.modules and "numpy" not in sys.modules
        import aesara
        assert aesara.config.floatX == "float64"
        from seqlm.compat.facades import import_quietly
        convolutions = import_quietly("aesara.tensor.nnet.abstract_conv")
        import_quietly("aesara.tensor.nnet.conv")
        assert not [m for m in sys.modules if m.startswith(("scipy.stats", "scipy.signal", "mpi4"))]
        assert convolutions.convolve([1, 2], [1, 1], mode="full").tolist() == [1, 3, 2]
        assert aesara.tensor.random.basic.stats.norm.cdf(0) == 0.5
    """)
    assert done.stdout + done.stderr == ""


@pytest.mark.skipif(
    sys.version_info >= (3, 12) or np.__version__ >= "2", reason="Aesara cannot be imported alone"
)
def test_aesara_may_come_first():
    script = """
        import aesara.tensor as at, seqlm
        x = at.vector()
        print(seqlm.function([x], (x ** 2).sum())([3, 4]))
    """
    # Aesara alone needs a part of distutils that newer setuptools lacks.
    done = run_python(script, SETUPTOOLS_USE_DISTUTILS="stdlib")
    assert done.stdout == "25.0\n"


def test_the_compile_folder_is_named_after_python_and_numpy():
    assert aesara.config.compiledir_format.endswith("%(python_version)s-%(numpy_version)s")
