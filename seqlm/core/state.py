"""HDF5 state files."""

import errno
import io
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import h5py
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from seqlm.core.atomic import StrPath, atomic_write
from seqlm.core.checks import choose
from seqlm.core.errors import IncompatibleStateError, InputError, SeqlmError
from seqlm.core.store import State, Store
from seqlm.core.store import as_text as as_text

NEWEST_VERSION = 3
VERSION_ATTRIBUTE = "seqlm_format_version"
_HDF5_ERRORS = (KeyError, OSError, RuntimeError, TypeError, ValueError)

Open = TypeVar("Open", bound=State)


@contextmanager
def open_state(path: StrPath, mode: str = "r") -> Iterator[h5py.File]:
    """Open a state file as an `h5py.File`, in a `with` statement.

    `mode` "r" reads, "w" starts afresh, and "a" starts from what the file holds. The last two work
    on a temporary file, which replaces `path` only when the block ends without an error.

    >>> with open_state("weights.h5", "w") as state:
    ...     state["W"] = [1.0, 2.0]
    >>> with open_state("weights.h5") as state:
    ...     state["W"].shape
    (2,)
    """
    if not choose("mode", mode, {"r": False, "w": True, "a": True}):
        with _reading(path) as h5:
            yield h5
        return
    with atomic_write(path) as file:
        extend = mode == "a" and Path(path).exists()
        if extend:
            with _reading(path), Path(path).open("rb") as old:
                shutil.copyfileobj(old, file)
        shielded = _ShieldedFile(file, os.fspath(path))
        try:
            with h5py.File(shielded, "r+" if extend else "w") as h5:
                stamp_version(h5)
                yield h5
        finally:
            if shielded.error:
                raise shielded.error


@contextmanager
def opened(state: Open | StrPath) -> Iterator[Open | h5py.File]:
    """A state to read, from one that is open already or from the path of a file."""
    if isinstance(state, str | os.PathLike):
        with _reading(state) as h5:
            yield h5
    else:
        check_version(state, file_name(state))
        yield state


@contextmanager
def _reading(path: StrPath) -> Iterator[h5py.File]:
    with _open_for_reading(path) as h5:
        try:
            check_version(h5, path)
            yield h5
        except SeqlmError:
            raise
        except _HDF5_ERRORS:
            try:  # the caller's own errors are of these classes too
                for attributes in Store.of(h5).copy().attributes.values():
                    dict(attributes)
            except _HDF5_ERRORS as damage:
                raise InputError(f"{path}: the HDF5 file is damaged: {damage}") from None
            raise


def _open_for_reading(path: StrPath) -> h5py.File:
    try:
        try:
            # Files are replaced, never changed, and many cluster file systems have no locks.
            return h5py.File(path, "r", locking=False)
        except OSError:
            return h5py.File(path, "r")  # HDF5 wants one locking mode for a file opened twice
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.EACCES, errno.EISDIR):
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from None
        raise InputError(f"{path}: {_why_unreadable(Path(path), error)}") from None


def _why_unreadable(path: Path, error: OSError) -> str:
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        return "the file is empty"
    if start.startswith(b"version https://git-lfs"):
        return "this is a Git LFS pointer; fetch the real file with `git lfs pull`"
    if not start.startswith(b"\x89HDF"):
        return "expected an HDF5 file; `seqlm convert` reads other checkpoints"
    return f"the HDF5 file is cut off or damaged: {error}"


class _ShieldedFile:
    """Keeps write errors from HDF5, which can crash after one, until it has closed the file."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name
        self.error: OSError | None = None

    def __repr__(self) -> str:
        return _as_h5py_filename(self._name)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._file, name)

        def shielded(*args: Any) -> Any:
            try:
                return method(*args)
            except OSError as error:
                self.error = self.error or error
                return 0

        return shielded


class MemoryFile(io.BytesIO):
    """Bytes for h5py to open, which messages then call by `name`."""

    def __init__(self, name: str, content: bytes = b"") -> None:
        super().__init__(content)
        self._name = name

    def __repr__(self) -> str:
        return _as_h5py_filename(self._name)


def _as_h5py_filename(name: str) -> str:
    """h5py takes a file object's `repr` for its name, and that must be ASCII."""
    return name.encode("ascii", "backslashreplace").decode()


def version_of(state: State) -> int:
    """The format version of the file that holds `state`. TheanoLM's files count as version 1."""
    return Store.of(state).root.attributes.get("", {}).get(VERSION_ATTRIBUTE, 1)


def check_version(state: State, name: StrPath) -> None:
    version = version_of(state)
    if not isinstance(version, int | np.integer) or version > NEWEST_VERSION:
        raise IncompatibleStateError(
            f"{name} has format version {version}, and this seqlm reads up to "
            f"{NEWEST_VERSION}; upgrade seqlm"
        )


def stamp_version(state: State, version: int = 1) -> None:
    """Record that the file which holds `state` needs a reader of `version` at least."""
    Store.of(state).root.annotate("", {VERSION_ATTRIBUTE: max(version, version_of(state))})


def file_name(state: State) -> str:
    """How a message refers to the state."""
    return Store.of(state).name


def write_array(state: State, path: str, value: ArrayLike) -> None:
    """Store an array, replacing whatever is at `path`."""
    Store.of(state).arrays[path] = np.asarray(value)


def read_array(state: State, path: str, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Read an array of a known shape into new memory. A float of another width is cast."""
    return Store.of(state).read(path, shape, dtype)
