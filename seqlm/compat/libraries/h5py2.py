"""h5py 2. Nothing here imports h5py: an object of its classes shows that it has loaded."""

import os
import sys
from collections.abc import Iterator, MutableMapping
from typing import Any

import numpy as np

from seqlm.compat.libraries.text import as_bytes, as_bytes_array, as_str, as_str_array, as_text


def changes(h5py: Any) -> dict[str, object]:
    class File(h5py.File):
        """Without a mode, a file is opened for writing where that is allowed, or created."""

        fid = h5py.File.id

        def __init__(self, name: Any, mode: str | None = None, *args: Any, **kwargs: Any) -> None:
            if mode is None and not isinstance(name, h5py.h5f.FileID):
                on_disk = isinstance(name, str | bytes | os.PathLike)
                protected = on_disk and os.access(name, os.F_OK) and not os.access(name, os.W_OK)
                try:
                    super().__init__(name, "r" if protected else "a", *args, **kwargs)
                    return
                except OSError:  # another reader may have it open
                    pass
            super().__init__(name, mode or "r", *args, **kwargs)

        @classmethod
        def __subclasshook__(cls, other: type) -> Any:
            return (cls is File and h5py.File in other.__mro__) or NotImplemented

    return {"File": File}


def is_a(value: object, kind: str) -> bool:
    return "h5py" in sys.modules and isinstance(value, getattr(sys.modules["h5py"], kind, ()))


def _as_stored(value: Any, dtype: np.dtype, bytes_are_text: bool) -> Any:
    """Strings are `str` if they were written as such, and otherwise bytes."""
    kind = sys.modules["h5py"].check_string_dtype(dtype)
    if kind is None or (kind.length is not None and not bytes_are_text):
        return value
    convert = as_text if kind.encoding == "utf-8" else as_str if bytes_are_text else as_bytes
    if not isinstance(value, np.ndarray):
        return convert(value)
    if kind.length is not None:
        return as_str_array(value)
    return np.vectorize(convert, [object])(value).astype(dtype)


def to_store(value: Any) -> Any:
    """Python 2's `str` as bytes, and a list of them as an array of a fixed width."""
    if isinstance(value, list | tuple) and value and isinstance(value[0], str):
        value = np.asarray(value)
    if isinstance(value, str) and not isinstance(value, np.str_):
        return as_bytes(value) if type(value) is str and as_str(value) == value else str(value)
    return as_bytes_array(value)


class Strings:
    """A dataset that is being indexed. `bytes_are_text` is for Python 2, whose bytes were `str`."""

    def __init__(self, dataset: Any, bytes_are_text: bool) -> None:
        self._dataset, self._bytes_are_text = dataset, bytes_are_text

    def __getitem__(self, index: Any) -> Any:
        return _as_stored(self._dataset[index], self._dataset.dtype, self._bytes_are_text)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._dataset[index] = to_store(value) if self._bytes_are_text else value


class Attributes(MutableMapping[str, Any]):
    """The `attrs` of a group or a dataset."""

    def __init__(self, attributes: Any, bytes_are_text: bool) -> None:
        self._attributes, self._bytes_are_text = attributes, bytes_are_text

    def __getitem__(self, name: str) -> Any:
        value = self._attributes[name]
        return _as_stored(value, self._attributes.get_id(name).dtype, self._bytes_are_text)

    def __setitem__(self, name: str, value: Any) -> None:
        value = to_store(value) if self._bytes_are_text else value
        # A list of bytes became an array of a fixed width.
        array: Any = np.asarray(value) if isinstance(value, list | tuple) else value
        is_bytes = isinstance(array, np.ndarray) and array.dtype.kind == "S"
        self._attributes[name] = array if is_bytes else value

    def __delitem__(self, name: str) -> None:
        del self._attributes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._attributes)

    def __len__(self) -> int:
        return len(self._attributes)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._attributes, name)
