"""Replacing a file that has an owner, or that a trainer holds."""

import errno
import fcntl
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import seqlm
from seqlm.core.atomic import atomic_write
from seqlm.core.locking import training_lock


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.h5").write_bytes(b"old")
    return tmp_path / "model.h5"


def replace(path):
    with atomic_write(path) as file:
        file.write(b"new")


def test_a_save_keeps_the_owner_the_group_and_the_mode(path):
    is_root = os.geteuid() == 0
    owner = (1234, 4321) if is_root else (os.geteuid(), [os.getegid(), *os.getgroups()][-1])
    os.chown(path, *owner)
    path.chmod(0o640)
    replace(path)
    status = path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (*owner, 0o640)


def test_only_the_holder_of_the_lock_writes_even_through_a_link(path):
    link = path.with_name("link.h5")
    link.symlink_to(path)
    with training_lock(link), ThreadPoolExecutor() as other:
        replace(path)
        with pytest.raises(seqlm.SeqlmError, match="another process is training"):
            other.submit(replace, path).result()
    assert sorted(path.parent.iterdir()) == [link, path]


def test_the_lock_of_release_0_1_holds_until_its_process_ends(path):
    with path.with_name(".model.h5.lock").open("ab") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(seqlm.SeqlmError, match="another process is training"):
            replace(path)
        assert path.read_bytes() == b"old"
    replace(path)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS])
def test_a_file_system_without_locks_still_takes_a_model(path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with training_lock(path):
        replace(path)
    assert path.read_bytes() == b"new"
