"""Wheels with ready kernels, built from this checkout and run with no compiler."""

import os
import platform
import shutil
import subprocess
import sys
import textwrap
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from seqlm.kernels.targets import TARGETS
from tests.processes import run_python
from tests.test_environments import TRAINING, loss

ROOT = Path(__file__).parents[2]
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (ROOT / "setup.py").exists(), reason="needs a checkout"),
]
IS_READY = """
from seqlm.kernels import compiled_library, targets
assert all("/ready/" in compiled_library(*library)._name for library in targets.LIBRARIES)
"""
IN_TURNS = """
import numpy as np
def ours():
    from seqlm.kernels.products import matmul
    assert (matmul(*np.ones((2, 256, 256), "float32")) == 256).all()
def theirs():
    import torch
    assert torch.ones(1 << 22).abs().sum() == 1 << 22
"""


def run(*command, cwd=ROOT, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def build_wheel(folder, machine, **variables):
    script = ROOT / "tools/bootstrap.sh"
    run(script, "wheel", "--wheel-dir", folder, VENV=folder / "venv", **variables)
    (wheel,) = folder.glob(f"seqlm-*-py3-none-manylinux*_{machine}.whl")
    with zipfile.ZipFile(wheel) as archive:
        found = {name for name in archive.namelist() if name.endswith(".so")}
    suited = [target for target in TARGETS if target.machine == machine]
    assert found == {f"seqlm/kernels/{t.path(library)}" for t in suited for library in t.libraries}
    return wheel


def install(folder, *arguments):
    run(sys.executable, "-m", "pip", "install", "--no-compile", "--target", folder, *arguments)


def run_without_a_compiler(folder, *command):
    """With the packages in `folder`/site, and empty caches."""
    bare = {"PATH": folder, "CXX": "", "SEQLM_CACHE": folder / "cache", "SEQLM_CXXFLAGS": ""}
    bare |= {"PYTHONPATH": folder / "site", "AESARA_FLAGS": f"base_compiledir={folder / 'aesara'}"}
    done = run(*command, cwd=folder, **bare)
    assert "compil" not in done.stderr.lower() and "warning" not in done.stderr.lower()
    return done


def assert_trains_as_numpy_does(folder, *python):
    done = run_without_a_compiler(folder, *python, "-c", textwrap.dedent(TRAINING) + IS_READY, "5")
    expected = loss(run_python(TRAINING, 5, SEQLM_KERNELS="numpy"))
    assert loss(done) == pytest.approx(expected, rel=1e-4)


def test_a_wheel_for_this_machine(tmp_path):
    wheel = build_wheel(tmp_path, platform.machine(), SEQLM_CXXFLAGS="-O0")  # to build it sooner
    install(tmp_path / "site", "--no-deps", wheel)
    assert_trains_as_numpy_does(tmp_path, sys.executable)
    for command in (
        ["train", "model.h5", "--training-set", ROOT / "NOTICE", "--max-updates", "2"],
        ["score", "model.h5", ROOT / "NOTICE"],
    ):
        run_without_a_compiler(tmp_path, sys.executable, tmp_path / "site/bin/seqlm", *command)
    if find_spec("torch"):
        for turns in ("ours(); theirs(); ours()", "theirs(); ours(); theirs()"):
            run_without_a_compiler(tmp_path, sys.executable, "-c", IN_TURNS + turns + IS_READY)


@pytest.mark.skipif(
    not all(map(shutil.which, ["aarch64-linux-gnu-g++", "qemu-aarch64", "micromamba"])),
    reason="needs Debian's g++-aarch64-linux-gnu and qemu-user, and micromamba for a Python",
)
def test_a_wheel_for_aarch64_under_qemu(tmp_path):
    wheel = build_wheel(tmp_path, "aarch64", CXX="aarch64-linux-gnu-g++")
    version, prefix = f"{sys.version_info.major}.{sys.version_info.minor}", tmp_path / "python"
    options = ["--yes", "--channel=conda-forge", "--platform=linux-aarch64", "--prefix", prefix]
    run("micromamba", "create", *options, f"python={version}", CONDA_OVERRIDE_GLIBC="2.28")
    tags = [
        *wheel.stem.split("-")[-1].split("."),
        "manylinux_2_28_aarch64",
        "manylinux2014_aarch64",
    ]
    foreign = ["--only-binary=:all:", *(f"--platform={tag}" for tag in tags)]
    install(tmp_path / "site", *foreign, wheel, "hypothesis", "pytest")
    python = [shutil.which("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", prefix / "bin/python"]
    assert_trains_as_numpy_does(tmp_path, *python)

    shutil.copytree(ROOT / "tests", tmp_path / "tests")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    sample = [
        "kernels/test_native.py",
        "kernels/test_packed.py",
        "engine/runtime/test_functions.py",
    ]
    options = ["-q", "-x", "-k", "not (numpy- or 400)", *(f"tests/{name}" for name in sample)]
    run_without_a_compiler(tmp_path, *python, "-m", "pytest", *options)
