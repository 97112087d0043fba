"""The programs in `scripts`, under seqlm, the real Theano, PyTensor and another seqlm."""

import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean

from seqlm.core.cache import cache_folder
from tools.benchmark.commands import CHECKOUT
from tools.benchmark.racing import PAUSE_SECONDS, TURN_SECONDS, Result
from tools.benchmark.table import Row, duration

GRAPHS = (
    "q_learning",
    "pendulum",
    "k_means",
    "factorization",
    "viterbi",
    "sinkhorn",
    "changing_shapes",
    "nested_loops",
    "maxout_with_dropout",
    "residual_convnet",
    "self_attention",
    "character_lstm",
)
_NOT_IN_PYTENSOR = ("maxout_with_dropout", "residual_convnet")  # it has dropped MRG and pooling
_USUAL_BATCHES = {"classifier": 16, "lasagne_lstm": 32, "language_model": 32}
_PEERS = {"theano": "Theano 1.0.5", "pytensor": "PyTensor on Numba", "baseline": "An earlier seqlm"}
_SERVE = Path(__file__).parent / "scripts/serve.py"
# Without a BLAS, or without the C version of its loop, Theano is much slower than it need be.
_CHECK_THEANO = (
    "import theano, theano.scan_module.scan_perform_ext;"
    "assert theano.config.blas.ldflags, 'Theano has no BLAS: set blas.ldflags in THEANO_FLAGS'"
)

Programs = Mapping[str, Sequence[str]]
Results = Mapping[str, Mapping[str, Result]]


def graph_rows(names: Sequence[str], peers: Mapping[str, str | None], rounds: int) -> Iterator[Row]:
    """`peers` has the Python of each library."""
    programs, results = _programs(peers), {}
    for name in names:
        able = {
            n: p for n, p in programs.items() if n != "pytensor" or name not in _NOT_IN_PYTENSOR
        }
        results[name] = _race(able, ["graphs", name], rounds, TURN_SECONDS / 2)
    yield from (_speed_row("A call of an ordinary graph", peer, results) for peer in peers)
    if "theano" in programs:
        peaks = {
            n: (r["seqlm"].peak_megabytes, r["theano"].peak_megabytes) for n, r in results.items()
        }
        detail = ", ".join(
            f"{n} {ours:.0f} and {theirs:.0f} MB" for n, (ours, theirs) in peaks.items()
        )
        ratio = geometric_mean(ours / theirs for ours, theirs in peaks.values())
        yield Row("Peak memory of those graphs (less is better)", _PEERS["theano"], ratio, detail)


def old_script_rows(python: str | None, rounds: int) -> Iterator[Row]:
    programs = _programs({"theano": python})
    for work, batches in {
        "A step of an old script": _USUAL_BATCHES,
        "The same at batch 1": dict.fromkeys(_USUAL_BATCHES, 1),
    }.items():
        results = {n: _race(programs, ["models", n, str(b)], rounds) for n, b in batches.items()}
        yield _speed_row(work, "theano", results)


def start_rows(names: Sequence[str], python: str, baseline: Path | None) -> Iterator[Row]:
    """One Python runs both checkouts."""
    programs = {"seqlm": _in_seqlm(python)} | (
        {"baseline": _in_seqlm(python, baseline)} if baseline else {}
    )
    firsts = {name: _starts(programs, name, 1)[0] for name in names}
    seconds = {who: [first[who].answer[0] for first in firsts.values()] for who in programs}
    totals = [sum(column) for column in seconds.values()]
    each = (f"{n} {_durations(row)}" for n, *row in zip(names, *seconds.values(), strict=True))
    ratio = totals[1] / totals[0] if baseline else None
    work = "The first results of the graphs, with nothing cached but the kernels"
    yield Row(work, _PEERS["baseline"], ratio, f"{_durations(totals)}: {', '.join(each)}")
    for which, results in zip(("first", "second"), _starts(programs, "translator", 2), strict=True):
        ratio = results["seqlm"].speed_over(results["baseline"]) if baseline else None
        detail = _durations([result.seconds for result in results.values()])
        yield Row(f"The {which} start of a large graph", _PEERS["baseline"], ratio, detail)


