"""`seqlm info`, `seqlm plot` and `seqlm demo`."""

import re
import sys

import pytest

import seqlm
from tests import models
from tests.training.project import history, record, write


def test_info(project, command):
    write(project.architecture, [models.ARCHITECTURES["tied"]])
    project.train("--max-updates", 13, "--optimization-method", "adam", "--ema-momentum", 0.5)
    out = command("info", project.model).out
    assert f"total: {seqlm.Network.from_file(project.model).params.total_size}\n" in out
    assert f"validation perplexity: {record(project.model).best_cost:.2f}" in out
    for text in ("tied_to=p", "classes: 13", "update 3 of epoch 2", "updates: 13", "method: adam"):
        assert text in out


def test_the_history_is_kept_and_drawn(project, command):
    pytest.importorskip("matplotlib")
    project.train("--max-epochs", 2)
    stored = history(project.model)
    assert stored.validation["epoch"].tolist() == [0.5, 1, 1.5, 2]
    assert stored.training["count"].sum() == 2 * (len(project.text.read_text().split()) + 40)
    assert command("plot", project.model).out == f"{project.folder / 'model.png'}\n"
    assert (project.folder / "model.png").read_bytes().startswith(b"\x89PNG")
    assert command("plot", project.model, "-o", project.folder / "curves.svg").status == 0
    for title in ("Training loss", "perplexity", "Learning rate", "Gradient norm", "Tokens"):
        assert title in (project.folder / "curves.svg").read_text()
    assert "must end in" in command("plot", project.model, "-o", project.folder / "a.doc").err


def test_plot_names_what_is_missing(project, command, monkeypatch):
    untrained = models.save(models.build(), project.folder / "untrained.h5")
    assert "no history" in command("plot", untrained).err
    assert "Training" not in command("info", untrained).out
    project.train("--max-updates", 1)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert "pip install matplotlib" in command("plot", project.model).err


def test_the_demo_beats_the_unigram_baseline(command, tmp_path):
    result = command("demo", "--epochs", 2, "--output-dir", tmp_path)
    baseline, model = map(float, re.findall(r"(?:baseline|LSTM) +([\d.]+)", result.out))
    assert model < 0.6 * baseline
    assert len(result.out.partition("Samples:\n")[2].splitlines()) == 5
    assert "warning" not in result.err
    write(tmp_path / "train.txt", ["my own text"])
    assert "not the demo's" in command("demo", "--output-dir", tmp_path).err
