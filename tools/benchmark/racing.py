"""Time contenders in turns, each in a process of its own, so that no two share a thread pool.

A shared host's speed drifts within minutes, so only times from the same round are compared.
"""

import math
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

Work = Callable[[], Any]
Contenders = Mapping[str, Callable[[], Work]]

TURN_SECONDS = 0.5
PAUSE_SECONDS = 0.1  # for the last contender's threads to stop spinning


class Result(NamedTuple):
    """`rounds` has the time of the work in each round, and `answer` is what the work gave."""

    rounds: list[float]
    peak_megabytes: float = math.nan
    answer: Any = None

    @property
    def seconds(self) -> float:
        return statistics.median(self.rounds)

    def speed_over(self, peer: "Result") -> float:
        pairs = zip(self.rounds, peer.rounds, strict=True)
        return statistics.median(theirs / ours for ours, theirs in pairs)


def race(contenders: Contenders, rounds: int) -> dict[str, Result]:
    """Each contender is a function that prepares its work."""
    context, connections = multiprocessing.get_context("spawn"), {}
    for name, prepare in contenders.items():
        connections[name], theirs = context.Pipe()
        context.Process(target=_serve, args=(prepare, theirs), daemon=True).start()
        theirs.close()
    answers = {name: connection.recv() for name, connection in connections.items()}
    times, peaks = {name: list[float]() for name in contenders}, {}
    for _ in range(rounds):
        for name, connection in connections.items():
            time.sleep(PAUSE_SECONDS)
            connection.send(True)
            seconds, peaks[name] = connection.recv()
            times[name].append(seconds)
    for connection in connections.values():
        connection.send(False)
    return {name: Result(times[name], peaks[name], answers[name]) for name in contenders}


def race_alone(contenders: Contenders, rounds: int) -> dict[str, Result]:
    """Like `race`, but each turn is that of a fresh process, with no other contender alive."""
    times = {name: list[float]() for name in contenders}
    for _ in range(rounds):
        for name, prepare in contenders.items():
            times[name] += race({name: prepare}, 1)[name].rounds
    return {name: Result(rounds) for name, rounds in times.items()}


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def repeated(prepare: Callable[[], Work], times: int) -> Work:
    """A median of single calls would hide the few that stall."""
    work = prepare()
    return lambda: [work() for _ in range(times)][-1]


def with_one_thread(prepare: Callable[[], Work]) -> Work:
    os.environ["OMP_NUM_THREADS"] = "1"
    return prepare()


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _serve(prepare: Callable[[], Work], connection: Connection) -> None:
    work = prepare()
    connection.send(work())
    while connection.recv():
        marks = [time.perf_counter()]
        while marks[-1] - marks[0] < TURN_SECONDS:
            work()
            marks.append(time.perf_counter())
        turn = [end - start for start, end in pairwise(marks)]
        # The first call finds the caches full of another contender's data.
        connection.send((statistics.median(turn[1:] or turn), peak_megabytes()))
