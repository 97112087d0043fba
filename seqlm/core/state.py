"""HDF5 state files."""

import errno
import io
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from seqlm.core.atomic import StrPath, atomic_write
from seqlm.core.checks import choose
from seqlm.core.errors import IncompatibleStateError, InputError

FORMAT_VERSION = 1
VERSION_ATTRIBUTE = "seqlm_format_version"
_HDF5_ERRORS = (KeyError, OSError, RuntimeError, TypeError, ValueError)


@contextmanager
def open_state(path: StrPath, mode: str = "r") -> Iterator[h5py.File]:
    """Open a state file as an `h5py.File`, in a `with` statement.

    Mode "r" reads, "w" starts afresh, and "a" starts from what the file holds. The last two work
    on a temporary file, which replaces `path` only when the block ends without an error.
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
def _reading(path: StrPath) -> Iterator[h5py.File]:
    with _open_for_reading(path) as h5:
        try:
            _check_version(h5, path)
            yield h5
        except _HDF5_ERRORS:
            try:  # the caller's own errors are of these classes too
                _read_attributes("/", h5)
                h5.visititems(_read_attributes)
            except _HDF5_ERRORS as damage:
                raise InputError(f"{path}: the HDF5 file is damaged: {damage}") from None
            raise


def _read_attributes(name: str, item: h5py.HLObject) -> None:
    dict(item.attrs)


def _check_version(h5: h5py.File, path: StrPath) -> None:
    version = h5.attrs.get(VERSION_ATTRIBUTE, FORMAT_VERSION)
    if not isinstance(version, int | np.integer) or version > FORMAT_VERSION:
        raise IncompatibleStateError(
            f"{path}: the file has format version {version}, and this seqlm reads up to "
            f"{FORMAT_VERSION}; upgrade seqlm"
        )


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


def as_text(value: Any) -> str:
    """Python 2 and old h5py give bytes, which are nearly always UTF-8."""
    if not isinstance(value, bytes):
        return str(value)
    try:
        return value.decode("utf-8")
    except UnicodeDecodeError:
        return value.decode("latin-1")


def stamp_version(state: h5py.Group) -> None:
    """Record the format version in the file that holds `state`."""
    state.file.attrs[VERSION_ATTRIBUTE] = FORMAT_VERSION


def file_name(state: Any) -> str:
    """How a message refers to an open HDF5 group, or to a mapping that stands in for one."""
    return state.file.filename if isinstance(state, h5py.HLObject) else "the state"


def write_array(state: h5py.Group, path: str, value: Any) -> None:
    """Store an array, replacing whatever is at `path`."""
    value = np.asarray(value)
    old = state.get(path)
    if isinstance(old, h5py.Dataset) and (old.shape, old.dtype) == (value.shape, value.dtype):
        old[...] = value  # HDF5 does not reclaim the space of a deleted dataset
        return
    if old is not None:
        del state[path]
    state.create_dataset(path, data=value)


def read_array(state: Any, path: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Read an array of a known shape into new memory. A float of another width is cast."""
    where, dtype = f"{file_name(state)}: {path}", np.dtype(dtype)
    if path not in state:
        raise IncompatibleStateError(f"{where} is missing")
    stored = state[path]
    if isinstance(stored, Mapping):
        raise IncompatibleStateError(f"{where}: expected an array, found a group")
    stored = stored if hasattr(stored, "dtype") else np.asarray(stored)
    if stored.shape != shape:
        raise IncompatibleStateError(f"{where}: expected shape {shape}, found {stored.shape}")
    if stored.dtype.kind != dtype.kind or not (
        dtype.kind == "f" or np.can_cast(stored.dtype, dtype)
    ):
        raise IncompatibleStateError(f"{where}: expected dtype {dtype}, found {stored.dtype}")
    try:
        with np.errstate(over="raise"):
            copy = not isinstance(stored, h5py.Dataset)
            return (np.array if copy else np.asarray)(stored[()], dtype, order="C")
    except FloatingPointError:
        raise IncompatibleStateError(f"{where} has values too large for {dtype}") from None
    except OSError as error:
        raise InputError(f"{where} is damaged: {error}") from None
