"""Call the compiled kernels with NumPy arrays."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from seqlm.ops.kernels.threads import allowed_threads


class _Matrix(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in ("rows", "cols", "row_stride", "col_stride")),
    )


def _matrix(array: np.ndarray | None) -> _Matrix:
    if array is None:
        return _Matrix()
    if array.ndim == 1:
        return _Matrix(array.ctypes.data, 1, len(array), len(array), 1)
    rows, cols = array.shape
    row_stride, col_stride = (stride // array.itemsize for stride in array.strides)
    # NumPy gives any stride to an axis of length one.
    return _Matrix(array.ctypes.data, rows, cols, row_stride, col_stride if cols > 1 else 1)


def _argument(value: Any) -> Any:
    if isinstance(value, int):
        return ctypes.c_int64(value)
    if isinstance(value, tuple | list):
        return (_Matrix * len(value))(*map(_matrix, value))
    return _matrix(value)


class NativeKernels:
    """The functions of `portable`, as the library `library.cpp` provides them."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def __getattr__(self, name: str) -> Callable[..., None]:
        function = getattr(self._library, f"seqlm_{name}")

        def call(*arguments: Any) -> None:
            if function(*map(_argument, (allowed_threads(), *arguments))):
                raise MemoryError(f"no memory for the scratch space of {name}")

        setattr(self, name, call)
        return call
