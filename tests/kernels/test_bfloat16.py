import numpy as np
import pytest

from seqlm.kernels import bfloat16
from seqlm.kernels.products import matmul
from tests.training.project import Project, assert_same_run, history

needs_instructions = pytest.mark.skipif(
    not bfloat16.has_instructions(), reason="this CPU has no bfloat16 instructions"
)


def rounded(array):
    """To the nearest number of 16 bits, and at a tie to the even one."""
    bits = array.view("uint32")
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view("float32").astype("float64")


@needs_instructions
@pytest.mark.parametrize("sizes", [(1, 1, 1), (7, 33, 19), (70, 301, 130)])
def test_the_factors_are_rounded_and_the_sums_are_not(sizes):
    random = np.random.default_rng(0)
    a, b = (random.normal(size=shape).astype("float32") for shape in (sizes[:2], sizes[1:]))
    with bfloat16.products():
        np.testing.assert_allclose(matmul(a, b), rounded(a) @ rounded(b), atol=1e-4)
    np.testing.assert_allclose(matmul(a, b), a @ b, atol=1e-4)


@needs_instructions
def test_training_follows_float32_and_resumes_exactly(tmp_path, command):
    project, options = Project(tmp_path, command), ("--max-epochs", 2, "--precision", "bfloat16")
    project.train(*options[:2], model=tmp_path / "float32.h5")
    project.train(*options, model=tmp_path / "whole.h5")
    project.train(*options, "--max-updates", 7)
    project.train(*options)
    assert_same_run(project.model, tmp_path / "whole.h5")
    ours, theirs = (history(path).validation for path in (project.model, tmp_path / "float32.h5"))
    np.testing.assert_allclose(ours["cost"], theirs["cost"], 0.02)


def test_another_cpu_gets_one_warning_and_float32(tmp_path, command, monkeypatch):
    monkeypatch.setattr(bfloat16, "has_instructions", lambda: False)
    project = Project(tmp_path, command)
    project.train("--max-epochs", 1, model=tmp_path / "float32.h5")
    result = project.train("--max-epochs", 1, "--precision", "bfloat16")
    assert result.err.count("no bfloat16 instructions") == 1
    assert_same_run(project.model, tmp_path / "float32.h5")
