"""One reader a format, chosen by the file's first bytes."""

import io
import lzma
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from seqlm.core.atomic import StrPath
from seqlm.core.errors import IncompatibleStateError, InputError
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.limits import Allowance
from seqlm.migrate.readers.archives import read_tar, read_zip
from seqlm.migrate.readers.hdf5 import read_hdf5
from seqlm.migrate.readers.joblib import COMPRESSED, read_compressed_joblib, read_pickle
from seqlm.migrate.readers.keras_architecture import find_architecture, take_architecture
from seqlm.migrate.readers.matlab import read_matlab
from seqlm.migrate.readers.mxnet import read_mxnet
from seqlm.migrate.readers.npy import read_npy
from seqlm.migrate.readers.rnnlm import read_rnnlm
from seqlm.migrate.readers.safetensors import read_safetensors
from seqlm.migrate.readers.tensorflow import index_of, read_tensorflow
from seqlm.migrate.readers.torch import STREAM, read_torch_stream
from seqlm.migrate.readers.torch7 import TORCH7, read_torch7
from seqlm.text.sources import ByteSource

Reader = Callable[[BinaryIO, Checkpoint, Allowance], None]

# Protocols 0 and 1 have no signature, only usual beginnings.
_PICKLE_STARTS = [
    rb"\x80[\x02-\x05]",
    rb"\(*([]}]q|\([ldi]p?\d)",  # a list or a dict
    rb"\(*[ci][\w.]+\r?\n\w+\r?\n[p(q]",  # an instance
    rb"\(*([IF][-+.e\d]+\r?\n[.(a-zA-Z]|[SV][^\n]*\np\d)",  # a number or a string
    rb"\(*[ -'*-~].*cnumpy[\w.]*\r?\n",
]
_FORMATS: list[tuple[bytes, str, Reader]] = [
    (rb"(.{512}|.{1024}|.{2048})?\x89HDF", "HDF5 file", read_hdf5),
    (rb"PK(\x03\x04|\x05\x06)", "zip archive", read_zip),
    (rb"\x93NUMPY", "NumPy array", read_npy),
    (rb"\x12\x01\0{6}\0", "MXNet parameter file", read_mxnet),
    (rb".{4}\0{4}\{", "safetensors file", read_safetensors),
    (rb".{257}ustar", "tar archive", read_tar),
    (rb"MATLAB.{118}(\0\x01IM|\x01\0MI)", "MATLAB file", read_matlab),
    (rb"\0\0[\x80-\xff]{0,4}[\x01-\x7f][\x08\n]", "TensorFlow checkpoint", read_tensorflow),
    (TORCH7, "Torch7 file", read_torch7),
    (rb"(\xef\xbb\xbf)?version: \d+\s+file format: \d", "rnnlm model", read_rnnlm),
    (STREAM, "PyTorch file", read_torch_stream),
    (COMPRESSED, "compressed joblib file", read_compressed_joblib),
    (b"|".join(_PICKLE_STARTS), "pickle", read_pickle),
]
_REFUSED = {
    rb"\Z": "the file is empty",
    rb"(\xef\xbb\xbf)?version https://git-lfs": (
        "this is a Git LFS pointer; fetch the real file with `git lfs pull`"
    ),
    rb"(?i)\s*<(!doctype html|html)": "this is a web page, not a checkpoint; download the raw file",
}
# How the libraries beneath the readers, and NumPy, react to bytes that make no sense.
_SIGNS_OF_DAMAGE = (
    *(ArithmeticError, AttributeError, EOFError, LookupError, OSError, RuntimeError, SyntaxError),
    *(TypeError, ValueError, lzma.LZMAError, struct.error, tarfile.TarError, zipfile.BadZipFile),
    zlib.error,
)


class UnknownFormatError(InputError):
    """No reader knows the file's first bytes."""


def read_arrays(path: StrPath) -> dict[str, np.ndarray]:
    """The arrays of a checkpoint by path, bit for bit. Nothing in the file is run.

    The format is told from the content, also inside gzip, bzip2 or xz, and the library that wrote
    it is not needed. Text comes as arrays of `str` objects. A file that is damaged, unknown or
    over a limit raises `InputError`.

    >>> np.savez("old.npz", W=np.ones((2, 3)))
    >>> read_arrays("old.npz")["W"].shape
    (2, 3)
    """
    return read_checkpoint(path).arrays


def read_checkpoint(path: StrPath, architecture: StrPath | None = None) -> Checkpoint:
    """`architecture` is the JSON that goes with a file of Keras's weights."""
    with (found := index_of(Path(path))).open("rb") as file:
        try:
            checkpoint = read_stream(file if file.seekable() else io.BytesIO(file.read()))
            if architecture is None:
                find_architecture(found, checkpoint)
            else:
                take_architecture(Path(architecture), checkpoint)
            return checkpoint
        except (InputError, IncompatibleStateError) as error:
            raise type(error)(f"{path}: {error}") from error.__cause__


def read_stream(file: BinaryIO) -> Checkpoint:
    allowance = Allowance(file.seek(0, io.SEEK_END))
    # Plain files come first, so that reading them needs no library for compression.
    if not (found := _recognise(file)):
        file = _decompressed(file, allowance)
    if not (found := found or _recognise(file)):
        raise UnknownFormatError(
            f"unknown format: the file starts with {file.read(16)!r}, and is no HDF5, pickle, "
            "NumPy, zip, tar, PyTorch, Torch7, TensorFlow, MATLAB, MXNet, rnnlm or safetensors file"
        )
    checkpoint = Checkpoint()
    checkpoint.format, reader = found
    try:
        reader(file, checkpoint, allowance)
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        detail = " ".join(str(error).split())[:200]
        raise InputError(f"the {checkpoint.format} is cut off or damaged: {detail}") from error
    return checkpoint


def _decompressed(file: BinaryIO, allowance: Allowance) -> BinaryIO:
    source = ByteSource(file, "decompressing")
    return allowance.unpack(source.read) if source.compressed else file


def _recognise(file: BinaryIO) -> tuple[str, Reader] | None:
    file.seek(0)
    start = file.read(2**16)
    file.seek(0)
    for signature, reason in _REFUSED.items():
        if re.match(signature, start):
            raise InputError(reason)
    for signature, name, reader in _FORMATS:
        if re.match(signature, start, re.DOTALL):
            return name, reader
    return None
