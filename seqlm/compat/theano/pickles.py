"""`theano.misc.pkl_utils`, and the functions that pickles of GPU arrays call."""

import io
import pickle
import zipfile
from typing import Any

import numpy as np

__all__ = ["CompatUnpickler", "PersistentNdarrayLoad", "load"]


def unpickle_gpu_array(array: np.ndarray, context: str | None = None) -> np.ndarray:
    """A GPU array was pickled as a call with its NumPy copy."""
    return array


class CompatUnpickler(pickle.Unpickler):
    """Reads Python 2's pickles too."""

    def __init__(self, file: Any, *, encoding: str = "latin1", **options: Any) -> None:
        super().__init__(file, encoding=encoding, **options)


class PersistentNdarrayLoad:
    """Finds the arrays that `dump` put beside the pickle, GPU ones included."""

    def __init__(self, zip_file: zipfile.ZipFile) -> None:
        self.zip_file = zip_file
        self.cache: dict[str, np.ndarray] = {}

    def __call__(self, persid: str) -> np.ndarray:
        kind, _, name = persid.partition(".")
        if name not in self.cache:
            member = io.BytesIO(self.zip_file.read(name))
            if kind == "gpuarray":
                CompatUnpickler(member).load()  # the name of its context comes first
            self.cache[name] = np.lib.format.read_array(member)
        return self.cache[name]


def load(f: Any, persistent_load: Any = PersistentNdarrayLoad) -> Any:
    """Read what `dump` wrote. This unpickles, so the file must be trusted."""
    with zipfile.ZipFile(f) as archive:
        unpickler: Any = CompatUnpickler(io.BytesIO(archive.read("pkl")))
        unpickler.persistent_load = persistent_load(archive)
        return unpickler.load()
