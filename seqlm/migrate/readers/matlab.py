"""MATLAB's level 5 files, as `scipy.io.savemat` and MATLAB up to -v7 write them.

SciPy's reader is not used, since one wrong byte in a file can crash the process.
"""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from seqlm.core.state import as_text
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.limits import Allowance
from seqlm.migrate.readers.binary import Cursor, inflated

_MATRIX, _COMPRESSED = 14, 15
_CELL, _STRUCTURE = 1, 2
_LOGICAL, _COMPLEX = 0x200, 0x800
_INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4"]
_CLASSES = dict(enumerate(["f8", "f4", *_INTEGERS, "i8", "u8"], 6))
_STORED = dict(enumerate([*_INTEGERS, "f4"], 1)) | {9: "f8", 12: "i8", 13: "u8"}


def read_matlab(file: BinaryIO, checkpoint: Checkpoint, allowance: Allowance) -> None:
    reader = _Reader("<" if file.read(128).endswith(b"IM") else ">", checkpoint, allowance)
    for kind, data in reader.elements(file.read()):
        if kind == _COMPRESSED:
            kind, data = next(reader.elements(inflated(data, allowance)), (0, b""))
        if kind != _MATRIX:
            raise ValueError(f"a variable has the type {kind}")
        reader.add(data)


class _Reader:
    def __init__(self, order: str, checkpoint: Checkpoint, allowance: Allowance) -> None:
        self.order, self.checkpoint, self.allowance = order, checkpoint, allowance

    def elements(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """The type and the contents of each. One of up to four bytes lies within its tag."""
        stream = Cursor(data)
        while not stream.at_end():
            size, kind = divmod(stream.numbers("I", 1, self.order)[0], 1 << 16)
            if size:
                yield kind, stream.take(4)[:size]
            else:
                (size,) = stream.numbers("I", 1, self.order)
                yield kind, stream.take(size)
                stream.read(0 if kind == _COMPRESSED else -size % 8)

    def add(self, data: bytes, path: str = "") -> None:
        """Add a variable, or what a cell array or a structure holds."""
        if not data:
            return
        self.allowance.spend_unpacked(len(data) if path else 0, path)  # each level is a copy
        flags, axes, (_, name), *parts = self.elements(data)
        flag, path = int(self._numbers(*flags)[0]), path or as_text(name)
        kind = flag & 0xFF
        if kind in _CLASSES:
            shape = self._numbers(*axes).tolist()
            dtype = np.dtype(bool if flag & _LOGICAL else _CLASSES[kind])
            self.allowance.spend_array(shape, dtype, path)
            values = self._numbers(*parts[0]).astype(dtype)  # whole floats are stored as integers
            if flag & _COMPLEX:
                values = values.astype(np.result_type(dtype, np.complex64))
                values.imag = self._numbers(*parts[1])
            self.checkpoint.add(path, values.reshape(shape, order="F").copy())
        elif kind == _CELL:
            for position, (_, member) in enumerate(parts):
                self.add(member, f"{path}/{position}")
        elif kind == _STRUCTURE:
            self._add_fields(path, parts)
        else:
            self.checkpoint.leave_out("not dense numbers", path)

    def _add_fields(self, path: str, parts: list[tuple[int, bytes]]) -> None:
        width, (_, names), *members = parts
        fields = np.frombuffer(names, f"S{int(self._numbers(*width)[0])}")
        for position, (_, member) in enumerate(members):
            number, field = divmod(position, len(fields))
            owner = f"{path}/{number}" if len(members) > len(fields) else path
            self.add(member, f"{owner}/{as_text(fields[field].item())}")

    def _numbers(self, kind: int, data: bytes) -> np.ndarray:
        return np.frombuffer(data, self.order + _STORED[kind])
