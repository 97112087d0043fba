import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from seqlm.compat.comparing import compare, recorder
from seqlm.compat.comparing.recorder import summary
from seqlm.compat.comparing.records import Record
from seqlm.compat.comparing.values import Measure
from seqlm.compat.comparing.verdict import judge
from seqlm.core.errors import InputError

HERE = Path(__file__).parent
RECORD = HERE / "data/recorded.record"


@pytest.fixture
def compared(python, tmp_path):
    def run(*arguments, old=RECORD, options=()):
        (tmp_path / "recorded.py").write_bytes((HERE / "scripts/recorded.py").read_bytes())
        command = "-m", "seqlm.compat", "--python2", "--compare", old, *options
        return python(*command, "recorded.py", *arguments)

    return run


def test_a_script_agrees_with_the_real_theanos_record(compared):
    run = compared()
    assert run.returncode == 0, run.stdout + run.stderr
    assert "Theano 1.0.5 (Python 2.7" in run.stdout and "4 calls agree within" in run.stdout


@pytest.mark.slow
def test_the_first_difference_is_named(compared):
    run = compared("word")
    assert run.returncode == 1 and "recorded.py:20, called at recorded.py:23" in run.stdout
    assert "Call 3 differs" in run.stdout and "lies in Python" in run.stdout
    assert "Input 0 (words) differs in 1 of 2 elements: at [0] it is 3 under Theano" in run.stdout
    assert compared("word", options=["--calls", 2]).returncode == 0
    run = compared("rate")
    assert run.returncode == 1 and "lies in the graph" in run.stdout
    assert "After its update, the shared variable table (made at recorded.py:14)" in run.stdout


@pytest.mark.slow
@pytest.mark.skipif("THEANO_PYTHON" not in os.environ, reason="THEANO_PYTHON names the real one")
def test_the_real_theano_is_run(compared):
    run = compared("rate", old=os.environ["THEANO_PYTHON"], options=["--seed", 7, "--calls", 3])
    assert run.returncode == 0 and "3 calls agree" in run.stdout, run.stderr


def test_a_run_changes_none_of_the_owners_files(tmp_path):
    for name in "project/own", "beside/kept", "far/kept", "far/named", "far/linked", "gone/kept":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("old")
    (tmp_path / "project/link").symlink_to(tmp_path / "far/linked")
    (tmp_path / "project/main.py").write_text(f"""if True:
        import os, pathlib, shutil, subprocess, sys, h5py, numpy
        top = {str(tmp_path)!r}
        for path in "own", "link", "../beside/kept", top + "/far/kept", sys.argv[1][6:]:
            with open(path, "a") as file:
                file.write(" new")
            assert pathlib.Path(path).read_text() == "old new", path
        os.makedirs(top + "/made/below")
        numpy.save(top + "/made/below/array", 1)
        h5py.File(top + "/far/kept", "w").close()
        os.system("echo lost > ../far/named; echo more > '" + top + "/far/a b'")
        subprocess.check_call(["mv", top + "/far/linked", "../beside/moved"])
        os.rename(top + "/beside/kept", top + "/beside/renamed")
        assert sorted(os.listdir(top + "/beside")) == ["moved", "renamed"]
        shutil.rmtree(top + "/gone")
        assert not os.path.exists(top + "/gone") and os.path.exists("../far/a b")
    """)

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = files()
    command = recorder.__file__, "../record", "main.py", f"--out={tmp_path}/far/named"
    subprocess.run([sys.executable, *command], cwd=tmp_path / "project", check=True)
    assert Record(tmp_path / "record").status == 0
    again = subprocess.run(
        [sys.executable, *command], cwd=tmp_path / "project", capture_output=True
    )
    assert b"must be a new file" in again.stderr
    (tmp_path / "record").unlink()
    assert files() == before


@pytest.mark.slow
def test_a_name_need_not_be_ascii(python, tmp_path):
    """Python 2 records the bytes of a name as the text that they spell."""
    source = (HERE / "scripts/recorded.py").read_text().replace('"table"', '"täble"')
    (tmp_path / "recorded.py").write_text(f"# coding: utf-8\n{source}", "utf-8")
    (tmp_path / "record").write_text(RECORD.read_text().replace('"table"', json.dumps("täble")))
    command = "-m", "seqlm.compat", "--python2", "--compare", "record", "recorded.py", "rate"
    run = python(*command, PYTHONIOENCODING="ascii")
    assert "After its update, the shared variable t\\xe4ble" in run.stdout


def difference(old, new):
    measure = Measure(None)
    measure.allow_for(summary(old))
    return measure.difference(summary(old), summary(new))


