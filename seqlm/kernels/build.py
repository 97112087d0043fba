"""Compile the kernel library for this CPU, once, and load it."""

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from seqlm.core.atomic import atomic_write
from seqlm.core.cache import cache_folder, is_writable, temporary_folder
from seqlm.core.errors import SeqlmError

_SOURCES = Path(__file__).parent
_FLAGS = "-std=c++17 -O3 -fno-math-errno -ffp-contract=fast -fvisibility=hidden -fPIC -shared"
_CPU_FIELDS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU part", "cpu", "isa")


class BuildError(SeqlmError):
    """The kernel library cannot be compiled or loaded."""


def load_library(dtype: str, *, openmp: bool) -> ctypes.CDLL:
    """Load the library from the cache, and compile it first if it is not there.

    Jobs that start together each compile, and each puts a whole file in place: nobody waits.
    """
    flags = [*_FLAGS.split(), f"-DREAL={'float' if dtype == 'float32' else 'double'}"]
    flags += _target_flags() + ["-fopenmp"] * openmp
    flags += shlex.split(os.environ.get("SEQLM_CXXFLAGS", ""))
    path = cache_folder() / f"kernels-{dtype}-{_fingerprint(flags)}.so"
    with suppress(BuildError):
        if _is_whole(path):
            return _open(path)
    if not is_writable(path.parent):
        path = temporary_folder() / path.name
    _compile(flags, path)
    return _open(path)


def _target_flags() -> list[str]:
    if platform.machine() in ("x86_64", "AMD64"):
        return ["-march=native", "-mprefer-vector-width=512"]
    return []


def _fingerprint(flags: list[str]) -> str:
    """Covers the CPU, because machines of several kinds may share one home directory."""
    digest = hashlib.sha256(repr((flags, _cpu(), platform.libc_ver())).encode())
    for source in sorted([*_SOURCES.glob("*.h"), *_SOURCES.glob("*.cpp")]):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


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


def _compile(flags: list[str], path: Path) -> None:
    found = [name for name in ("g++", "clang++", "c++") if shutil.which(name)]
    compiler = shlex.split(os.environ.get("CXX", "")) or found[:1]
    if not compiler or not shutil.which(compiler[0]):
        raise BuildError("no C++ compiler was found")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch) / path.name
            command = [*compiler, *flags, str(_SOURCES / "library.cpp"), "-o", str(output)]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.returncode or not output.exists():
                errors = [line for line in done.stderr.splitlines() if "error" in line]
                raise BuildError(f"{compiler[0]} failed: {''.join(errors[:1]) or 'no output'}")
            content = output.read_bytes()
        with atomic_write(path) as file:
            file.write(content + hashlib.sha256(content).digest())
    except OSError as error:
        raise BuildError(f"the kernels could not be built: {error}") from None


def _open(path: Path) -> ctypes.CDLL:
    # By default GNU OpenMP's idle threads spin for milliseconds, which starves other jobs.
    # It reads the setting when it loads.
    tune = not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
    if tune:
        os.environ["GOMP_SPINCOUNT"] = "20000"
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise BuildError(f"the kernels could not be loaded: {error}") from None
    finally:
        if tune:
            del os.environ["GOMP_SPINCOUNT"]
