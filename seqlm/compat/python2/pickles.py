"""Pickles as Python 2 wrote and read them, with `str` apart from `unicode` and dicts in its order.

Python's quick pickler and unpickler have no hook for strings or dicts. So these classes extend
the ones in Python, and leave plain data to the quick ones.
"""

import codecs
import datetime
import io
import pickle
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from seqlm.compat.libraries.pickling import binary
from seqlm.compat.libraries.shortcuts import NUMBERS
from seqlm.compat.libraries.text import as_bytes, as_bytes_array, as_str, as_str_dtype
from seqlm.compat.python2 import dicts, sets
from seqlm.compat.python2.border import inward
from seqlm.compat.python2.classes import OLD, STANDARD
from seqlm.compat.python2.strings import Unicode, as_latin1, is_unicode
from seqlm.compat.theano.pickles import CompatUnpickler

_NEWEST = 2
_OF_BYTES = bytearray, datetime.date, datetime.datetime, datetime.time
_OF_ARRAYS = {"_reconstruct", "dtype", "ndarray", "scalar"}
_PythonPickler: Any = pickle._Pickler
_PythonUnpickler: Any = pickle._Unpickler


class Pickler(_PythonPickler):
    dispatch: ClassVar = dict(_PythonPickler.dispatch)

    def __init__(self, file: Any, protocol: int | None = None) -> None:
        super().__init__(binary(file), protocol if protocol in (0, 1) else _NEWEST)

    def dump(self, value: object) -> None:
        """A script raised the limit as far as its graph needed in C, which takes fewer frames."""
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(min(4 * limit, 2**31 - 1))
        try:
            super().dump(value)
        finally:
            sys.setrecursionlimit(limit)

    def _save_string(self, string: str) -> None:
        if is_unicode(string):
            self.save_str(string)
            return
        data = as_bytes(string)
        if not self.bin:
            self.write(pickle.STRING + repr(data)[1:].encode() + b"\n")
        elif len(data) < 256:
            self.write(pickle.SHORT_BINSTRING + bytes([len(data)]) + data)
        else:
            self.write(pickle.BINSTRING + struct.pack("<i", len(data)) + data)
        self.memoize(string)

    def _save_list(self, items: list[Any]) -> None:
        if len(items) < 8 or not {*map(type, items)} <= NUMBERS:
            self.save_list(items)
            return
        stream = io.BytesIO()
        quick = pickle.Pickler(stream, self.proto)
        quick.fast = True  # it then numbers nothing
        quick.dump(items)
        self.write(stream.getvalue()[2 if self.proto == 2 else 0 : -1])
        self.memoize(items)

    def _save_array(self, array: np.ndarray) -> None:
        self.save_reduce(*as_bytes_array(array).__reduce__(), obj=array)

    def _save_word(self, word: np.str_) -> None:
        self.save(str(word))

    dispatch[np.str_] = _save_word
    dispatch[str] = dispatch[Unicode] = _save_string
    dispatch[list], dispatch[np.ndarray] = _save_list, _save_array
    dispatch[dicts.Dict] = _PythonPickler.save_dict

    def save_global(self, value: Any, name: str | None = None) -> None:
        """A `defaultdict(set)` names a class."""
        standard = STANDARD.get(value) if isinstance(value, type) else None
        if standard or value is Unicode:
            self.save(standard or str)
        else:
            super().save_global(value, name)


def _as_unicode(load: Callable[[Any], None]) -> Callable[[Any], None]:
    """Python 3 wrote the later protocols, and all its strings are alike."""

    def load_unicode(self: Any) -> None:
        load(self)
        if self.proto <= _NEWEST:
            self.stack[-1] = Unicode(self.stack[-1])

    return load_unicode