@pytest.mark.parametrize("size", [1, 50, 4096, 4097, 100_000])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "complex64"])
def test_one_wrong_element_shows_at_any_size(size, dtype):
    rng = np.random.default_rng(size)
    old = (rng.uniform(10, 99, size) * rng.choice([-1, 1], size)).astype(dtype)
    assert difference(old, old if dtype == "int64" else old * (1 + 1e-7)) is None
    for wrong in [1, *([np.nan, np.inf] if dtype != "int64" else [])]:
        new = old.copy()
        new[rng.integers(size)] += wrong
        assert difference(old, new) and difference(new, old) and not difference(new, new)
    assert size == 1 or difference(old, np.roll(old, 1))
    assert len(json.dumps(summary(old))) < 45_000


def test_what_else_differs():
    assert "shape (2,) under Theano" in difference(np.ones(2), np.ones((1, 2)))
    assert "float32" in difference(np.ones(2), np.ones(2, "float32"))
    assert difference(np.array([-1e30, 1, 2]), np.array([-1e30, 1, 3]))  # a mask hides nothing
    assert difference(np.array([1e-9]), np.array([2e-9]))
    assert not difference(np.array([1e-17]), np.array([-1e-17]))
    sparse = scipy.sparse.csr_matrix(np.eye(3))
    assert not difference(sparse, sparse.tocsc()) and difference(sparse, sparse[::-1])


def call(taken=1.0, given=1.0, **others):
    values = {
        "inputs": [summary(taken) | {"name": "x"}],
        "outputs": [summary(given) | {"name": ""}],
    }
    return (
        {"function": 0, "name": None, "made": None, "line": "a.py:2", "read": []} | values | others
    )


def giving(*values):
    return call(outputs=[summary(value) | {"name": None} for value in values])


def event(name, given):
    facts = {"event": name, "line": "a.py:1", "module": "a"}
    return facts | {"taken": [summary(1.0)], "given": [summary(given)]}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([], [], "Nothing was compared"),
        ([call(), call()], [call()], "Under seqlm the script ended after 1"),
        ([call()], [call(), call()], "Under Theano the script ended after 1"),
        ([call()], [call(), {"status": 3}], "failed with status 3"),
        ([call()], [call(raised="IndexError")], "raises IndexError under seqlm only"),
        ([call(), call()], [call(), call(function=1)], "Theano's run calls"),
        ([event("svd", 1.0), call()], [event("svd", -1.0), call(-1.0)], "the SVD at a.py:1"),
        ([event("svd", 1.0), call()], [event("svd", 1.0), call(-1.0)], "Look for what differs"),
        ([{"engine": "", "dialect": 2}, call()], [call(2.0)], "Give --python2"),
        ([event("seed", 5), call()], [event("seed", 6), call(2.0)], "another seed"),
        ([call(), call()], [call(given=1 + 1e-6), call(given=1 + 4e-6)], "rounding errors"),
        ([giving(np.float32(1))], [giving(np.float32(1.001))], "Possible cause: rounding"),
        ([giving(1.0, 2.0, 3.0)], [giving(1.0, 3.0, 2.0)], "the same in another order"),
        ([giving(1.0, 2.0, 2.0)], [giving(2.0, 1.0, 1.0)], "lies in the graph"),
    ],
)
def test_verdicts(tmp_path, old, new, expected):
    header = {"format": recorder.FORMAT, "version": recorder.VERSION, "seed": 0}
    for name, entries in ("old", old), ("new", new):
        (tmp_path / name).write_text("\n".join(map(json.dumps, [header, {"status": 0}, *entries])))
    verdict = judge(Record(tmp_path / "old"), Record(tmp_path / "new"), None, None)
    assert not verdict.agrees and expected in verdict.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged or cut"),
        (lambda text: text.rpartition('{"status"')[0], "cut short after 4 calls"),
        (lambda text: text.replace('"version": 1', '"version": 9'), "another release"),
        (lambda text: text.replace('"inputs"', '"other"'), "damaged or cut"),
        (lambda text: text.replace('"numbers": "', '"numbers": "A'), "damaged or cut"),
        (lambda text: text.replace('"name": "table", ', ""), "damaged or cut"),
        (lambda text: text.replace("[4, 3]", "[4.0, 3.0]"), "damaged or cut"),
        (lambda text: "some text", "neither a Python"),
    ],
)
def test_a_bad_record_is_refused(tmp_path, change, message):
    (tmp_path / "record").write_text(change(RECORD.read_text()))
    with pytest.raises(InputError, match=message):
        compare(str(tmp_path / "record"), ["script.py"])


def test_a_record_may_have_passed_through_windows(tmp_path):
    (tmp_path / "record").write_bytes(b"\xef\xbb\xbf" + RECORD.read_bytes().replace(b"\n", b"\r\n"))
    assert judge(Record(tmp_path / "record"), Record(RECORD), None, 0).agrees
