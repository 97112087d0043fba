"""NumPy under Python 2: arrays of `str`, the pickles in its files, and `divide`.

An array of bytes would match none of a script's words. So the script holds arrays of Python 3's
strings in their place, and files get bytes again.
"""

import os
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import ModuleType
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from seqlm.compat.libraries import numpy1, promotion
from seqlm.compat.libraries.pickling import binary
from seqlm.compat.libraries.text import as_bytes, as_bytes_array, as_str, as_str_array, as_str_dtype
from seqlm.compat.python2 import dicts, operators, pickles
from seqlm.compat.python2.files import File
from seqlm.compat.python2.strings import Unicode

_MAKING = "array asanyarray asarray empty full zeros"


def changes(numpy: ModuleType) -> dict[str, object]:
    names: dict[str, Any] = numpy1.changes(numpy)
    for name in _MAKING.split():
        names[name] = partial(_making, names.get(name) or getattr(np, name), 1 + (name == "full"))
    return names | {
        "divide": _Divide(np.divide),
        "frombuffer": lambda buffer, *a, **k: as_str_array(
            np.frombuffer(as_bytes(buffer), *a, **k)
        ),
        "fromfile": lambda file, *a, **k: as_str_array(np.fromfile(binary(file), *a, **k)),
        "fromstring": lambda *a, **k: as_str_array(numpy1.fromstring(*a, **k)),
        "genfromtxt": partial(_from_text, np.genfromtxt),
        "load": load,
        "loadtxt": partial(_from_text, np.loadtxt),
        "save": save,
        "savetxt": _save_text,
        "savez": partial(_save_several, zipfile.ZIP_STORED),
        "savez_compressed": partial(_save_several, zipfile.ZIP_DEFLATED),
        "string_": np.str_,
        "unicode": Unicode,
    }


class _Divide(promotion.Function):
    def __call__(self, a: Any, b: Any, *arguments: Any, **options: Any) -> Any:
        rounds = operators.is_integral(a) and operators.is_integral(b)
        rounds = rounds and np.dtype(options.get("dtype") or int).kind in "biu"
        name = "floor_divide" if rounds else "true_divide"
        return promotion.FUNCTIONS[name](a, b, *arguments, **options)


def _as_dtype(dtype: Any) -> Any:
    if dtype is Unicode:
        return str
    is_named = isinstance(dtype, str | list | np.dtype) or dtype is bytes
    if is_named and dtype not in ("float32", "float64", "int32", "int64"):
        return as_str_dtype(
            np.dtype(str if isinstance(dtype, str) and dtype == "string" else dtype)
        )
    return dtype


def _making(function: Callable[..., Any], place: int, *arguments: Any, **options: Any) -> Any:
    """Call a function whose argument at `place` is a dtype."""
    if "dtype" in options:
        options["dtype"] = _as_dtype(options["dtype"])
    elif len(arguments) > place:
        arguments = (*arguments[:place], _as_dtype(arguments[place]), *arguments[place + 1 :])
    return function(*arguments, **options)


def _view(array: np.ndarray, *arguments: Any, **options: Any) -> Any:
    stored = as_bytes_array(array) if arguments or options else array
    return as_str_array(stored.view(*arguments, **options))


def _to_str(array: np.ndarray, *order: Any) -> str:
    return as_str(as_bytes_array(array).tobytes(*order))


METHODS: dict[str, Callable[..., Any]] = {
    "astype": lambda array, *a, **k: _making(array.astype, 0, *a, **k),
    "tobytes": _to_str,
    "tostring": _to_str,
    "view": _view,
}


def _is_plain_file(name: Any) -> bool:
    return isinstance(name, str) and not name.endswith((".bz2", ".gz", ".xz"))


def _from_text(read: Callable[..., Any], fname: Any, *arguments: Any, **options: Any) -> Any:
    with ExitStack() as stack:
        lines = stack.enter_context(File(fname, "U")) if _is_plain_file(fname) else fname
        return _making(read, 1, lines, *arguments, **{"encoding": "utf-8", **options})


def _save_text(fname: Any, *arguments: Any, **options: Any) -> None:
    with ExitStack() as stack:
        file = stack.enter_context(File(fname, "w")) if _is_plain_file(fname) else fname
        np.savetxt(file, *arguments, **options)


def _read_objects(stream: IO[bytes]) -> Any:
    """The array of objects or the pickle at this place in a file. None if there is neither."""
    start, head = stream.tell(), stream.read(len(npy.MAGIC_PREFIX))
    stream.seek(start)
    if head == npy.MAGIC_PREFIX:
        is_short = npy.read_magic(stream) == (1, 0)
        *_, dtype = (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(stream)
        is_pickle = dtype.hasobject
    else:
        is_pickle = not head.startswith(b"PK")
    if is_pickle:
        return pickles.load(stream)
    stream.seek(start)
    return None


class _Archive(np.lib.npyio.NpzFile):
    def __getitem__(self, name: str) -> Any:
        if name in self.files and f"{name}.npy" in self.zip.NameToInfo:  # type: ignore[union-attr]
            with self.zip.open(f"{name}.npy") as member:  # type: ignore[union-attr]
                if (objects := _read_objects(member)) is not None:
                    return objects
        return as_str_array(super().__getitem__(name))


def load(file: Any, *arguments: Any, **options: Any) -> Any:
    with ExitStack() as stack:
        stream = binary(file if hasattr(file, "read") else stack.enter_context(File(file)))
        allowed = options.get("allow_pickle", arguments[1] if len(arguments) > 1 else True)
        if allowed and (objects := _read_objects(stream)) is not None:
            return objects
    loaded = numpy1.load(file, *arguments, **options)
    if allowed and isinstance(loaded, np.lib.npyio.NpzFile):
        loaded.__class__ = _Archive
    return as_str_array(loaded)


def _write(stream: IO[bytes], value: Any, allow_pickle: bool = True) -> None:
    array = as_bytes_array(numpy1.array(value, copy=False, subok=True))
    if array.dtype.hasobject and allow_pickle:
        npy.write_array_header_1_0(stream, npy.header_data_from_array_1_0(array))
        pickles.dump(array, stream)
    else:
        npy.write_array(stream, array, allow_pickle=False)


def _named(file: Any, suffix: str) -> Any:
    return binary(file) if hasattr(file, "write") else os.fspath(file).removesuffix(suffix) + suffix


def save(file: Any, arr: Any, allow_pickle: bool = True, fix_imports: bool = True) -> None:
    file = _named(file, ".npy")
    with ExitStack() as stack:
        stream = stack.enter_context(File(file, "w")).buffer if isinstance(file, str) else file
        _write(stream, arr, allow_pickle)


def _save_several(compression: int, file: Any, *unnamed: Any, **named: Any) -> None:
    """The members stand in the order of a dict, and scripts load them by their place."""
    arrays = dicts.inserted(named)
    for number, array in enumerate(unnamed):
        if arrays.setdefault(f"arr_{number}", array) is not array:
            raise ValueError(f"an unnamed array and a keyword are both arr_{number}")
    with zipfile.ZipFile(_named(file, ".npz"), "w", compression) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write(member, array)
