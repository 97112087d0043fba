"""Call the compiled kernels with NumPy arrays. `binding.h` reads the arguments."""

import ctypes
from collections.abc import Callable

from seqlm.kernels.threads import allowed_threads

_Maker = ctypes.PYFUNCTYPE(ctypes.py_object)


class NativeKernels:
    """A compiled library, which has the same functions as its fallback in NumPy."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def __getattr__(self, name: str) -> Callable[..., None]:
        kernel = _Maker((f"seqlm_{name}", self._library))()

        def call(*arguments: object) -> None:
            kernel(allowed_threads(), *arguments)

        setattr(self, name, call)
        return call
