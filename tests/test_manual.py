"""The manual's examples run, its links lead somewhere, and it leaves no public name out."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import seqlm
from tests import models
from tests.training.project import sentences, write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PUBLIC = ["compat", "estimator", "lattice", "migrate", "network", "nn", "nn.initializers"]
PUBLIC += ["optim", "optim.schedules", "ranks", "scoring", "text", "training"]
PACKAGE, MIGRATED = Path(seqlm.__file__).parent, ROOT / "tests/migrate/data"
WITH_DOCTESTS = [
    path for path in sorted(PACKAGE.rglob("*.py")) if ">>> " in path.read_text("utf-8")
]
# The commands of the other pages need a recognizer, a cluster, a corpus or a checkout.
WITH_COMMANDS = {
    "README.md",
    "export.md",
    "migration.md",
    "scoring.md",
    "training.md",
    "tutorial.md",
}
# A newcomer's first page, and one that changes the whole process, get a shell and a new Python.
IN_NEW_PROCESSES = {"tutorial.md", "compat.md"}
NOT_RUN = re.compile(r"bootstrap\.sh|early\.npz|import safetensors\.torch|ranks\.share")


def examples(page):
    blocks = re.findall(r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    runs = {"python": True, "sh": page.name in WITH_COMMANDS}
    return [(kind, text) for kind, text in blocks if runs[kind] and not NOT_RUN.search(text)]


def provide_files(folder, with_model):
    for seed, name in enumerate(["train", "valid", "test"]):
        write(folder / f"{name}.txt", [*sentences(10, seed), *models.SENTENCES * 2])
    write(folder / "glove.txt", ["the 0.1 0.2", "cat 0.3 0.4"])
    write(folder / "utterance.slf", ["J=0 S=0 E=1 W=the a=-1 l=-1", "J=1 S=1 E=2 W=cat a=-2 l=-4"])
    shutil.copy(MIGRATED / "python2-instance.pkl", folder / "best_model.pkl")
    shutil.copy(MIGRATED / "models/torch-tied.pt", folder / "lstm.pt")
    shutil.copy(MIGRATED / "models/words.txt", folder)
    shutil.copy(MIGRATED / "keras/masked.h5.gz", folder / "classifier.h5")
    shutil.copy(MIGRATED / "keras/custom.h5.gz", folder / "custom.h5")
    if with_model:
        models.save(models.build(), folder / "model.h5")


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, command):
    commands, program = (
        "".join(t for k, t in examples(page) if k == kind) for kind in ("sh", "python")
    )
    provide_files(tmp_path, with_model="seqlm train model.h5" not in commands)
    for old_script in re.findall(r"```python2\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        (tmp_path / "tagger.py").write_text(old_script)
        monkeypatch.setenv("OLD", str(ROOT / "tests/compat/data/tagger.record"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("seqlm.training.recipes._LEAST_UPDATES", 1)  # the tutorial has them all
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if page.name in IN_NEW_PROCESSES or "$" in commands:
        run("bash", "-ec", commands)
    else:
        for line in commands.replace("\\\n", "").splitlines():
            name, *arguments = shlex.split(line, comments=True)
            done = command(*arguments)
            assert (name, done.status) == ("seqlm", 0), done.err
    if page.name in IN_NEW_PROCESSES:
        run(sys.executable, "-c", program)
    else:
        exec(compile(program, page.name, "exec"), {"__name__": "__main__"})


def run(*arguments):
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("path", WITH_DOCTESTS, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_docstring_examples_print_what_they_say(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    failed, tried = doctest.testmod(import_module(name.removesuffix(".__init__")))
    assert tried
    assert not failed


def test_links_lead_to_files():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", page.read_text("utf-8"))
    ]
    assert [link for link in links if not link.exists()] == []


def test_every_public_name_is_mentioned():
    text = " ".join(page.read_text("utf-8") for page in PAGES)
    words = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))))
    modules = [seqlm, *(import_module(f"seqlm.{name}") for name in PUBLIC)]
    assert [f"{m.__name__}.{n}" for m in modules for n in m.__all__ if n not in words] == []
