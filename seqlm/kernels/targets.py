"""The kernel libraries, their flags, and the kinds of CPU for which a wheel has them ready.

setup.py reads this file by its path, so it imports only the standard library.
"""

from pathlib import PurePosixPath
from typing import NamedTuple

_REALS = {"float32": "float", "float64": "double"}
_FLAGS = "-std=c++17 -O3 -fno-math-errno -ffp-contract=fast -fvisibility=hidden -fPIC -shared"
WIDE_VECTORS = "-mprefer-vector-width=512"


class Library(NamedTuple):
    """What `source`.cpp gives for one type of float."""

    source: str
    dtype: str

    @property
    def name(self) -> str:
        return f"{PurePosixPath(self.source).parts[0]}-{self.dtype}"

    @property
    def flags(self) -> list[str]:
        return [*_FLAGS.split(), f"-DREAL={_REALS[self.dtype]}"]


DTYPES = tuple(_REALS)
LIBRARIES = (
    Library("interpreter/main", "float32"),
    *(Library(source, dtype) for source in ("library", "packed") for dtype in DTYPES),
    Library("exchange", "float64"),
)
_INT8, _BFLOAT16 = (Library("packed", "float32"),), (Library("library_bfloat16", "float32"),)

_OLDEST = {"x86_64": ["-march=x86-64", WIDE_VECTORS], "aarch64": ["-march=armv8-a"]}
# Where the compiler's name for an instruction set is not the one in /proc/cpuinfo.
_OPTIONS = {
    "amx_bf16": "amx-bf16",
    "amx_tile": "amx-tile",
    "avx512_bf16": "avx512bf16",
    "avx512_vnni": "avx512vnni",
    "avx_vnni": "avxvnni",
    "bmi1": "bmi",
}


class Target(NamedTuple):
    """A kind of CPU. Its flags follow from its `features`, so that the two cannot disagree."""

    machine: str
    name: str
    features: str
    libraries: tuple[Library, ...]

    @property
    def flags(self) -> list[str]:
        return _OLDEST[self.machine] + [f"-m{_OPTIONS.get(f, f)}" for f in self.features.split()]

    def path(self, library: Library) -> str:
        """From the folder of this file."""
        return f"ready/{self.name}/{library.name}.so"


_AVX2 = "avx2 fma bmi1 bmi2"
_AVX512 = f"{_AVX2} avx512f avx512bw avx512cd avx512dq avx512vl"
# The best come first. An extension has only the libraries that use its instructions.
TARGETS = (
    Target("x86_64", "amx", f"{_AVX512} avx512_bf16 amx_tile amx_bf16", _BFLOAT16),
    Target("x86_64", "avx512-bf16", f"{_AVX512} avx512_bf16", _BFLOAT16),
    Target("x86_64", "avx512-vnni", f"{_AVX512} avx512_vnni", _INT8),
    Target("x86_64", "avx512", _AVX512, LIBRARIES),
    Target("x86_64", "avx2-vnni", f"{_AVX2} avx_vnni", _INT8),
    Target("x86_64", "avx2", _AVX2, LIBRARIES),
    Target("x86_64", "x86-64", "", LIBRARIES),
    Target("aarch64", "aarch64", "", LIBRARIES),
)


def best_target(library: Library, machine: str, features: set[str]) -> Target | None:
    """Among those that have the library and that such a CPU can run."""
    having = (t for t in TARGETS if t.machine == machine and library in t.libraries)
    return next((t for t in having if features.issuperset(t.features.split())), None)
