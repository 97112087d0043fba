"""Load a kernel library: the one that a wheel brought, or else one compiled for this CPU, once."""

import ctypes
import hashlib
import logging
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from seqlm.core.atomic import atomic_write
from seqlm.core.cache import cache_folder, is_noexec, is_writable, temporary_folder
from seqlm.core.errors import SeqlmError
from seqlm.kernels.openmp import starting_runtime
from seqlm.kernels.targets import WIDE_VECTORS, Library, best_target

log = logging.getLogger(__name__)

_SOURCES = Path(__file__).parent
_CPU_FIELDS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU part", "cpu", "isa")
_QUIET_SECONDS = 1.0  # a compiler that refuses a flag does so at once, in every process


class _Waits(threading.local):
    seconds = 0.0


_waits = _Waits()


class BuildError(SeqlmError):
    """The kernel library cannot be compiled or loaded."""


def load_ready(library: Library) -> ctypes.CDLL:
    """Load the wheel's best build for this CPU, unless the user wants one with other flags."""
    target = best_target(library, platform.machine(), cpu_features())
    if not target or _users_flags() or not (path := _SOURCES / target.path(library)).exists():
        raise BuildError(f"{library.name} must be compiled")
    return _open(path)


def load_compiled(library: Library, *, openmp: bool) -> ctypes.CDLL:
    """Load a library from the cache, and compile it first if it is not there.

    Jobs that start together each compile, and each puts a whole file in place: nobody waits.
    """
    flags = library.flags + _native_flags() + ["-fopenmp"] * openmp + _users_flags()
    main, compiler = _SOURCES / f"{library.source}.cpp", _compiler()
    stem = f"{library.name}-{_digest(flags, _platform(), _with_includes(main))}"
    # A cluster's nodes often have no compiler, and then any compiler's library will do.
    name = f"{stem}-{_digest(compiler, _identity(compiler[0])) if compiler else '*'}.so"
    for path in filter(_is_whole, cache_folder().glob(name)):
        with suppress(BuildError):
            return _open(path)
    if not compiler:
        raise BuildError("no C++ compiler was found")
    path = (cache_folder() if is_writable(cache_folder()) else temporary_folder()) / name
    with _waiting_for(library, path.parent):
        _compile([*compiler, *flags, str(main)], path)
    return _open(path)


def working_time() -> float:
    """A clock for estimates, in seconds. It stands still while this thread compiles kernels."""
    return time.perf_counter() - _waits.seconds


@contextmanager
def _waiting_for(library: Library, folder: Path) -> Iterator[None]:
    message = f"Compiling seqlm's kernels for this CPU ({library.name}), into {folder}."
    started, notice = time.perf_counter(), threading.Timer(_QUIET_SECONDS, log.warning, [message])
    notice.start()
    try:
        yield
    finally:
        notice.cancel()
        _waits.seconds += time.perf_counter() - started


def _users_flags() -> list[str]:
    return shlex.split(os.environ.get("SEQLM_CXXFLAGS", ""))


def _native_flags() -> list[str]:
    if platform.machine() in ("x86_64", "AMD64"):
        return ["-march=native", WIDE_VECTORS]
    return []


def _compiler() -> list[str]:
    """The command, which begins with a whole path. It is empty if there is none."""
    chosen = shlex.split(os.environ.get("CXX", ""))
    found = filter(None, map(shutil.which, chosen[:1] or ("g++", "clang++", "c++")))
    return next(([program, *chosen[1:]] for program in found), [])


def _identity(program: str) -> tuple[Path, int]:
    """What changes with a compiler's release. Asking for its version would slow every start."""
    path = Path(program).resolve()
    return path, path.stat().st_size


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def _with_includes(source: Path) -> list[str]:
    """The text of a source and of the headers of ours that it reads."""
    paths, texts = [source], []
    for path in paths:
        texts.append(path.read_text("utf-8"))
        headers = ((path.parent / n).resolve() for n in re.findall(r'#include "(.+)"', texts[-1]))
        paths += [header for header in headers if header not in paths]
    return texts


def _platform() -> list[object]:
    """Machines of several kinds may share one home directory."""
    return [_cpu(), platform.libc_ver()]


def cpu_features() -> set[str]:
    """The names of the CPU's instruction sets, among other words."""
    return set(" ".join(_cpu()).split())


def _cpu() -> list[str]:
    try:
        first = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    except OSError:
        return [platform.machine(), platform.node()]  # an unknown CPU shares with no other host
    fields = [line for line in first.splitlines() if line.split(":")[0].strip() in _CPU_FIELDS]
    return [platform.machine(), *(fields or [platform.node()])]


def _is_whole(path: Path) -> bool:
    """Loading a library that was cut off kills the process, so it ends with its own checksum."""
    try:
        content = path.read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-32]).digest() == content[-32:]


def _compile(command: list[str], path: Path) -> None:
    try:
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch) / path.name
            command = [*command, "-o", str(output)]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.returncode or not output.exists():
                errors = [line for line in done.stderr.splitlines() if "error" in line]
                raise BuildError(f"{command[0]} failed: {''.join(errors[:1]) or 'no output'}")
            content = output.read_bytes()
        with atomic_write(path) as file:
            file.write(content + hashlib.sha256(content).digest())
    except OSError as error:
        raise BuildError(f"the kernels could not be built: {error}") from None


def _open(path: Path) -> ctypes.CDLL:
    try:
        name = _copy_in_memory(path) if is_noexec(path.parent) else str(path)
        with starting_runtime():
            return ctypes.CDLL(name)
    except (OSError, AttributeError) as error:
        advice = "SEQLM_CACHE can name another folder"
        raise BuildError(f"the kernels could not be loaded: {error} ({advice})") from None


def _copy_in_memory(path: Path) -> str:
    """The copy stays open, or the loader would take the next one of its name for this one."""
    # Conda's Pythons lack os.memfd_create.
    descriptor = ctypes.CDLL(None).memfd_create(path.name.encode(), 0)
    os.set_inheritable(descriptor, False)
    with open(descriptor, "wb", closefd=False) as copy:
        copy.write(path.read_bytes())
    return f"/proc/self/fd/{descriptor}"
