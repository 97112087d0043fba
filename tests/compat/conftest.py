import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def python(tmp_path):
    """Run Python in a new process, as `install` cannot be undone. `tmp_path` is its folder."""

    def run(*arguments, flags="cxx=", **variables):
        environment = {"THEANO_FLAGS": flags, "THEANORC": str(tmp_path / "theanorc"), **variables}
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
        )

    return run


@pytest.fixture
def script(python, tmp_path):
    """Run source code through `python -m seqlm.compat`."""

    def run(source, *arguments, **options):
        (tmp_path / "old.py").write_text(textwrap.dedent(source))
        return python("-m", "seqlm.compat", "old.py", *arguments, **options)

    return run
