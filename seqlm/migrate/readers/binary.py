"""What the readers of binary formats share."""

import io
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np

from seqlm.core.errors import InputError
from seqlm.migrate.limits import Allowance

BFLOAT16 = np.dtype([("bfloat16", "<u2")])
"""Stands for a type that NumPy lacks, until `widened`."""


class Cursor(io.BytesIO):
    """Bytes in memory. Reading past their end is an error."""

    def take(self, size: int) -> bytes:
        data = self.read(size)
        if len(data) != size:
            raise EOFError(f"{size} bytes are needed, and {len(data)} are left")
        return data

    def numbers(self, code: str, count: int, order: str = "<") -> tuple[int, ...]:
        layout = struct.Struct(f"{order}{count}{code}")
        return layout.unpack(self.take(layout.size))

    def number(self, code: str) -> int:
        return self.numbers(code, 1)[0]

    def at_end(self) -> bool:
        place = self.tell()
        return self.seek(0, io.SEEK_END) <= self.seek(place)


def widened(array: np.ndarray) -> np.ndarray:
    """A bfloat16 is the upper half of a float32, so nothing is lost."""
    if array.dtype != BFLOAT16:
        return array
    return np.asarray(array["bfloat16"].astype(np.uint32) << np.uint32(16)).view(np.float32)


def inflated(data: bytes, allowance: Allowance) -> bytes:
    """The contents of a zlib stream inside a file."""
    inflater = zlib.decompressobj()
    plain = inflater.decompress(data, allowance.left_to_unpack + 1)
    allowance.spend_unpacked(len(plain), "decompressing")
    if not inflater.eof:
        raise EOFError("a compressed part ends too soon")
    return plain


def read_beside(file: BinaryIO, name: str, allowance: Allowance) -> bytes:
    """Another file of the same checkpoint. It must lie in the folder of the first."""
    own_path = getattr(file, "name", None)
    path = Path(own_path).with_name(Path(name).name) if isinstance(own_path, str) else None
    if path is None or not path.is_file():
        raise InputError(f"its arrays are in {Path(name).name!r}, which is not beside it")
    allowance.add_file(path)
    return path.read_bytes()
