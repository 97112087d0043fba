"""Run Python in a process of its own."""

import os
import subprocess
import sys
import textwrap


def start_python(script, *arguments, **environment):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=variables)


def finish(process, check=True):
    out, err = process.communicate(timeout=600)
    assert not check or process.returncode == 0, err
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run_python(script, *arguments, check=True, **environment):
    return finish(start_python(script, *arguments, **environment), check)
