"""Replace a file so that a crash or a full disk leaves the old one whole."""

import fcntl
import glob
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from seqlm.core.locking import unless_in_training

StrPath = str | os.PathLike[str]
_SUFFIX = ".seqlm-tmp"


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Give a new, readable and writable file, which takes the place of `path` on success.

    It gets the old file's owner, group and mode. A file that a trainer holds is not replaced.
    """
    target = Path(path).resolve()
    prefix = f".{target.name[:50]}."
    _remove_abandoned(target.parent, prefix)
    try:
        temporary, file = _create_locked(target.parent, prefix)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            _copy_permissions(target, file.fileno())
            with unless_in_training(target):
                temporary.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        temporary.unlink(missing_ok=True)
    _sync_folder(target.parent)


def _copy_permissions(old: Path, new: int) -> None:
    """As far as is allowed: only root gives a file away, but any member gives it to a group."""
    with suppress(OSError):
        status = old.stat()
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.fchown(new, *owner)
        os.fchmod(new, stat.S_IMODE(status.st_mode))


def _create_locked(folder: Path, prefix: str) -> tuple[Path, BinaryIO]:
    """The lock tells other writers that this temporary file is in use."""
    while True:
        temporary = folder / f"{prefix}{secrets.token_hex(4)}{_SUFFIX}"
        file = temporary.open("x+b")
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
        if temporary.exists():
            return temporary, file
        file.close()  # another writer swept it away before it was locked


def _remove_abandoned(folder: Path, prefix: str) -> None:
    for temporary in folder.glob(f"{glob.escape(prefix)}*{_SUFFIX}"):
        with suppress(OSError), temporary.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            temporary.unlink()


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # not every file system can
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
