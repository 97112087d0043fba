import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def mpiexec(count, *arguments, **environment):
    """Run Python with these arguments as `count` ranks."""
    pytest.importorskip("mpi4py")
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if launcher is None:
        pytest.skip("there is no mpiexec")
    command = [launcher, "-n", str(count), sys.executable, *map(str, arguments)]
    environment = {k: v for k, v in (os.environ | environment).items() if v is not None}
    limited = {"MPIEXEC_TIMEOUT": "200", **environment}
    return subprocess.run(command, capture_output=True, text=True, timeout=240, env=limited)
