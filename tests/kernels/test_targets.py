"""Which of a wheel's builds a CPU gets, and that the wheel has all that the sources can use."""

import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from seqlm.kernels import targets
from seqlm.kernels.targets import TARGETS, Library, best_target

SOURCES = Path(targets.__file__).parent
HASWELL = "sse2 avx avx2 fma bmi1 bmi2"
SKYLAKE = f"{HASWELL} avx512f avx512dq avx512cd avx512bw avx512vl"
ZEN_5 = f"{SKYLAKE} avx_vnni avx512_vnni avx512_bf16"
# A CPU's flags, and its builds for training, for int8 and for bfloat16.
CPUS = {
    "unknown": ("", "x86-64", "x86-64", None),
    "Piledriver": ("sse2 avx fma bmi1", "x86-64", "x86-64", None),
    "Haswell": (HASWELL, "avx2", "avx2", None),
    "Alder Lake": (f"{HASWELL} avx_vnni", "avx2", "avx2-vnni", None),
    "Knights Landing": (f"{HASWELL} avx512f avx512cd avx512er", "avx2", "avx2", None),
    "Skylake": (SKYLAKE, "avx512", "avx512", None),
    "Cascade Lake": (f"{SKYLAKE} avx512_vnni", "avx512", "avx512-vnni", None),
    "Zen 5": (ZEN_5, "avx512", "avx512-vnni", "avx512-bf16"),
    "Sapphire Rapids": (f"{ZEN_5} amx_tile amx_bf16", "avx512", "avx512-vnni", "amx"),
}


@pytest.mark.parametrize("cpu", CPUS)
def test_a_cpu_gets_the_best_build_that_it_can_run(cpu):
    flags, *expected = CPUS[cpu]
    wanted = [Library(source, "float32") for source in ("library", "packed", "library_bfloat16")]
    found = [best_target(library, "x86_64", set(flags.split())) for library in wanted]
    assert [target and target.name for target in found] == expected


def test_another_machine_gets_its_own_build_or_none():
    library, flags = Library("library", "float64"), set(ZEN_5.split())
    assert best_target(library, "aarch64", flags).name == "aarch64"
    assert best_target(library, "riscv64", flags) is None


def test_every_source_is_in_the_wheel():
    built = {SOURCES / f"{library.source}.cpp" for t in TARGETS for library in t.libraries}
    assert built == set(SOURCES.rglob("*.cpp"))


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("g++"), reason="needs g++")
def test_every_instruction_set_that_the_sources_ask_for_has_a_target():
    text = "".join(p.read_text() for end in ("h", "cpp") for p in SOURCES.rglob(f"*.{end}"))
    flags = [flag for target in TARGETS if target.machine == "x86_64" for flag in target.flags]
    defined = subprocess.check_output(["g++", *flags, "-dM", "-E", "-"], input="", text=True)
    asked = set(re.findall(r"__(?:AVX|AMX|BMI|F16C|FMA|SSE)\w*__", text))
    assert "__AVX2__" in asked and asked <= set(defined.split())
