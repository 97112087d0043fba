"""Old code as a library, and in a notebook."""

import sys
import textwrap

import pytest

import seqlm.compat
from seqlm.core.errors import ArgumentError, InputError

MODEL = """# coding: utf-8
import inspect, numpy as np
from halving import half

def describe(word, times=1):
    return type(word).__name__, len(word), word.upper() * times

def fill(options, seen):
    options["half"] = half(options.pop("size"))
    seen.append("ü")
    return options.keys()

class Model(object):
    def __init__(self, words):
        self.ids = dict((word, number) for number, word in enumerate(words))
    def __getitem__(self, word):
        return self.ids[word]
    def lengths(self):
        print "inside", describe("é")[1], inspect.getargspec(self.lengths).args
        for word in sorted(self.ids):
            yield word, len(word)
    @staticmethod
    def same(array):
        return array if np.float(len(xrange(2))) else None
"""
CALLER = """
import pickle, numpy as np, seqlm.compat
seqlm.compat.install(project="old")
import model, mine
from model import Model, describe

assert mine.HALF == 3.5 and not hasattr(np, "float") and not hasattr(__builtins__, "xrange")
assert describe("né", times=2) == ("str", 3, "NéNé")
assert describe(seqlm.compat.Unicode("né"))[1:] == (2, "NÉ")
options, seen = {"size": 7, "W": "é", "U": b"raw"}, ["é"]
assert model.fill(options, seen) == ["U", "W", "half"]
assert (options, seen) == ({"W": "é", "U": b"raw", "half": 3}, ["é", "ü"])
tagger = pickle.loads(pickle.dumps(Model(["a", "café"])))
assert tagger["café"] == 1 and list(tagger.lengths()) == [("a", 1), ("café", 5)]
assert seqlm.compat.to_python3(tagger.ids) == {"a": 0, "café": 1}
assert Model.same(array := np.ones(2)) is array
assert pickle.loads(pickle.dumps(describe)) is describe
"""


def test_python_3_calls_a_python_2_project(python, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/model.py").write_text(MODEL, "utf-8")
    (tmp_path / "old/halving.py").write_text("def half(n): return n / 2")
    (tmp_path / "mine.py").write_text("HALF = 7 / 2")
    (tmp_path / "new.py").write_text(CALLER, "utf-8")
    run = python("new.py")
    assert (run.stdout, run.stderr) == ("inside 2 ['self']\n", ""), run.stderr


def test_install_gives_a_theano_library_the_old_numpy(python, tmp_path):
    (site := tmp_path / "site-packages").mkdir()
    (site / "old.py").write_text("from numpy import asscalar\ndef f():\n    import theano")
    source = "import sys, seqlm.compat; seqlm.compat.install(); sys.path += ['site-packages']"
    assert python("-c", f"{source}; import old").stderr == ""


def test_a_bad_project_is_refused(tmp_path):
    with pytest.raises(InputError, match="gone: no such folder"):
        seqlm.compat.install(project=tmp_path / "gone")
    with pytest.raises(ArgumentError, match="2 or 3, not 4"):
        seqlm.compat.install(project=tmp_path, python=4)
    with pytest.raises(ArgumentError, match="needs project"):
        seqlm.compat.install(python=2)


CELLS = [
    ("%load_ext seqlm.compat", ""),
    ("7 / 2", "3"),
    ("print {'W': 0, 'U': 1}.keys(), len('é'), 'é'", "['U', 'W'] 2 é\n"),
    ("import halving, numpy\nprint halving.half(7), numpy.float(1)", "3 1.0\n"),
    (
        """
        import theano, theano.tensor as T
        x = T.dscalar()
        double = theano.function([x], 2 * x)
        for n in xrange(2):
            print double(n),
        print
        """,
        "0.0 2.0\n",
    ),
    ("%%capture\n%time for n in xrange(2): print n", ""),
    ("f'{7 / 2}'", "'3.5'"),
    ("x = 1\nprint x +", "SyntaxError"),
    ("from __future__ import division", ""),
    ("print 7 / 2", "3.5\n"),
    ("%old_python 3", ""),
    ("print(len('é'), 1)", "1 1\n"),
]


@pytest.mark.slow
def test_an_old_notebook_runs_in_a_real_kernel(tmp_path, monkeypatch):
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import KernelManager

    (tmp_path / "halving.py").write_text("def half(n): return n / 2")
    for name in "IPYTHONDIR", "JUPYTER_DATA_DIR":
        monkeypatch.setenv(name, str(tmp_path / name))
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "kernel"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=str(tmp_path))
    client, shown = manager.client(), []

    def show(message):
        content = message["content"]
        if content.get("name") != "stderr":
            value = content.get("data", {}).get("text/plain")
            shown.append(content.get("text") or content.get("ename") or value or "")

    try:
        client.start_channels()
        client.wait_for_ready()
        for cell, expected in CELLS:
            shown.clear()
            reply = client.execute_interactive(textwrap.dedent(cell), output_hook=show)
            assert "".join(shown) == expected, (cell, reply["content"].get("traceback"))
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