class Unpickler(_PythonUnpickler):
    dispatch: ClassVar = dict(_PythonUnpickler.dispatch)

    def __init__(self, file: Any) -> None:
        super().__init__(binary(file), errors="surrogateescape")

    def find_class(self, module: str, name: str) -> Any:
        found = CompatUnpickler(io.BytesIO()).find_class(module, name)
        if name == "scalar" and module.startswith("numpy"):
            return lambda dtype, data: as_str(found(dtype, as_bytes(data)))
        return OLD.get(found, found) if isinstance(found, type) else found

    def _load_empty_dict(self) -> None:
        self.append(dicts.inserted())

    def _load_dict(self) -> None:
        self.load_dict()
        self.stack[-1] = dicts.inserted(self.stack[-1])

    def _load_empty_set(self) -> None:
        self.append(sets.Set())

    def _load_call(self) -> None:
        function, arguments = self.stack[-2:]
        if any(function is kind for kind in _OF_BYTES) and len(arguments) in (1, 2):
            if function is not bytearray or len(arguments) == 1:
                self.stack[-1] = (as_bytes(arguments[0]), *arguments[1:])
        elif function is codecs.encode:
            self.stack[-1] = (as_latin1(arguments[0]), *arguments[1:])
        self.load_reduce()

    def _load_state(self) -> None:
        target, state = self.stack[-2:]
        if isinstance(target, np.ndarray) and isinstance(state, tuple):
            self.stack[-1] = _state_of_array(state)
        self.load_build()

    dispatch[pickle.EMPTY_DICT[0]], dispatch[pickle.DICT[0]] = _load_empty_dict, _load_dict
    dispatch[pickle.REDUCE[0]], dispatch[pickle.BUILD[0]] = _load_call, _load_state
    dispatch[pickle.EMPTY_SET[0]] = _load_empty_set
    dispatch[pickle.UNICODE[0]] = _as_unicode(_PythonUnpickler.load_unicode)
    dispatch[pickle.BINUNICODE[0]] = _as_unicode(_PythonUnpickler.load_binunicode)


def _state_of_array(state: tuple[Any, ...]) -> tuple[Any, ...]:
    """Its data are bytes, and so is a masked array's mask. Words become `str`."""
    parts = [as_bytes(part) for part in state]
    if len(parts) == 5 and isinstance(dtype := parts[2], np.dtype) and dtype.kind == "S":
        parts[2], parts[4] = (
            as_str_dtype(dtype),
            as_str(parts[4]).encode("utf-32-le", "surrogatepass"),
        )
    return tuple(parts)


class _NotPlainError(Exception):
    """The pickle names a class that might look at its strings or dicts as it loads."""


class _OfPlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module.startswith("numpy") and name in _OF_ARRAYS) or module == "_codecs":
            found = super().find_class(module, name)
            return _encode if found is codecs.encode else found
        raise _NotPlainError


def _encode(text: str | bytes, encoding: str | bytes) -> bytes:
    """How Python 3 writes bytes in an old protocol."""
    return as_latin1(as_str(text) if isinstance(text, bytes) else text).encode(as_str(encoding))


def load(file: Any, **options: Any) -> Any:
    """Only code that has found itself on Python 3 gives `options`, to get what Python 2 got."""
    stream = binary(file)
    if hasattr(stream, "seekable") and stream.seekable():
        start, head = stream.tell(), stream.read(2)
        stream.seek(start)
        is_new = head[:1] == pickle.PROTO and head[1:] > bytes([_NEWEST])
        convert = inward(_as_loaded(str if is_new else Unicode))
        with suppress(_NotPlainError):
            loaded = convert(_OfPlainData(stream, encoding="bytes").load())
            if not convert.met_a_cycle:
                return loaded
        stream.seek(start)
    return Unpickler(stream).load()


def _as_loaded(text: type) -> Callable[[Any], Any]:
    return lambda s: s.decode("ascii", "surrogateescape") if isinstance(s, bytes) else text(s)


def loads(data: str | bytes, **options: Any) -> Any:
    return load(io.BytesIO(as_bytes(data)))


def dump(obj: object, file: Any, protocol: int | None = None) -> None:
    Pickler(file, protocol).dump(obj)


def dumps(obj: object, protocol: int | None = None) -> str:
    dump(obj, stream := io.BytesIO(), protocol)
    return as_str(stream.getvalue())


NAMES: dict[str, object] = {
    **{value.__name__: value for value in (dump, dumps, load, loads, Pickler, Unpickler)},
    "BadPickleGet": pickle.UnpicklingError,
    "HIGHEST_PROTOCOL": _NEWEST,
}
