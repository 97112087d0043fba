import resource
import signal

import h5py
import numpy as np
import pytest

import seqlm
from tests.processes import run_python


@pytest.fixture
def path(tmp_path):
    with seqlm.open_state(tmp_path / "state.h5", "w") as h5:
        h5["old"] = 1
    return tmp_path / "state.h5"


def names(path):
    with seqlm.open_state(path) as h5:
        return list(h5)


def test_appending_keeps_and_writing_replaces(path):
    path.chmod(0o640)
    with seqlm.open_state(path) as reader, seqlm.open_state(path, "a") as h5:
        h5["new"] = 2
        assert list(reader) == ["old"]
    assert names(path) == ["new", "old"]
    with seqlm.open_state(path, "w") as h5:
        assert isinstance(h5, h5py.File)
    assert names(path) == []
    assert path.stat().st_mode & 0o777 == 0o640


def test_an_error_leaves_the_old_file(path):
    with pytest.raises(KeyError), seqlm.open_state(path, "w") as h5:
        h5["absent"]
    assert names(path) == ["old"]
    assert list(path.parent.iterdir()) == [path]


def test_a_full_disk_leaves_the_old_file(path):
    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="state.h5"), seqlm.open_state(path, "w") as h5:
            h5["large"] = np.ones(1 << 20)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert names(path) == ["old"]
    assert list(path.parent.iterdir()) == [path]


def test_the_next_save_clears_up_after_a_killed_one(path):
    script = f"""
        import os, seqlm
        with seqlm.open_state({str(path)!r}, "w") as h5:
            os.kill(os.getpid(), 9)
    """
    assert run_python(script, check=False).returncode == -9
    assert names(path) == ["old"]
    assert len(list(path.parent.iterdir())) == 2
    with seqlm.open_state(path, "a"):
        pass
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:500], "cut off or damaged"),
        (lambda data: b"words", "expected an HDF5 file"),
        (lambda data: b"version https://git-lfs", "Git LFS pointer"),
    ],
)
def test_an_unreadable_file_is_explained(damage, message, path):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(seqlm.InputError, match=f"state.h5: .*{message}"):
        names(path)


def test_a_newer_format_is_refused(path):
    with h5py.File(path, "a") as h5:
        h5.attrs["seqlm_format_version"] = 99
    with pytest.raises(seqlm.IncompatibleStateError, match="version 99.*upgrade"):
        names(path)


def test_damage_within_a_file_is_told_from_the_callers_errors(path):
    with pytest.raises(KeyError), seqlm.open_state(path) as h5:
        h5["absent"]
    with seqlm.open_state(path) as h5:
        start = h5py.h5o.get_info(h5["old"].id).addr
    data = bytearray(path.read_bytes())
    data[start : start + 16] = bytes(16)
    path.write_bytes(data)
    with pytest.raises(seqlm.InputError, match="state.h5: .*damaged"), seqlm.open_state(path) as h5:
        h5["old"]
