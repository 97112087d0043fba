"""Any HDF5 file: seqlm's, TheanoLM's or Keras's. Links to other files are not followed."""

from typing import Any, BinaryIO

import h5py
import numpy as np

from seqlm.core.state import VERSION_ATTRIBUTE, check_version, version_of
from seqlm.core.store import walk
from seqlm.migrate.checkpoint import Checkpoint, is_plain, text_array
from seqlm.migrate.limits import MAX_AXES, Allowance

_UNREADABLE = "neither numbers nor text"


def read_hdf5(file: BinaryIO, checkpoint: Checkpoint, allowance: Allowance) -> None:
    with h5py.File(file, "r") as h5:
        check_version(h5, checkpoint.name)
        for path, item in walk(h5):
            if reason := _why_left_out(item):
                checkpoint.leave_out(reason, path)
                continue
            attributes = _attributes(item, path, checkpoint)
            if isinstance(item, h5py.Dataset):
                allowance.spend_array(item.shape, item.dtype, path)
                array = np.asarray(item[...])
                if "MATLAB_class" in attributes:
                    array, attributes = _from_matlab(array, attributes), {}
                checkpoint.add(path, text_array(array) if item.dtype.hasobject else array)
            elif not path and version_of(h5) == 1:  # which goes without saying
                attributes.pop(VERSION_ATTRIBUTE, None)
            if attributes or (path and isinstance(item, h5py.Group) and not len(item)):
                checkpoint.attributes[path] = attributes
    if "keras_version" in (root := checkpoint.attributes.get("", {})) or "layer_names" in root:
        checkpoint.format = "Keras HDF5 file"


def _from_matlab(array: np.ndarray, attributes: dict[str, Any]) -> np.ndarray:
    """Version 7.3 stores the axes in reverse, and the shape in place of an empty array."""
    if attributes.get("MATLAB_empty") and not array.all():
        return np.zeros(array.ravel()[:MAX_AXES])
    if array.dtype.names == ("real", "imag"):
        array = array["real"] + 1j * array["imag"]
    return array.T.astype(bool if attributes["MATLAB_class"] == b"logical" else array.dtype, "C")


def _why_left_out(item: h5py.HLObject | None) -> str | None:
    if item is None:
        return "links"
    if isinstance(item, h5py.Group):
        return None
    if not isinstance(item, h5py.Dataset) or item.shape is None or not _is_readable(item.dtype):
        return _UNREADABLE
    return "stored in another file" if item.external or item.is_virtual else None


def _attributes(item: h5py.HLObject, path: str, checkpoint: Checkpoint) -> dict[str, Any]:
    attributes = {}
    for name in item.attrs:
        stored = item.attrs.get_id(name)
        if stored.shape is None or not _is_readable(stored.dtype):
            checkpoint.leave_out(_UNREADABLE, f"{path}@{name}")
        else:
            value = item.attrs[name]
            attributes[name] = text_array(value)[()] if stored.dtype.hasobject else value
    return attributes


def _is_readable(dtype: np.dtype) -> bool:
    return is_plain(dtype) or h5py.check_string_dtype(dtype) is not None
