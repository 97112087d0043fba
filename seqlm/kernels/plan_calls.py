"""Call plans.cpp, whose entry points read arrays as `arguments.h` does."""

import ctypes
from collections.abc import Callable

import numpy as np

from seqlm.kernels.native import NativeKernels
from seqlm.kernels.threads import allowed_threads


class PlanKernels(NativeKernels):
    def __getattr__(self, name: str) -> Callable[..., None]:
        function = getattr(self._library, f"seqlm_{name}")

        def call(*arguments: object) -> None:
            words = [
                id(x) + object.__basicsize__ if isinstance(x, np.ndarray) else x for x in arguments
            ]
            if function.argtypes is None:
                function.argtypes = [ctypes.c_int] + [ctypes.c_void_p] * len(words)
            if function(allowed_threads(), *words):
                raise MemoryError(f"no memory for the scratch space of {name}")

        setattr(self, name, call)
        return call
