"""The `theanolm` executable runs seqlm's commands with the defaults of the table."""

import os
import shlex
import subprocess
import sys

import pytest

from seqlm.compat.executable import create_executable
from seqlm.core.differences import THEANOLM_DEFAULTS
from tests.models import build, save

OF_RELEASE_0_1 = (
    "#!/bin/sh\n# Made by `python -m seqlm.compat --executable`.\n"
    f'exec {shlex.quote(sys.executable)} -m seqlm "$@"\n'
)


def test_a_row_is_a_default_under_one_name_only(command, tmp_path, monkeypatch):
    save(build(), model := tmp_path / "model.h5")
    monkeypatch.setitem(THEANOLM_DEFAULTS["sample"], "num_sentences", 3)
    assert command("sample", model).out.count("\n") == 10
    assert command("--theanolm", "sample", model).out.count("\n") == 3
    assert command("--theanolm", "sample", model, "--num-sentences", 2).out.count("\n") == 2
    assert "num_sentences=3" in command("--theanolm", "sample", "--help").out


@pytest.mark.parametrize("told", [True, False])
def test_an_old_executable_never_gets_seqlms_defaults(tmp_path, told):
    (path := tmp_path / "theanolm").write_text(OF_RELEASE_0_1)
    path.chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "_": str(path) if told else ""}

    def complaint():
        run = subprocess.run([path, "sample"], env=os.environ | variables, capture_output=True)
        return run.stderr.decode()

    if told:
        assert "theanolm sample: error" in complaint()
    else:
        assert f"--executable {tmp_path}" in complaint()
        create_executable(tmp_path)
        assert "theanolm sample: error" in complaint()
