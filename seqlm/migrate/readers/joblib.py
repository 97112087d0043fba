"""Pickles, and joblib's, whose arrays follow their wrappers or lie in files of their own."""

import io
import lzma
from functools import partial
from typing import BinaryIO

from seqlm.core.checks import import_extra
from seqlm.core.state import as_text
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.limits import Allowance
from seqlm.migrate.readers.binary import Cursor, inflated, read_beside
from seqlm.migrate.readers.npy import read_header
from seqlm.migrate.readers.pickled_arrays import RECONSTRUCT, dtype_of
from seqlm.migrate.readers.pickles import add_pickled
from seqlm.migrate.readers.unpickling import Placeholder, Steps, Unpickler, attribute, load_pickles

_OLD, _ZLIB, _LZMA, _LZ4 = b"ZF0x", b"x", b"]\0\0", b'\x04"M\x18'
COMPRESSED = b"|".join([_OLD, _ZLIB + rb"[\x01\x9c\xda^]", _LZMA, _LZ4])
"""How those of joblib's compressions start that are no usual way to compress a file."""


def read_compressed_joblib(file: BinaryIO, checkpoint: Checkpoint, allowance: Allowance) -> None:
    data = file.read()
    if data.startswith((_OLD, _ZLIB)):
        data = inflated(_without_old_header(data), allowance)
    else:
        library = lzma if data.startswith(_LZMA) else import_extra("lz4.frame")
        data = allowance.unpack(library.open(io.BytesIO(data)).read).getvalue()
    _add(data, file, checkpoint, allowance)


def read_pickle(file: BinaryIO, checkpoint: Checkpoint, allowance: Allowance) -> None:
    _add(file.read(), file, checkpoint, allowance)


def _add(data: bytes, file: BinaryIO, checkpoint: Checkpoint, allowance: Allowance) -> None:
    on_build = partial(_fill_wrapper, file, checkpoint, allowance, Steps())
    add_pickled(load_pickles(data, on_build), checkpoint, allowance)


def _fill_wrapper(
    file: BinaryIO,
    checkpoint: Checkpoint,
    allowance: Allowance,
    steps: Steps,
    node: Placeholder,
    stream: Cursor,
) -> None:
    """Make one of joblib's wrappers look as the array would in a plain pickle."""
    if "joblib.numpy_pickle" not in node.name or not node.name.endswith("ArrayWrapper"):
        return
    if node.name.endswith(".NumpyArrayWrapper"):
        shape, dtype = attribute(node, "shape"), dtype_of(attribute(node, "dtype"))
        fortran = as_text(attribute(node, "order")) == "F"
        if attribute(node, "numpy_array_alignment_bytes") and not dtype.hasobject:
            stream.take(stream.number("B"))
    else:
        contents = read_beside(file, as_text(attribute(node, "filename")), allowance)
        if state := attribute(node, "state"):
            shape, dtype, fortran = state[1], dtype_of(state[2]), state[3]
            stream = Cursor(inflated(_without_old_header(contents), allowance))
        else:
            stream = Cursor(contents)
            shape, fortran, dtype = read_header(stream)
    if dtype.hasobject:
        node.name, node.state = RECONSTRUCT, Unpickler(stream, steps).load().state
    else:
        data = stream.take(allowance.measure(shape, dtype, "an array"))
        node.name, node.state = RECONSTRUCT, (shape, dtype, fortran, data)
    checkpoint.format = "joblib file"


def _without_old_header(data: bytes) -> bytes:
    """Before 0.10 the size came first, padded to 19 characters, or to 20 by Python 2."""
    return data[21:].removeprefix(b" ") if data.startswith(_OLD) else data
