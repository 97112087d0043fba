"""The scripts in `scripts` print here what they printed under Theano 1.0.5 and TheanoLM 1.3.2."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
SCRIPTS = ["convnet", "language_model", "lstm", "old_pickles", "pickling", "rbm"]

# Aesara knows that these have an axis of length 1, and Theano did not.
BROADCAST_MORE = {
    "Double()(v).shape",
    "T.stack([s])",
    "grad(T.addbroadcast(row, 0) * m, row)",
    "grad(T.patternbroadcast(row, (True, False)) + m, row)",
    "grad(scan(lambda x, h, b: T.tanh(h + T.addbroadcast(b, 0) * x), m, m, [row]), row)",
    "reverse(v).shape",
    "v.shape",
}
# Theano's value disagrees with finite differences. tests/engine/patches/test_loops.py checks ours.
WRONG_IN_THEANO = {"grad(grad(scan(lambda x, h: T.tanh(x + T.dot(h, q)), m, v), q), v)"}


def results(text):
    return {name: rest for name, *rest in map(json.loads, text.splitlines())}


def compare(python, name, flags):
    # Without "load", old_pickles would write its fixture again. The others take no arguments.
    run = python("-m", "seqlm.compat", HERE / f"scripts/{name}.py", "load", flags=flags)
    assert run.returncode == 0 and "Traceback" not in run.stderr, run.stderr
    found, expected = results(run.stdout), results((HERE / f"data/{name}.jsonl").read_text())
    assert list(found) == list(expected)
    for case, (facts, numbers) in expected.items():
        if case in BROADCAST_MORE:
            facts["pattern"][0] = True
        assert found[case][0] == facts, case
        if case not in WRONG_IN_THEANO:
            np.testing.assert_allclose(found[case][1], numbers, rtol=1e-4, atol=1e-5, err_msg=case)


@pytest.mark.parametrize("name", SCRIPTS)
def test_without_a_compiler(python, name):
    compare(python, name, "floatX=float32,cxx=")


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SCRIPTS, "interface"])
def test_with_a_compiler(python, name):
    compare(python, name, "floatX=float32")


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("lasagne"), reason="needs Lasagne 0.1")
def test_lasagne(python):
    compare(python, "lasagne_nets", "floatX=float32")
