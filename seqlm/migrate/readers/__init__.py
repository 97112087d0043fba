"""One reader a format, chosen by the file's first bytes."""

import bz2
import gzip
import io
import lzma
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from seqlm.core.atomic import StrPath
from seqlm.core.errors import IncompatibleStateError, InputError
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.limits import Allowance
from seqlm.migrate.readers.archives import read_tar, read_zip
from seqlm.migrate.readers.hdf5 import read_hdf5
from seqlm.migrate.readers.mxnet import read_mxnet
from seqlm.migrate.readers.npy import read_npy
from seqlm.migrate.readers.pickles import read_pickles
from seqlm.migrate.readers.safetensors import read_safetensors

Reader = Callable[[BinaryIO, Checkpoint, Allowance], None]

# Protocols 0 and 1 have no signature, only usual beginnings.
_PICKLE_STARTS = [
    rb"\x80[\x02-\x05]",
    rb"\(*([]}]q|\([ldi]p?\d)",  # a list or a dict
    rb"\(*[ci][\w.]+\r?\n\w+\r?\n[p(q]",  # an instance
    rb"\(*([IF][-+.e\d]+\r?\n[.(a-zA-Z]|[SV][^\n]*\np\d)",  # a number or a string
    rb".*cnumpy[\w.]*\r?\n",
]
_FORMATS: list[tuple[bytes, str, Reader]] = [
    (rb"(.{512}|.{1024}|.{2048})?\x89HDF", "HDF5 file", read_hdf5),
    (rb"PK(\x03\x04|\x05\x06)", "zip archive", read_zip),
    (rb"\x93NUMPY", "NumPy array", read_npy),
    (rb"\x12\x01\0{6}\0", "MXNet parameter file", read_mxnet),
    (rb".{4}\0{4}\{", "safetensors file", read_safetensors),
    (rb".{257}ustar", "tar archive", read_tar),
    (b"|".join(_PICKLE_STARTS), "pickle", read_pickles),
]
_COMPRESSIONS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# How the libraries beneath the readers, and NumPy, react to bytes that make no sense.
_SIGNS_OF_DAMAGE = (
    *(ArithmeticError, AttributeError, EOFError, LookupError, OSError, RuntimeError, SyntaxError),
    *(TypeError, ValueError, lzma.LZMAError, struct.error, tarfile.TarError, zipfile.BadZipFile),
    zlib.error,
)


def read_arrays(path: StrPath) -> dict[str, np.ndarray]:
    """The arrays of a checkpoint by path, bit for bit. Nothing in the file is run."""
    return read_checkpoint(path).arrays


def read_checkpoint(path: StrPath) -> Checkpoint:
    with Path(path).open("rb") as file:
        try:
            return read_stream(file if file.seekable() else io.BytesIO(file.read()))
        except (InputError, IncompatibleStateError) as error:
            raise type(error)(f"{path}: {error}") from error.__cause__


def read_stream(file: BinaryIO) -> Checkpoint:
    allowance = Allowance(file.seek(0, io.SEEK_END))
    checkpoint = Checkpoint(format="compressed file")
    try:
        file = _decompressed(file)
        checkpoint.format, reader = _recognise(_start(file))
        reader(file, checkpoint, allowance)
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        detail = " ".join(str(error).split())[:200]
        raise InputError(f"the {checkpoint.format} is cut off or damaged: {detail}") from error
    return checkpoint


def _start(file: BinaryIO) -> bytes:
    file.seek(0)
    start = file.read(2**16)
    file.seek(0)
    return start


def _decompressed(file: BinaryIO) -> BinaryIO:
    start = _start(file)
    for signature, open_compressed in _COMPRESSIONS.items():
        if start.startswith(signature):
            plain, allowance = io.BytesIO(), Allowance(file.seek(0, io.SEEK_END))
            file.seek(0)
            with open_compressed(file) as compressed:
                while chunk := compressed.read(2**22):
                    allowance.spend(plain.write(chunk), "decompressing")
            return plain
    return file


def _recognise(start: bytes) -> tuple[str, Reader]:
    if not start:
        raise InputError("the file is empty")
    if start.removeprefix(b"\xef\xbb\xbf").startswith(b"version https://git-lfs"):
        raise InputError("this is a Git LFS pointer; fetch the real file with `git lfs pull`")
    if re.match(rb"\s*<(!doctype html|html)", start, re.IGNORECASE):
        raise InputError("this is a web page, not a checkpoint; download the raw file")
    for signature, name, reader in _FORMATS:
        if re.match(signature, start, re.DOTALL):
            return name, reader
    raise InputError(
        f"unknown format: the file starts with {start[:16]!r}, and is no HDF5, pickle, NumPy, "
        "zip, tar, MXNet or safetensors file"
    )
