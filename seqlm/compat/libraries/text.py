"""Text as old code knew it.

Python 2's `str` is a string with one character for each byte: ASCII as it is, and any other byte as
the lone surrogate that Python 3 gives it in a file's name. Such a character is no letter and no
space, equals no character of a `unicode`, and is written as the byte that it stands for.
"""

from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_BYTES = 0xDC00

DEFAULT = SimpleNamespace(encoding="ascii")
"""How Python 2 converts between `str` and `unicode` unasked. `sys.setdefaultencoding` sets it."""


def as_bytes(data: Any) -> Any:
    return str.encode(data, "utf-8", "surrogateescape") if isinstance(data, str) else data


def as_str(data: Any) -> Any:
    """Python 2's `str` of some bytes, or of a text's UTF-8."""
    data = as_bytes(data)
    return str(data, "ascii", "surrogateescape") if isinstance(data, bytes) else data


def as_text(data: Any) -> Any:
    """Python 3's text. Bytes that are not UTF-8 are kept, and come back from `as_bytes`."""
    data = as_bytes(data)
    return str(data, "utf-8", "surrogateescape") if isinstance(data, bytes) else data


def as_str_array(array: Any) -> Any:
    """An array of bytes as one of `str`, whose items equal a script's words."""
    if not isinstance(array, np.ndarray) or as_str_dtype(array.dtype) == array.dtype:
        return array
    converted = np.empty(array.shape, as_str_dtype(array.dtype)).view(type(array))
    if array.dtype.names:
        for name in array.dtype.names:
            converted[name] = as_str_array(array[name])
    else:
        codes = np.frombuffer(array.tobytes(), np.uint8).astype(np.uint32)
        codes[codes > 0x7F] += _BYTES
        converted[...] = codes.view(converted.dtype).reshape(array.shape)
    return converted


def as_str_dtype(dtype: np.dtype) -> np.dtype:
    if dtype.names and any(as_str_dtype(dtype[name]) != dtype[name] for name in dtype.names):
        return np.dtype([(name, as_str_dtype(dtype[name])) for name in dtype.names])
    return np.dtype(f"U{dtype.itemsize}") if dtype.kind == "S" else dtype


def as_bytes_array(array: Any) -> Any:
    """The reverse of `as_str_array`. An array with a character beyond ASCII is of `unicode`."""
    if not isinstance(array, np.ndarray | np.str_) or array.dtype.kind != "U":
        return array
    codes = np.frombuffer(np.asarray(array, array.dtype.newbyteorder("=")).tobytes(), np.uint32)
    if ((codes > 0x7F) & (codes >> 7 != (_BYTES + 0x80) >> 7)).any():
        return array
    return codes.astype(np.uint8).view(f"S{array.itemsize // 4 or 1}").reshape(array.shape)


def ignoring_u(open: Callable[..., Any]) -> Callable[..., Any]:
    """An `open` that takes the mode "U", which asked for what text files now always do."""

    def opening(*arguments: Any, **options: Any) -> Any:
        file, mode, rest = arguments[:1], arguments[1:2], arguments[2:]
        return open(*file, *(m.replace("U", "") or "r" for m in mode), *rest, **options)

    return opening


def changes(module: ModuleType) -> dict[str, object]:
    return {"open": ignoring_u(module.open)}
