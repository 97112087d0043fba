"""MXNet's .params files: a list of arrays, then a list of their names."""

from typing import BinaryIO

import numpy as np

from seqlm.core.errors import InputError
from seqlm.core.state import as_text
from seqlm.migrate.checkpoint import Checkpoint, array_from_bytes
from seqlm.migrate.limits import MAX_ARRAYS, MAX_AXES, Allowance
from seqlm.migrate.readers.binary import Cursor

_VERSIONS = {0xF993FAC8: 1, 0xF993FAC9: 2, 0xF993FACA: 3}
_DTYPES = dict(enumerate(["f4", "f8", "f2", "u1", "i4", "i1", "i8", "b1", "i2", "u2", "u4", "u8"]))
_DENSE, _ROW_SPARSE, _COMPRESSED_ROWS = range(3)


def read_mxnet(file: BinaryIO, checkpoint: Checkpoint, allowance: Allowance) -> None:
    parser = _Parser(file.read(), allowance)
    parser.numbers("Q", 2)  # the signature, and a reserved field
    arrays = [parser.array() for _ in range(parser.count())]
    names = [as_text(parser.take(parser.number("Q"))) for _ in range(parser.count())]
    if names and len(names) != len(arrays):
        raise ValueError(f"it has {len(arrays)} arrays and {len(names)} names")
    for index, array in enumerate(arrays):
        name = names[index] if names else f"arr_{index}"
        if name.startswith(("arg:", "aux:")):  # the Module API's two kinds of array
            name = name.replace(":", "/", 1)
        if array is None:
            checkpoint.leave_out("never initialized", name)
        else:
            checkpoint.add(name, array)


class _Parser(Cursor):
    def __init__(self, data: bytes, allowance: Allowance) -> None:
        super().__init__(data)
        self.allowance = allowance

    def count(self) -> int:
        if (count := self.number("Q")) > MAX_ARRAYS:
            raise InputError(f"the file claims {count:,} arrays; the limit is {MAX_ARRAYS:,}")
        return count

    def shape(self, axes: int, code: str = "q") -> tuple[int, ...]:
        if not 0 <= axes <= MAX_AXES:
            raise InputError(f"an array claims {axes:,} axes; the limit is {MAX_AXES}")
        return self.numbers(code, axes)

    def dtype(self) -> np.dtype:
        if (flag := self.number("i")) not in _DTYPES:
            raise InputError(f"an array has MXNet's type number {flag}, which NumPy lacks")
        return np.dtype("<" + _DTYPES[flag])

    def data(self, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        size = self.allowance.spend_array(shape, dtype, "an array")
        return array_from_bytes(self.take(size), shape, dtype)

    def array(self) -> np.ndarray | None:
        """The first format had no magic number: it starts with the number of axes."""
        magic = self.number("I")
        version = _VERSIONS.get(magic, 0)
        storage = self.number("i") if version >= 2 else _DENSE
        if storage not in (_DENSE, _ROW_SPARSE, _COMPRESSED_ROWS):
            raise ValueError(f"an array has the unknown storage type {storage}")
        stored_shape = self.shape(self.number("i")) if storage != _DENSE else None
        axes = self.number("i") if version else magic
        if axes == (-1 if version == 3 else 0):
            return None
        shape = self.shape(axes, "q" if version else "I")
        self.numbers("i", 2)  # the device
        dtype = self.dtype()
        if stored_shape is None:
            return self.data(dtype, shape)
        # The storage type is also the number of index arrays.
        index_layouts = [(self.dtype(), self.shape(self.number("i"))) for _ in range(storage)]
        # MXNet may write the stored shape before it is known, and itself trusts only the indices.
        values = self.data(dtype, index_layouts[-1][1][:1] + stored_shape[1:])
        return self._dense(shape, values, *(self.data(*layout) for layout in index_layouts))

    def _dense(self, shape: tuple[int, ...], values: np.ndarray, *index: np.ndarray) -> np.ndarray:
        self.allowance.spend_array(shape, values.dtype, "a sparse array")
        dense = np.zeros(shape, values.dtype)
        if values.size:
            if len(index) == 2:
                row_starts, columns = index
                rows = np.searchsorted(row_starts, np.arange(len(values)), side="right") - 1
                index = rows, columns
            if any(positions.shape != (len(values),) for positions in index):
                raise ValueError("a sparse array's indices do not match its values")
            dense[index] = values
        return dense
