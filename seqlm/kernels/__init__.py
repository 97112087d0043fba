"""The numerical routines: compiled C++ where possible, and otherwise a fallback in NumPy.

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
from seqlm.kernels.plan_calls import PlanKernels

_said: set[str] = set()


def kernels_for(dtype: np.dtype, source: str = "library", fallback: ModuleType = portable) -> Any:
    """The routines of `source`.cpp for arrays of `dtype`, or else those of the NumPy `fallback`.

    `SEQLM_KERNELS=numpy` forgoes the compiled ones.
    """
    rounds = bfloat16.is_on.get() and source == "library" and dtype == np.float32
    return _kernels(dtype, "library_bfloat16" if rounds else source, fallback)


@cache
def _kernels(dtype: np.dtype, source: str, fallback: ModuleType) -> Any:
    if os.environ.get("SEQLM_KERNELS") == "numpy" or dtype.name not in REALS:
        return fallback
    bind = PlanKernels if source == "plans" else NativeKernels
    try:
        return bind(load_library(source, dtype.name, openmp=True))
    except BuildError:
        pass
    try:
        kernels = bind(load_library(source, dtype.name, openmp=False))
    except BuildError as error:
        _say_once(f"{error}; seqlm uses NumPy instead, which is slower")
        return fallback
    _say_once("the C++ compiler has no OpenMP; seqlm uses one thread, which is slower")
    return kernels


def _say_once(message: str) -> None:
    if not _said:
        _said.add(message)
        warnings.warn(message, SeqlmWarning, stacklevel=2)
