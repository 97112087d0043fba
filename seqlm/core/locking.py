"""Keep a second trainer away from a state file."""

import errno
import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from seqlm.core.atomic import StrPath
from seqlm.core.errors import SeqlmError

log = logging.getLogger(__name__)


@contextmanager
def training_lock(path: StrPath) -> Iterator[None]:
    """Hold a lock on a file beside `path`, which itself is replaced at every save.

    The system releases the lock of a process that dies, so a file left behind blocks nobody.
    """
    target = Path(path).resolve()
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "the file is read-only", str(path))
    lock_path = target.with_name(f".{target.name[:200]}.lock")
    try:
        file = _locked(lock_path)
    except BlockingIOError:
        raise SeqlmError(f"{path}: another process is training this model") from None
    except OSError as error:
        raise OSError(error.errno, f"cannot save here: {error.strerror}", str(path)) from None
    with file:
        try:
            yield
        finally:
            with suppress(OSError):
                lock_path.unlink()


def _locked(path: Path) -> BinaryIO:
    while True:
        file = path.open("ab")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise
        except OSError:
            log.debug("%s has no locks, so a second trainer would go unnoticed.", path.parent)
        with suppress(FileNotFoundError):
            if os.path.samestat(path.stat(), os.fstat(file.fileno())):
                return file
        file.close()  # its last holder removed it in the meantime
