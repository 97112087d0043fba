"""The kernels' tests again, on libraries that are built in other ways."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def run_kernel_tests(flags, cache, **environment):
    tests = Path(__file__).parents[1]
    names = "kernels", "engine/ops", "engine/runtime", "optim/test_optimizers.py"
    chosen = [tests / name for name in names]
    options = ["-q", "-x", "-k", "not numpy-", *chosen]
    variables = os.environ | {"SEQLM_CXXFLAGS": flags, "SEQLM_CACHE": str(cache)} | environment
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-s", *options],
        env=variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert any(cache.glob("*.so"))


def test_under_the_sanitizers(tmp_path):
    runtimes = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    run_kernel_tests(
        "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all",
        tmp_path,
        LD_PRELOAD=" ".join(runtimes),
        ASAN_OPTIONS="detect_leaks=0",
        OMP_NUM_THREADS="2",
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are for x86")
@pytest.mark.parametrize("flags", ["-march=x86-64", "-mno-avx512f"])
def test_with_narrower_vectors(flags, tmp_path):
    run_kernel_tests(flags, tmp_path)
