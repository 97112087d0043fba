"""The numerical routines: compiled C++ where possible, and otherwise a fallback in NumPy.

Both sets have the same functions. They write into arrays that the caller provides, and trust the
caller to have checked shapes and indices. The compiled ones release the GIL, and each calling
thread has its own scratch memory.
"""

import os
import warnings
from contextlib import suppress
from ctypes import CDLL
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from seqlm.core.errors import SeqlmWarning
from seqlm.kernels import bfloat16, portable
from seqlm.kernels.build import BuildError, load_compiled, load_ready
from seqlm.kernels.native import NativeKernels
from seqlm.kernels.targets import DTYPES, Library

_said: set[str] = set()


def kernels_for(dtype: np.dtype, source: str = "library", fallback: ModuleType = portable) -> Any:
    """The routines of `source`.cpp for arrays of `dtype`, or else those of the NumPy `fallback`.

    `SEQLM_KERNELS=numpy` forgoes the compiled ones.
    """
    rounds = bfloat16.is_on.get() and source == "library" and dtype == np.float32
    return _kernels(dtype, "library_bfloat16" if rounds else source, fallback)


@cache
def _kernels(dtype: np.dtype, source: str, fallback: ModuleType) -> Any:
    library = compiled_library(source, dtype.name) if dtype.name in DTYPES else None
    return fallback if library is None else NativeKernels(library)


def compiled_library(source: str, dtype: str) -> CDLL | None:
    """The library of `source`.cpp, unless NumPy must do its work."""
    if os.environ.get("SEQLM_KERNELS") == "numpy":
        return None
    wanted = Library(source, dtype)
    with suppress(BuildError):
        return load_ready(wanted)
    with suppress(BuildError):
        return load_compiled(wanted, openmp=True)
    try:
        library = load_compiled(wanted, openmp=False)
    except BuildError as error:
        _say_once(f"{error}; seqlm uses NumPy instead, which is slower")
        return None
    _say_once("the C++ compiler has no OpenMP; seqlm uses one thread, which is slower")
    return library


def _say_once(message: str) -> None:
    if not _said:
        _said.add(message)
        warnings.warn(message, SeqlmWarning, stacklevel=2)
