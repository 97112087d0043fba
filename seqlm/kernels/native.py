"""Call the compiled kernels with NumPy arrays."""

import ctypes
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from seqlm.kernels.cells import Recurrence
from seqlm.kernels.threads import allowed_threads

_OBJECT_HEADER = object.__basicsize__
_GROUPS = tuple | list


def _word(value: Any) -> int | bytes:
    """An argument as `arguments.h` reads it. Describing an array here would take far longer."""
    if isinstance(value, np.ndarray) and 1 <= value.ndim <= 2:
        return id(value) + _OBJECT_HEADER
    if value is None:
        return 0
    if isinstance(value, _GROUPS):
        return struct.pack(f"{len(value)}P", *map(_word, value))
    if isinstance(value, Recurrence):
        return _word(value.code)
    raise TypeError(f"a kernel takes arrays of one or two axes, not {value!r}")


class NativeKernels:
    """The functions of a NumPy twin, as a compiled library provides them."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def __getattr__(self, name: str) -> Callable[..., None]:
        function = getattr(self._library, f"seqlm_{name}")

        def call(*arguments: Any) -> None:
            words = [value if isinstance(value, int) else _word(value) for value in arguments]
            if function.argtypes is None:
                function.argtypes = [ctypes.c_int] + [ctypes.c_void_p] * len(words)
            if function(allowed_threads(), *words):
                raise MemoryError(f"no memory for the scratch space of {name}")

        setattr(self, name, call)
        return call
