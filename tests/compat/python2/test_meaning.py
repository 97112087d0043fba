"""Python 2 files under the runner."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def project(python, tmp_path):
    """Write files, given by name, and run main.py."""

    def run(files, *options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        return python("-m", "seqlm.compat", *options, "main.py", SEQLM_CACHE=str(tmp_path / "kept"))

    return run


@pytest.mark.parametrize("name", ["meaning", "orders", "strings", "arrays"])
def test_a_script_prints_what_python_2_printed(python, name):
    """Each .txt is from CPython 2.7.18, with NumPy 1.16 and h5py 2."""
    run = python("-m", "seqlm.compat", HERE / f"{name}.py2")
    assert run.stdout == (HERE / f"{name}.txt").read_text("utf-8"), run.stderr


@pytest.mark.slow
@pytest.mark.skipif("SEQLM_PYTHON2" not in os.environ, reason="SEQLM_PYTHON2 names no Python 2.7")
@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("name", ["orders", "strings", "arrays"])
def test_random_operations_give_what_python_2_gives(python, tmp_path, name, seed):
    command = [HERE / f"{name}.py2", str(seed), "200"]
    old = subprocess.run(
        [os.environ["SEQLM_PYTHON2"], "-E", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert old.returncode == 0, old.stderr
    run = python("-m", "seqlm.compat", *command)
    assert run.stdout.split("\n") == old.stdout.split("\n"), run.stderr


def test_a_project_is_translated_in_memory_and_once(project, tmp_path):
    files = {
        "main.py": "import sys, parts.outer\nprint parts.outer.HALVES, 'fissix' in sys.modules\n",
        "parts/__init__.py": "",
        "parts/outer.py": "import inner, exact\nHALVES = inner.HALF, exact.HALF\n"
        "absolute_import = 'only a name'\n",
        "parts/inner.py": "import numpy\nHALF = int((numpy.array([7]) / 2 * 2)[0])\n",
        "parts/exact.py": "from __future__ import division\nHALF = 7 / 2\n",
    }
    assert project(files).stdout == "(6, 3.5) True\n"
    assert project({}).stdout == "(6, 3.5) False\n"
    assert {name: (tmp_path / name).read_text() for name in files} == files
    assert project({"parts/exact.py": "HALF = 7 / 2\n"}).stdout == "(6, 3) True\n"


def test_a_file_that_is_loaded_by_its_path_is_translated(project):
    files = {
        "main.py": "import imp\nprint imp.load_source('options', 'runs/first.py').HALF\n",
        "runs/first.py": "HALF = 7 / 2\n",
    }
    assert project(files).stdout == "3\n"
    if sys.version_info < (3, 12):  # later, `imp` has no `find_module`
        found = "imp.load_module('first', *imp.find_module('first', ['runs']))"
        assert project({"main.py": f"import imp\nprint {found}.HALF\n"}).stdout == "3\n"


@pytest.mark.parametrize(
    ("importing", "half"),
    [
        ("from core import SEVEN", "3"),
        ("import core; SEVEN = core.SEVEN", "3"),
        ("import sys; sys.path.append('parts'); from core import SEVEN", "3.5"),
    ],
)
def test_a_module_that_needs_its_sibling_is_python_2(project, importing, half):
    files = {
        "main.py": "import parts.model",
        "parts/__init__.py": "",
        "parts/core.py": "SEVEN = 7",
        "parts/model.py": f"{importing}\nprint(SEVEN / 2)",
    }
    assert project(files).stdout.strip() == half


def test_a_flag_settles_a_file_that_parses_both_ways(project):
    run = project({"main.py": "print(7 / 2)"})
    assert run.stdout == "3.5\n" and "--python2" in run.stderr
    for flag, quotient in ("--python2", "3\n"), ("--python3", "3.5\n"):
        run = project({}, flag)
        assert (run.stdout, run.stderr) == (quotient, "")


def test_a_traceback_shows_the_lines_as_written(project):
    run = project({"main.py": "print 1\nimport older", "older.py": "\n\nprint 'a', `1 / 0`"})
    assert run.stderr.count('File "') == 2 and "ZeroDivisionError" in run.stderr
    assert 'older.py", line 3' in run.stderr and "print 'a', `1 / 0`" in run.stderr


@pytest.mark.parametrize("source", ["print 'a'\nx = = 1\n", "print(f'a')\nx = = 1\n"])
def test_a_syntax_error_is_found_in_either_python(project, source):
    run = project({"main.py": source})
    assert 'main.py", line 2' in run.stderr and "SyntaxError" in run.stderr


def test_a_package_shows_its_python_through_its_modules(project, python):
    files = {"old/__init__.py": "from part import HALF", "old/part.py": "HALF = 7 / 2; print(HALF)"}
    project({**files, "old/__main__.py": "", "main.py": ""})
    assert python("-m", "seqlm.compat", "-m", "old").stdout == "3\n"


def test_print_writes_utf8_in_any_locale(python, tmp_path):
    (tmp_path / "old.py").write_text('print "café"', "utf-8")
    run = python("-m", "seqlm.compat", "old.py", PYTHONIOENCODING="ascii:surrogateescape")
    assert run.stdout == "café\n", run.stderr


def test_a_log_in_the_place_of_stdout_needs_only_write(project):
    log = "import sys\nclass Log: write = sys.stdout.write\nsys.stdout = Log()\nprint 1"
    run = project({"main.py": log})
    assert (run.returncode, run.stdout, run.stderr) == (0, "1\n", "")


def test_a_module_on_the_python_path_is_translated(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "library"), prepend=":")
    assert project({"main.py": "import old", "library/old.py": "print 7 / 2"}).stdout == "3\n"
