"""`serve.py MODULE NAME [SIZE]` builds one of the steps in this folder, and times it on request.

The real Theano runs this folder too, on Python 3.6. The first line of output has the seconds to the
third result, and numbers that stand for the results. Each line of input is a number of seconds, and
is answered with the median time of the steps in so long, and the peak memory in megabytes.
"""

import resource
import statistics
import sys
import time
from importlib import import_module
from typing import Any

import numpy as np


def fingerprint(result: Any) -> float:
    """A norm that changes if elements change places."""
    elements = np.ravel(result).astype("float64")
    return float(np.linalg.norm(elements * np.linspace(1, 2, elements.size)))


def main(module: str, name: str, *sizes: str) -> None:
    build = getattr(import_module(module), name)
    start = time.perf_counter()
    step = build(*map(int, sizes))
    results = [step() for _ in range(3)]
    seconds = time.perf_counter() - start
    arrays = [x for result in results for x in (result if isinstance(result, list) else [result])]
    print(seconds, *map(fingerprint, arrays), flush=True)
    for seconds in map(float, sys.stdin):
        marks = [time.perf_counter()]
        while marks[-1] - marks[0] < seconds:
            step()
            marks.append(time.perf_counter())
        turn = np.diff(marks).tolist()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        # The first step finds the caches full of another contender's data.
        print(statistics.median(turn[1:] or turn), peak, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
