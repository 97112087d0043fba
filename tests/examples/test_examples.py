"""The programs in examples/, run as a user runs them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from seqlm import migrate

pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.slow

EXAMPLES, DL4MT = Path(__file__).parents[2] / "examples", Path(__file__).with_name("dl4mt")


def start(name, *arguments):
    command = [sys.executable, EXAMPLES / f"{name}.py", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def run(name, *arguments):
    with start(name, *arguments) as process:
        output = process.stdout.read()
    assert process.returncode == 0
    return output


@pytest.mark.parametrize(
    ("name", "steps", "has_learned"),
    [
        ("language_model", 200, lambda said: float(said.split("perplexity: ")[1].split()[0]) < 12),
        ("tagger", 60, lambda said: float(said.split("accuracy: ")[1].split()[0]) > 0.98),
        ("translator", 300, lambda said: " trois deux un\n" in said and " quatre cinq\n" in said),
    ],
)
def test_an_example_learns_survives_a_kill_and_exports(name, steps, has_learned, tmp_path):
    options = "--steps", steps, "--save-every", 10
    assert has_learned(run(name, tmp_path / "whole", *options))
    with start(name, tmp_path / "broken", *options) as process:
        assert process.stdout.readline().startswith("step 10:")
        process.kill()
    resumed = run(name, tmp_path / "broken", *options)
    assert "step 10:" not in resumed
    assert f"step {steps}:" in resumed
    whole, broken = (
        migrate.read_arrays(tmp_path / r / "checkpoint.h5") for r in ("whole", "broken")
    )
    np.testing.assert_equal(broken, whole)
    assert list((tmp_path / "broken").glob("*.onnx"))


def test_the_translator_gives_the_translations_and_scores_of_dl4mt(tmp_path):
    """session2/nmt.py of dl4mt-tutorial trained the model under Theano, on made-up sentences.

    `translations.json` has the best of its `gen_sample` with a beam of 5, and that one's cost.
    """
    expected = json.loads((DL4MT / "translations.json").read_text())
    (tmp_path / "text").write_text("".join(f"{source}\n" for source, _, _ in expected))
    files = "--model", DL4MT / "model.npz", "--dictionaries", DL4MT / "en.pkl", DL4MT / "fr.pkl"
    lines = run("translator", tmp_path, *files, "--translate", tmp_path / "text").splitlines()
    found = [line.partition(" ") for line in lines[: len(expected)]]
    assert [words for _, _, words in found] == [words for _, words, _ in expected]
    assert [-float(x[0]) for x in found] == pytest.approx([x[2] for x in expected], abs=1e-4)
