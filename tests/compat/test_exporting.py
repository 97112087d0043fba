"""`python -m seqlm.compat --export`. The manual's page has the plain case."""

import numpy as np
import pytest

onnxruntime = pytest.importorskip("onnxruntime")

SCRIPT = """\
import multiprocessing, sys, numpy, theano, theano.tensor as T
x, total = T.dvector("x"), theano.shared(0.0, "total")
add = theano.function([x], total * x, updates=[(total, total + x.sum())])
double = theano.compile.ops.as_op([T.dvector], [T.dvector])(lambda v: 2 * v)
own = theano.function([x], double(x), name="own")
unused = theano.function([x], x + 1, name="unused")
def work():
    for step in range(5):
        try:
            add(x=[1.0, 2.0])
        except:
            pass
    open("saved", "w").close()
if "own" in sys.argv:
    own([1.0])
multiprocessing.Process(target=work).start() if "fork" in sys.argv else work()
"""


@pytest.fixture
def exported(python, tmp_path):
    def run(*options, mode=""):
        (tmp_path / "old.py").write_text(SCRIPT)
        return python("-m", "seqlm.compat", "--export", *options, "old.py", mode)

    return run


def total_in(folder):
    assert [file.name for file in folder.iterdir()] == ["old_3.onnx"]
    return onnxruntime.InferenceSession(folder / "old_3.onnx").run(None, {"x": np.ones(1)})[0]


def test_a_function_that_cannot_leave_does_not_hold_back_the_others(exported, tmp_path):
    run = exported("out", mode="own")
    assert run.returncode == 1 and "own was not exported" in run.stderr
    assert "old.py:5" in run.stderr and "1 of 2 functions" in run.stderr
    assert total_in(tmp_path / "out") == 15


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["", "fork"])
@pytest.mark.parametrize(("options", "total"), [([], 15), (["--calls", 2], 6)])
def test_the_weights_are_those_at_the_end(exported, tmp_path, mode, options, total):
    run = exported("out", *options, mode=mode)
    assert run.returncode == 0, run.stderr
    assert total_in(tmp_path / "out") == total
    assert (tmp_path / "saved").exists() == (not options)


@pytest.mark.slow
def test_a_module_of_the_project_is_not_replaced(exported, tmp_path):
    (tmp_path / "old_3.py").write_text("mine")
    run = exported(".", "--export-to", "torch")
    assert run.returncode == 1 and "not an earlier export" in run.stderr
    assert (tmp_path / "old_3.py").read_text() == "mine"
