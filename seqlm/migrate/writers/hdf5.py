"""seqlm's own format."""

import io
from typing import Any

import h5py
import numpy as np

from seqlm.core.state import stamp_version
from seqlm.migrate.checkpoint import Checkpoint

_GROWING = "trainer/cost_history"  # TheanoLM resizes it in place


def encode_hdf5(checkpoint: Checkpoint, *, stamped: bool = True) -> bytes:
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as h5:
        for path, array in checkpoint.arrays.items():
            grows = path == _GROWING and array.ndim == 1
            layout = {"maxshape": (None,), "chunks": (1000,)} if grows else {}
            h5.create_dataset(path, data=_storable(array), **layout)
        for path, attributes in checkpoint.attributes.items():
            item = h5[path] if path in checkpoint.arrays else h5.require_group(path or "/")
            for name, value in attributes.items():
                item.attrs[name] = _storable(value)
        if stamped:
            stamp_version(h5)
    return buffer.getvalue()


def _storable(value: Any) -> np.ndarray:
    array = np.asarray(value)
    return array.astype(h5py.string_dtype()) if array.dtype.kind in "OU" else array
