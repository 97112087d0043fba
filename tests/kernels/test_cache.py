"""When a kernel library is built anew, and how it is loaded."""

import platform
import shutil
import sys
import time
from pathlib import Path

import pytest

from seqlm.core.cache import cache_folder
from seqlm.kernels import build, compiled_library, targets

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
TINY = targets.Library("tiny", "float32")


@pytest.fixture
def answer(tmp_path, monkeypatch):
    """Loads a library of one function, and gives its result and how many are in the cache."""
    monkeypatch.setattr(build, "_SOURCES", tmp_path)
    monkeypatch.setenv("SEQLM_CACHE", str(tmp_path / "cache [1]"))
    (tmp_path / "outer.h").write_text('#include "inner.h"')
    (tmp_path / "inner.h").write_text("const int kAnswer = 1;")
    (tmp_path / "tiny.cpp").write_text(
        '#include "outer.h"\n'
        'extern "C" __attribute__((visibility("default"))) int answer() { return kAnswer; }'
    )

    def load():
        library = build.load_compiled(TINY, openmp=False)
        return library.answer(), len(list(cache_folder().iterdir()))

    assert load() == (1, 1)
    return load


def test_the_cache_tells_apart_all_that_a_library_depends_on(answer, tmp_path, monkeypatch):
    (tmp_path / "unused.h").write_text("")
    assert answer() == (1, 1)
    (tmp_path / "inner.h").write_text("const int kAnswer = 2;")
    assert answer() == (2, 2)
    monkeypatch.setenv("CXX", "g++ -O0")
    assert answer() == (2, 3)


def test_a_node_without_a_compiler_uses_what_another_has_built(answer, monkeypatch):
    monkeypatch.setenv("CXX", "absent-compiler")
    assert answer() == (1, 1)


def test_a_wheels_library_comes_first_unless_it_cannot_serve(answer, tmp_path, monkeypatch):
    target = targets.Target(platform.machine(), "any", "", (TINY,))
    monkeypatch.setattr(targets, "TARGETS", [target])
    monkeypatch.delenv("SEQLM_CXXFLAGS", raising=False)
    monkeypatch.delenv("SEQLM_KERNELS", raising=False)
    (built,), ready = cache_folder().iterdir(), tmp_path / target.path(TINY)
    ready.parent.mkdir(parents=True)
    (tmp_path / "inner.h").write_text("const int kAnswer = 2;")
    ready.write_text("no library")
    assert compiled_library(*TINY).answer() == 2
    shutil.copy(built, ready)
    assert compiled_library(*TINY).answer() == 1
    monkeypatch.setenv("SEQLM_CXXFLAGS", "-O1")
    assert compiled_library(*TINY).answer() == 2


def test_a_wait_for_the_compiler_is_announced_and_not_counted(answer, monkeypatch, caplog):
    def compile_once_announced(*arguments):
        while not caplog.messages and time.monotonic() < deadline:
            time.sleep(0.01)
        started = time.perf_counter()
        compile_now(*arguments)
        spent.append(time.perf_counter() - started)

    compile_now, spent, deadline = build._compile, [], time.monotonic() + 60
    caplog.clear()
    monkeypatch.setattr(build, "_compile", compile_once_announced)
    monkeypatch.setattr(build, "_QUIET_SECONDS", 0)
    monkeypatch.setenv("CXX", "g++ -O0")
    started, working = time.perf_counter(), build.working_time()
    assert answer() == answer() == (1, 2)
    assert build.working_time() - working <= time.perf_counter() - started - sum(spent)
    assert [message.split(" (")[0] for message in caplog.messages] == [
        "Compiling seqlm's kernels for this CPU"
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of noexec")
def test_a_library_on_a_noexec_mount_is_loaded_from_memory(answer, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "is_noexec", lambda folder: True)
    assert answer() == (1, 1)
    (tmp_path / "inner.h").write_text("const int kAnswer = 2;")
    assert answer() == (2, 2)
    assert "memfd:tiny-float32" in Path("/proc/self/maps").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other conventions")
def test_the_cache_is_in_the_users_cache_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("SEQLM_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_folder() == tmp_path / "seqlm"
