"""Pickle with files that are open as text, which made no difference in Python 2."""

import io
import pickle
from typing import Any

from seqlm.compat.theano.pickles import CompatUnpickler


def binary(file: Any) -> Any:
    """The stream of bytes under a file."""
    return getattr(file, "buffer", file)


def dump(obj: object, file: Any, protocol: int | None = None, **options: Any) -> None:
    pickle.dump(obj, binary(file), protocol, **options)


def load(file: Any, **options: Any) -> Any:
    return Unpickler(file, **options).load()


def loads(data: bytes, /, **options: object) -> object:
    return load(io.BytesIO(data), **options)


class Pickler(pickle.Pickler):
    def __init__(self, file: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(binary(file), *arguments, **options)


class Unpickler(CompatUnpickler):
    def __init__(self, file: Any, **options: Any) -> None:
        super().__init__(binary(file), **options)


NAMES: dict[str, object] = {
    **{value.__name__: value for value in (dump, load, loads, Pickler, Unpickler)},
    "BadPickleGet": pickle.UnpicklingError,
}
