"""The numerical routines: compiled C++ where possible, and otherwise their twins in NumPy.

Both sets have the same functions. They write into arrays that the caller provides, and trust the
caller to have checked shapes and indices. The compiled ones release the GIL, and each calling
thread has its own scratch memory.
"""

import os
import warnings
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from seqlm.core.errors import SeqlmWarning
from seqlm.kernels import bfloat16, portable
from seqlm.kernels.build import REALS, BuildError, load_library
from seqlm.kernels.native import NativeKernels

_said: set[str] = set()


def kernels_for(dtype: np.dtype, source: str = "library", twin: ModuleType = portable) -> Any:
    """The routines of `source`.cpp for arrays of `dtype`, or else those of their NumPy `twin`.

    `SEQLM_KERNELS=numpy` forgoes the compiled ones.
    """
    rounds = bfloat16.is_on.get() and source == "library" and dtype == np.float32
    return _kernels(dtype, "library_bfloat16" if rounds else source, twin)


@cache
def _kernels(dtype: np.dtype, source: str, twin: ModuleType) -> Any:
    if os.environ.get("SEQLM_KERNELS") == "numpy" or dtype.name not in REALS:
        return twin
    try:
        return NativeKernels(load_library(source, dtype.name, openmp=True))
    except BuildError:
        pass
    try:
        kernels = NativeKernels(load_library(source, dtype.name, openmp=False))
    except BuildError as error:
        _say_once(f"{error}; seqlm uses NumPy instead, which is slower")
        return twin
    _say_once("the C++ compiler has no OpenMP; seqlm uses one thread, which is slower")
    return kernels


def _say_once(message: str) -> None:
    if not _said:
        _said.add(message)
        warnings.warn(message, SeqlmWarning, stacklevel=2)
