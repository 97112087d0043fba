"""Whole commands, start-up included, beside TheanoLM's or those of another checkout of seqlm."""

import math
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from tools.benchmark.racing import Result
from tools.benchmark.table import Row, duration
from tools.benchmark.workloads import ARCHITECTURE, LATTICES

CHECKOUT = Path(__file__).parents[2]
# TheanoLM's decoder uses theano.gpuarray without importing it.
_THEANOLM_MAIN = (
    "import runpy, sys, theano.gpuarray;"
    "runpy.run_path(sys.prefix + '/bin/theanolm', run_name='__main__')"
)
# A process's peak memory counts that of its parent, which must therefore be small.
_TIMER = (
    "import resource, subprocess, sys, time; start = time.perf_counter();"
    "subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True);"
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
_TRAIN = (
    "--training-set train.txt --vocabulary vocabulary.txt --batch-size 32 "
    "--optimization-method adagrad --learning-rate 1 --random-seed 1 "
    "--stopping-criterion epoch-count --max-epochs 1 --architecture"
)
_LATTICES = " ".join(f"lattice{index}.slf" for index in range(LATTICES))
_JOBS = {
    "`score`: the test set's perplexity": "score model.h5 test.txt --output perplexity",
    "`score`: 30 lists of 100 hypotheses": "score model.h5 nbest.txt --output utterance-scores",
    "`decode`: 20 lattices": f"decode model.h5 --lattices {_LATTICES} --output ref "
    "--max-tokens-per-node 64 --recombination-order 20",
}
_ONE_SENTENCE = "score model.h5 sentence.txt --output utterance-scores"


def seqlm_program(python: str = sys.executable, checkout: Path = CHECKOUT) -> list[str]:
    return ["env", f"PYTHONPATH={checkout.resolve()}", python, "-m", "seqlm"]


SEQLM = seqlm_program()


def train_model(folder: Path) -> None:
    """Make the `model.h5` that the other work reads."""
    run([*SEQLM, "train", "model.h5", *_TRAIN.split(), str(ARCHITECTURE)], folder)


def start_up_row(folder: Path, python: str, baseline: Path | None, rounds: int) -> Row:
    """One Python runs both checkouts."""
    programs = {"seqlm": seqlm_program(python)}
    if baseline:
        programs["peer"] = seqlm_program(python, baseline)
    results = _race(programs, [*_ONE_SENTENCE.split(), "--output-file"], folder, rounds)
    _require_same(folder, programs, _ONE_SENTENCE)
    return _row("`score` of one sentence, the whole command", "An earlier seqlm", results)


def theanolm_rows(folder: Path, python: str | None, rounds: int) -> Iterator[Row]:
    """`python` is that of an environment with TheanoLM."""
    programs = {"seqlm": [*SEQLM, "--theanolm"]}  # the same defaults, so the same work
    if python:
        flags = f"floatX=float32,{os.environ.get('THEANO_FLAGS', '')}".rstrip(",")
        programs["peer"] = ["env", f"THEANO_FLAGS={flags}", python, "-c", _THEANOLM_MAIN]
    results = _race(programs, ["train", *_TRAIN.split(), str(ARCHITECTURE)], folder, rounds)
    yield _row("`train`: an epoch of a tenth of the corpus", "TheanoLM", results)
    for work, command in _JOBS.items():
        results = _race(programs, [*command.split(), "--output-file"], folder, rounds)
        _require_same(folder, programs, work)
        yield _row(work, "TheanoLM", results)


def run(command: list[str], folder: Path) -> Result:
    timed = [sys.executable, "-S", "-c", _TIMER, *command]
    done = subprocess.run(timed, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    seconds, kilobytes = map(float, done.stdout.split())
    return Result([seconds], kilobytes / 1024)


def _race(
    programs: Mapping[str, list[str]], arguments: list[str], folder: Path, rounds: int
) -> dict[str, Result]:
    """Each program writes the file of its name. A round that fills the caches comes first."""
    runs = {name: list[Result]() for name in programs}
    for _ in range(1 + rounds):
        for name, program in programs.items():
            (folder / name).unlink(missing_ok=True)
            runs[name].append(run([*program, *arguments, name], folder))
    return {
        name: Result([result.seconds for result in results[1:]], results[-1].peak_megabytes)
        for name, results in runs.items()
    }


def _require_same(folder: Path, programs: Mapping[str, list[str]], work: str) -> None:
    def same(first: str, second: str) -> bool:
        try:
            return first == second or math.isclose(float(first), float(second), rel_tol=1e-4)
        except ValueError:
            return False

    ours, *others = ((folder / name).read_text().split() for name in programs)
    if any(len(ours) != len(theirs) or not all(map(same, ours, theirs)) for theirs in others):
        sys.exit(f"{work}: the two programs gave different results")


def _row(work: str, peer: str, results: Mapping[str, Result]) -> Row:
    detail = " and ".join(
        f"{duration(result.seconds)} ({result.peak_megabytes:.0f} MB)"
        for result in results.values()
    )
    ratio = results["seqlm"].speed_over(results["peer"]) if "peer" in results else None
    return Row(work, peer, ratio, detail)