def _starts(programs: Programs, name: str, count: int) -> list[dict[str, Result]]:
    """Whole runs, one after another, from caches that hold only the kernels."""
    kernels = {path.name for path in cache_folder().glob("*.so")}
    with tempfile.TemporaryDirectory() as scratch:
        for who in programs:
            Path(scratch, who).mkdir()
            for file in kernels:
                shutil.copy(cache_folder() / file, Path(scratch, who))
        runs = [dict[str, Result]() for _ in range(count)]
        for results in runs:
            for who, program in programs.items():
                start = time.perf_counter()
                with _start(program, ["graphs", name], Path(scratch, who)) as process:
                    answer = _answer(process)
                    results[who] = Result([time.perf_counter() - start], answer=answer)
            _require_same(name, {who: result.answer for who, result in results.items()})
        built = [path for path in Path(scratch).glob("*/*.so") if path.name not in kernels]
        for path in built:  # then those times do not count
            cache_folder().mkdir(parents=True, exist_ok=True)
            shutil.copy(path, cache_folder())
    return _starts(programs, name, count) if built else runs


def _in_seqlm(python: str = sys.executable, checkout: Path = CHECKOUT) -> list[str]:
    return [f"PYTHONPATH={checkout.resolve()}", python, "-m", "seqlm.compat"]


def _programs(peers: Mapping[str, str | None]) -> Programs:
    """Each is what follows `env` in a command that runs a script."""
    if theano := peers.get("theano"):
        subprocess.run([theano, "-c", _CHECK_THEANO], check=True)
    present = {name: [f"LIBRARY={name}", python] for name, python in peers.items() if python}
    return {"seqlm": _in_seqlm(), **present}


def _race(
    programs: Programs, step: Sequence[str], rounds: int, turn: float = TURN_SECONDS
) -> dict[str, Result]:
    """The programs take turns, once they have agreed on their first results."""
    with ExitStack() as stack:
        running = {who: stack.enter_context(_start(p, step)) for who, p in programs.items()}
        _require_same(step[1], {who: _answer(process) for who, process in running.items()})
        times, peaks = {who: list[float]() for who in running}, dict.fromkeys(running, math.nan)
        for _ in range(rounds):
            for who, process in running.items():
                time.sleep(PAUSE_SECONDS)
                print(turn, file=process.stdin, flush=True)
                seconds, peaks[who] = _answer(process)
                times[who].append(seconds)
    return {who: Result(times[who], peaks[who]) for who in programs}


def _start(
    program: Sequence[str], step: Sequence[str], caches: Path | None = None
) -> subprocess.Popen[str]:
    flags = "floatX=float32" + (f",base_compiledir={caches}/aesara" if caches else "")
    settings = {n: f"{os.environ.get(n, '')},{flags}" for n in ("THEANO_FLAGS", "PYTENSOR_FLAGS")}
    settings |= {"SEQLM_CACHE": str(caches)} if caches else {}
    return subprocess.Popen(
        ["env", *program, str(_SERVE), *step],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=_SERVE.parent,  # at the top of a checkout, `-m` would find that seqlm first
        env=os.environ | settings,
    )


def _answer(process: subprocess.Popen[str]) -> list[float]:
    line = process.stdout and process.stdout.readline()
    if not line:
        sys.exit(f"{process.args!r} stopped")
    return [*map(float, line.split())]


def _require_same(name: str, answers: Mapping[str, Sequence[float]]) -> None:
    """An answer's first number is its time."""
    for who, (_, *theirs) in answers.items():
        ours = answers["seqlm"][1:]
        if not all(math.isclose(a, b, rel_tol=1e-4) for a, b in zip(ours, theirs, strict=True)):
            sys.exit(f"{name}: seqlm's results come to {ours}, but {who}'s to {theirs}")


def _durations(seconds: Sequence[float]) -> str:
    return " and ".join(map(duration, seconds))


def _speed_row(work: str, peer: str, results: Results) -> Row:
    pairs = {name: (r["seqlm"], r[peer]) for name, r in results.items() if peer in r}
    ratios = {name: ours.speed_over(theirs) for name, (ours, theirs) in pairs.items()}
    detail = ", ".join(
        f"{name} {ratios[name]:.2f}× ({_durations([result.seconds for result in pair])})"
        for name, pair in pairs.items()
    )
    mean = geometric_mean(ratios.values()) if ratios else None
    return Row(work, _PEERS[peer], mean, detail or f"no peer: see `--{peer}`")
