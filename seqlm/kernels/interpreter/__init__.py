"""The C++ interpreter, which runs a whole compiled function in one call."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from seqlm.kernels import compiled_library
from seqlm.kernels.threads import allowed_threads

DTYPES = """
    bool int8 int16 int32 int64 uint8 uint16 uint32 float32 float64 uint64 float16 complex64
    complex128 object
""".split()
"""It has arithmetic for the first ten, and only moves the others about."""

MOST_AXES = 8


@cache
def _library() -> Any:
    if (library := compiled_library("interpreter/main", "float32")) is None:
        return None
    library = ctypes.PyDLL(library._name, handle=library._handle)  # which keeps the GIL
    library.find_routine.restype = ctypes.c_void_p
    for function in (library.prepare, library.read_program, library.as_function):
        function.restype = ctypes.py_object
    arrays = map(ctypes.py_object, (np.ndarray, np.asarray))
    library.prepare(*arrays, ctypes.c_int64(object.__basicsize__))
    return library


def is_available() -> bool:
    return _library() is not None


@cache
def routine(name: str) -> int:
    """The address of an instruction or of a function, or 0 if there is none of this name."""
    return _library().find_routine(name.encode()) or 0


def load(
    words: Sequence[int],
    objects: Sequence[object],
    cells: Sequence[list[Any]],
    convert: Callable[[int, Any], Any],
    annotate: Callable[[BaseException, int, list[tuple[int, ...]]], None],
    clock: np.ndarray | None,
) -> Callable[..., list[Any]]:
    """The function that runs an encoded program."""
    code, kept = np.array(words, "int64"), tuple(objects)
    program = _library().read_program(code.ctypes.data_as(ctypes.c_void_p), ctypes.py_object(kept))
    parts = program, kept, tuple(cells), convert, annotate, allowed_threads, clock
    return _library().as_function(ctypes.py_object(parts))
