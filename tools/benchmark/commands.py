"""Whole commands, start-up included, beside TheanoLM's."""

import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from tools.benchmark.table import Row
from tools.benchmark.workloads import ARCHITECTURE, LATTICES

SEQLM = [sys.executable, "-m", "seqlm"]
# TheanoLM's decoder uses theano.gpuarray without importing it.
_THEANOLM_MAIN = (
    "import runpy, sys, theano.gpuarray;"
    "runpy.run_path(sys.prefix + '/bin/theanolm', run_name='__main__')"
)
_TRAIN = (
    "train trained.h5 --training-set train.txt --vocabulary vocabulary.txt --batch-size 32 "
    "--optimization-method adagrad --learning-rate 1 --random-seed 1 "
    "--stopping-criterion epoch-count --max-epochs 1 --architecture"
)
_LATTICES = " ".join(f"lattice{index}.slf" for index in range(LATTICES))
_JOBS = [
    ("`score`: the test set's perplexity", 5, "score model.h5 test.txt --output perplexity"),
    (
        "`score`: 30 lists of 100 hypotheses",
        8,
        "score model.h5 nbest.txt --output utterance-scores",
    ),
    (
        "`decode`: 20 lattices",
        7,
        f"decode model.h5 --lattices {_LATTICES} --output ref --max-tokens-per-node 64 "
        "--recombination-order 20",
    ),
]


def command_rows(folder: Path, theanolm_python: str | None, rounds: int) -> Iterator[Row]:
    """`folder` holds the workloads."""
    programs = {"seqlm": SEQLM}
    if theanolm_python:
        programs["TheanoLM"] = [theanolm_python, "-c", _THEANOLM_MAIN]
    seconds = _race(programs, [*_TRAIN.split(), str(ARCHITECTURE)], folder, rounds, "trained.h5")
    yield _row("`train`: an epoch of a tenth of the corpus", 5, seconds)
    (folder / "trained.h5").rename(folder / "model.h5")  # TheanoLM's, if it ran
    for work, goal, command in _JOBS:
        seconds = _race(programs, [*command.split(), "--output-file"], folder, rounds, None)
        if theanolm_python:
            _require_same((folder / "seqlm").read_text(), (folder / "TheanoLM").read_text(), work)
        yield _row(work, goal, seconds)


def help_seconds() -> float:
    return statistics.median(_run([*SEQLM, "--help"], Path.cwd()) for _ in range(5))


def _race(
    programs: dict[str, list[str]],
    arguments: list[str],
    folder: Path,
    rounds: int,
    model: str | None,
) -> dict[str, float]:
    """The best time of each, so that a round which fills the caches does not count."""
    best = dict.fromkeys(programs, math.inf)
    for _ in range(rounds):
        for name, program in programs.items():
            if model:
                (folder / model).unlink(missing_ok=True)
            command = program + arguments + ([] if model else [name])
            best[name] = min(best[name], _run(command, folder))
    return best


def _run(command: list[str], folder: Path) -> float:
    flags = f"floatX=float32,{os.environ.get('THEANO_FLAGS', '')}".rstrip(",")
    start = time.perf_counter()
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {"THEANO_FLAGS": flags},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - start


def _require_same(ours: str, theirs: str, work: str) -> None:
    def same(first: str, second: str) -> bool:
        try:
            return first == second or math.isclose(float(first), float(second), rel_tol=1e-4)
        except ValueError:
            return False

    if len(ours.split()) != len(theirs.split()) or not all(map(same, ours.split(), theirs.split())):
        sys.exit(f"{work}: the two programs gave different results")


def _row(work: str, goal: float, seconds: dict[str, float]) -> Row:
    detail = ", ".join(f"{name} {time:.1f} s" for name, time in seconds.items())
    ratio = seconds["TheanoLM"] / seconds["seqlm"] if "TheanoLM" in seconds else None
    return Row(work, "TheanoLM", goal, ratio, detail)
