"""NumPy's own format, whose arrays of objects are pickles."""

import tokenize
import warnings
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from seqlm.migrate.checkpoint import Checkpoint, array_from_bytes, is_plain
from seqlm.migrate.limits import Allowance
from seqlm.migrate.readers.pickles import add_pickled
from seqlm.migrate.readers.unpickling import load_pickles


def read_npy(file: Any, checkpoint: Checkpoint, allowance: Allowance) -> None:
    """`numpy.save` may have been called on the file several times."""
    size = file.seek(0, 2)
    file.seek(0)
    while file.tell() < size:
        add_npy(file, f"arr_{len(checkpoint.arrays)}", checkpoint, allowance)


def add_npy(file: Any, name: str, checkpoint: Checkpoint, allowance: Allowance) -> None:
    shape, fortran, dtype = read_header(file)
    if dtype.hasobject:
        add_pickled(load_pickles(file.read()), checkpoint, allowance, name=name)
        return
    array = _data(file, name, shape, fortran, dtype, allowance)
    if is_plain(dtype):
        checkpoint.add(name, array)
    else:
        checkpoint.leave_out("neither numbers nor text", name)


def plain_npy(file: IO[bytes], name: str, allowance: Allowance) -> np.ndarray:
    shape, fortran, dtype = read_header(file)
    if not is_plain(dtype):
        raise ValueError(f"{name} holds {dtype}, not numbers")
    return _data(file, name, shape, fortran, dtype, allowance)


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    major, _ = npy_format.read_magic(file)
    read = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # NumPy remarks on headers that Python 2 wrote
            return read(file)
    except tokenize.TokenError:
        raise ValueError("an array's header is malformed") from None


def _data(
    file: IO[bytes],
    name: str,
    shape: tuple[int, ...],
    fortran: bool,
    dtype: np.dtype,
    allowance: Allowance,
) -> np.ndarray:
    size = allowance.spend_array(shape, dtype, name)
    return array_from_bytes(file.read(size), shape, dtype, fortran)
