"""Live with OpenMP's runtime, which other libraries in the process may have loaded and used."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_FORKED_WITHOUT_EXEC = 0x40  # among the flags of /proc/self/stat


def _runtimes() -> list[ctypes.CDLL]:
    """Those that are loaded. Many wheels bring a copy of their own."""
    from threadpoolctl import ThreadpoolController  # importing it sets a variable for OpenMP

    return [
        found.dynlib for found in ThreadpoolController().select(user_api="openmp").lib_controllers
    ]


def inherited_threads() -> bool:
    """Whether this is a forked process in which a runtime may still count on its parent's threads.

    It is meant for a child that imports seqlm only after the fork, which no hook can have seen.
    """
    with suppress(OSError):
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        return bool(int(flags) & _FORKED_WITHOUT_EXEC and _runtimes())
    return False


def usable_cores() -> set[int]:
    """Those of the process. Under `OMP_PROC_BIND` or `OMP_PLACES`, a thread sees only its own."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0) | _cores_in_places()
    return set(range(os.cpu_count() or 1))


@cache
def _cores_in_places() -> set[int]:
    cores: set[int] = set()
    if {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"} & os.environ.keys():
        for runtime in _runtimes():
            with suppress(AttributeError):  # before OpenMP 4.5
                for place in range(runtime.omp_get_num_places()):
                    ids = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
                    runtime.omp_get_place_proc_ids(place, ids)
                    cores.update(ids)
    return cores


@contextmanager
def starting_runtime() -> Iterator[None]:
    """Surround the loading of a library, which is when the runtime reads its settings."""
    # By default GNU OpenMP's waiting threads spin for milliseconds, which starves other jobs.
    tune = not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
    if tune:
        os.environ["GOMP_SPINCOUNT"] = "20000"
    _cores_in_places.cache_clear()
    own = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    try:
        if own:  # another runtime may have bound this thread, and ours would see one core
            os.sched_setaffinity(0, usable_cores())
        yield
    finally:
        if own:  # ours may bind it too, and with it every thread and process that it starts
            os.sched_setaffinity(0, own)
        if tune:
            os.environ.pop("GOMP_SPINCOUNT", None)
        _cores_in_places.cache_clear()
