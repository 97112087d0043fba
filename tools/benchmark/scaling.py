"""Time a training step on one MPI rank and on several, each with one thread.

Run `python -m tools.benchmark.scaling` from the top of the checkout, on an otherwise idle machine.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from tools.benchmark.contenders import SHAPES, seqlm_step

WARM_UP_STEPS = 3


def measure(name: str, steps: int) -> None:
    """Run as each rank. Rank 0 prints the medians of a step, and of the exchange within it."""
    from seqlm.engine import ranks
    from seqlm.engine.ops.collective import MeanOverRanks

    exchange, exchanges = MeanOverRanks.compute, [(0.0, 0)]

    def timed_exchange(op: MeanOverRanks, *inputs: Any) -> list[np.ndarray]:
        ranks.total(0)  # waiting for a slower rank is not the exchange's time
        start = time.perf_counter()
        results = exchange(op, *inputs)
        exchanges.append((time.perf_counter() - start, sum(a.nbytes for a in inputs[2:])))
        return results

    MeanOverRanks.compute = timed_exchange  # type: ignore[method-assign, assignment]
    step, seconds = seqlm_step(SHAPES[name]), []
    for _ in range(WARM_UP_STEPS + steps):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    if ranks.rank() == 0:
        columns = seconds[-steps:], *zip(*exchanges[-steps:], strict=True)
        print(json.dumps([*map(statistics.median, columns)]))


def launch(count: int, name: str, steps: int) -> list[float]:
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    worker = [sys.executable, "-m", __spec__.name, "--shapes", name, "--steps", str(steps)]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [launcher, "-n", str(count), *worker, "--as-rank"]
    return json.loads(subprocess.check_output(command, env=one_thread))


def print_estimates(measured: dict[str, np.ndarray]) -> None:
    """The speed-ups that the formula in docs/clusters.md gives."""
    counts = np.array([4, 8, 16])
    print(f"\n| Model | Network, Gbit/s | {' | '.join(f'{n} ranks' for n in counts)} |")
    print("| --- |" + " --: |" * (1 + len(counts)))
    for name, ((alone, _, _), (shared, exchange, size), *_) in measured.items():
        repeated = np.clip(2 * (shared - exchange) - alone, 0, alone)
        for gigabits in (10, 100):
            sending = 2 * size * (counts - 1) / counts / (gigabits * 1e9 / 8)
            steps = repeated + (alone - repeated) / counts + sending
            print(f"| {name} | {gigabits} | {' | '.join(f'{alone / s:.1f}' for s in steps)} |")


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.benchmark.scaling", description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["small", "medium"])
    parser.add_argument("--ranks", nargs="+", type=int, default=[], help="besides 1 and 2")
    parser.add_argument("--steps", type=int, default=20, help="timed in each run (default: 20)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each kind (default: 3)")
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_rank:
        measure(arguments.shapes[0], arguments.steps)
        return
    print("| Model | Ranks | Step, ms | Exchange, ms | Gradients a rank, MB | Speed-up |")
    print("| --- | --: | --: | --: | --: | --: |")
    counts, measured = sorted({1, 2, *arguments.ranks}), {}
    for name in arguments.shapes:
        runs = [[launch(n, name, arguments.steps) for n in counts] for _ in range(arguments.rounds)]
        medians = measured[name] = np.median(runs, axis=0)
        for count, (step, exchange, size) in zip(counts, medians, strict=True):
            figures = f"{step * 1e3:.1f} | {exchange * 1e3:.1f} | {size / 1e6:.1f}"
            print(f"| {name} | {count} | {figures} | {medians[0, 0] / step:.2f} |", flush=True)
    print_estimates(measured)


if __name__ == "__main__":
    main()
