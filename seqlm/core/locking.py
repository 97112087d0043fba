"""Keep other writers away from a model's file while it is trained."""

import errno
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from seqlm.core.errors import SeqlmError

log = logging.getLogger(__name__)

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


@contextmanager
def training_lock(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Lock the file that `path` leads to now, and give its real path. A thread may nest this.

    The lock is on a file beside it, as the file itself is replaced at every save. The system
    releases the lock of a process that dies, so a lock file that is left behind blocks nobody.
    """
    from filelock import FileLock, Timeout

    target = Path(path).resolve()
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "the file is read-only", str(path))
    lock = FileLock(_lock_file(target), blocking=False, is_singleton=True, fallback_to_soft=False)
    try:
        target.parent.stat()  # or filelock would create a mistyped folder
        lock.acquire()
    except Timeout:
        raise SeqlmError(f"{path}: another process is training this model") from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise OSError(error.errno, f"cannot save here: {error.strerror}", str(path)) from None
        log.debug("%s has no locks, so a second trainer would go unnoticed.", target.parent)
    try:
        yield target
    finally:
        if lock.lock_counter <= 1:
            with suppress(OSError):
                _lock_file(target).unlink()
        lock.release()


def unless_in_training(target: Path) -> AbstractContextManager[object]:
    """A block in which to replace the file at a real path. It is refused if a trainer has it."""
    return training_lock(target) if _lock_file(target).exists() else nullcontext()


def _lock_file(target: Path) -> Path:
    return target.with_name(f".{target.name[:200]}.lock")


class Turns:
    """A lock for threads, which does not keep its owner from being pickled or copied."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Turns, ()
