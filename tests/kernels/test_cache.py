"""When a kernel library is built anew, and how it is loaded."""

import shutil
import sys
from pathlib import Path

import pytest

from seqlm.core.cache import cache_folder
from seqlm.kernels import build

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")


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
        library = build.load_library("tiny", "float32", openmp=False)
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
