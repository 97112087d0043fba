"""Time contenders in turns, each in a process of its own, so that no two share a thread pool."""

import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Callable, Mapping
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import NamedTuple

from tools.benchmark.contenders import Work

_TURN_SECONDS = 0.4
_PAUSE_SECONDS = 0.1  # for the last contender's threads to stop spinning


class Result(NamedTuple):
    seconds: float
    peak_megabytes: float


def race(contenders: Mapping[str, Callable[[], Work]], rounds: int) -> dict[str, Result]:
    """The median time of each contender's work."""
    context = multiprocessing.get_context("spawn")
    connections, times, peaks = {}, {name: list[float]() for name in contenders}, {}
    for name, prepare in contenders.items():
        connections[name], theirs = context.Pipe()
        context.Process(target=_serve, args=(prepare, theirs), daemon=True).start()
        theirs.close()
        connections[name].recv()
    for _ in range(rounds):
        for name, connection in connections.items():
            time.sleep(_PAUSE_SECONDS)
            connection.send(True)
            turn, peaks[name] = connection.recv()
            times[name] += turn
    for connection in connections.values():
        connection.send(False)
    return {name: Result(statistics.median(times[name]), peaks[name]) for name in contenders}


def with_one_thread(prepare: Callable[[], Work]) -> Work:
    os.environ["OMP_NUM_THREADS"] = "1"
    return prepare()


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _serve(prepare: Callable[[], Work], connection: Connection) -> None:
    work = prepare()
    work(), work()
    connection.send(None)
    while connection.recv():
        work()  # the other contenders have emptied the caches
        marks = [time.perf_counter()]
        while len(marks) < 3 or marks[-1] - marks[0] < _TURN_SECONDS:
            work()
            marks.append(time.perf_counter())
        turn = [end - start for start, end in pairwise(marks)]
        connection.send((turn, peak_megabytes()))
