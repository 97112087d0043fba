"""Training steps written for Theano, under `python -m seqlm.compat` and under the real Theano."""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean

from tools.benchmark.racing import PAUSE_SECONDS, TURN_SECONDS, Result
from tools.benchmark.table import Row, duration

_SCRIPT = Path(__file__).with_name("theano_models.py")
_USUAL_BATCHES = {"classifier": 16, "lasagne_lstm": 32, "language_model": 32}
_PEER = "Theano 1.0.5"
# Without a BLAS, or without the C version of its loop, Theano is much slower than it need be.
_CHECK_PEER = (
    "import theano, theano.scan_module.scan_perform_ext;"
    "assert theano.config.blas.ldflags, 'Theano has no BLAS: set blas.ldflags in THEANO_FLAGS'"
)

Programs = Mapping[str, Sequence[str]]


def theano_rows(python: str | None, rounds: int) -> Iterator[Row]:
    if python is None:
        yield Row("Old scripts", _PEER, None, "no peer: see `--theano`")
        return
    subprocess.run([python, "-c", _CHECK_PEER], check=True)
    programs = {"seqlm": [sys.executable, "-m", "seqlm.compat"], "peer": [python]}
    for work, batches in {
        "A step of an old script": _USUAL_BATCHES,
        "The same at batch 1": dict.fromkeys(_USUAL_BATCHES, 1),
    }.items():
        results = {name: race(programs, name, batch, rounds) for name, batch in batches.items()}
        yield _row(work, results)
    cold = {name: _cold_start(command) for name, command in programs.items()}
    yield _row("From empty caches to the second step", {"classifier": cold})


def race(programs: Programs, model: str, batch: int, rounds: int) -> dict[str, Result]:
    """The programs take turns, once they have agreed on the costs of their first steps."""
    with ExitStack() as stack:
        running = {
            name: stack.enter_context(_start(command, model, batch))
            for name, command in programs.items()
        }
        costs = [_answer(process) for process in running.values()]
        if not all(math.isclose(a, b, rel_tol=1e-4) for a, b in zip(*costs, strict=True)):
            raise RuntimeError(f"the costs of {model} differ: {costs}")
        times = {name: list[float]() for name in running}
        for _ in range(rounds):
            for name, process in running.items():
                time.sleep(PAUSE_SECONDS)
                print(TURN_SECONDS, file=process.stdin, flush=True)
                times[name] += _answer(process)
    return {name: Result(times[name]) for name in programs}


def _cold_start(command: Sequence[str]) -> Result:
    with tempfile.TemporaryDirectory() as caches:
        start = time.perf_counter()
        with _start(command, "classifier", _USUAL_BATCHES["classifier"], caches) as process:
            _answer(process)
            return Result([time.perf_counter() - start])


def _start(
    command: Sequence[str], model: str, batch: int, caches: str | None = None
) -> subprocess.Popen[str]:
    flags = f"{os.environ.get('THEANO_FLAGS', '')},floatX=float32"
    settings = {"THEANO_FLAGS": flags}
    if caches:
        settings = {"THEANO_FLAGS": f"{flags},base_compiledir={caches}", "SEQLM_CACHE": caches}
    arguments, pipe = [*command, str(_SCRIPT), model, str(batch)], subprocess.PIPE
    return subprocess.Popen(
        arguments, stdin=pipe, stdout=pipe, text=True, env=os.environ | settings
    )


def _answer(process: subprocess.Popen[str]) -> list[float]:
    line = process.stdout and process.stdout.readline()
    if not line:
        raise RuntimeError(f"{process.args!r} stopped")
    return [*map(float, line.split())]


def _row(work: str, results: Mapping[str, Mapping[str, Result]]) -> Row:
    ratios = {name: pair["seqlm"].speed_over(pair["peer"]) for name, pair in results.items()}
    detail = ", ".join(
        f"{name} {ratios[name]:.2f}× ({' and '.join(duration(r.seconds) for r in pair.values())})"
        for name, pair in results.items()
    )
    return Row(work, _PEER, geometric_mean(ratios.values()), detail)
