"""Any HDF5 file: seqlm's, TheanoLM's or Keras's. Links to other files are not followed."""

from typing import Any, BinaryIO

import h5py
import numpy as np

from seqlm.core.errors import IncompatibleStateError, InputError
from seqlm.core.state import NEWEST_VERSION, VERSION_ATTRIBUTE, as_text
from seqlm.migrate.checkpoint import Checkpoint, is_plain, text_array
from seqlm.migrate.limits import MAX_ARRAYS, Allowance, check_nesting


def read_hdf5(file: BinaryIO, checkpoint: Checkpoint, allowance: Allowance) -> None:
    with h5py.File(file, "r") as h5:
        if (version := h5.attrs.get(VERSION_ATTRIBUTE, 1)) > NEWEST_VERSION:
            raise IncompatibleStateError(f"format version {version} is too new; upgrade seqlm")
        pending, entered = [("", h5["/"])], set()
        while pending:
            path, group = pending.pop()
            if group.id in entered:
                checkpoint.leave_out("links", path)
                continue
            entered.add(group.id)
            check_nesting(path.count("/"))
            if len(entered) > MAX_ARRAYS:
                raise InputError(f"the file has more groups than the limit of {MAX_ARRAYS:,}")
            if (attributes := _attributes(group, path, checkpoint)) or (path and not len(group)):
                checkpoint.attributes[path] = attributes
            pending += reversed(_read_members(group, path, checkpoint, allowance))
    if "keras_version" in (root := checkpoint.attributes.get("", {})) or "layer_names" in root:
        checkpoint.format = "Keras HDF5 file"


def _read_members(
    group: h5py.Group, prefix: str, checkpoint: Checkpoint, allowance: Allowance
) -> list[tuple[str, h5py.Group]]:
    """Add a group's arrays, and return its subgroups."""
    subgroups = []
    for name in group:
        path = f"{prefix}/{as_text(name)}".removeprefix("/")
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            checkpoint.leave_out("links", path)
        elif isinstance(item := group[name], h5py.Group):
            subgroups.append((path, item))
        elif (
            not isinstance(item, h5py.Dataset) or item.shape is None or not _is_readable(item.dtype)
        ):
            checkpoint.leave_out("neither numbers nor text", path)
        elif item.external or item.is_virtual:
            checkpoint.leave_out("stored in another file", path)
        else:
            allowance.spend_array(item.shape, item.dtype, path)
            array = np.asarray(item[...])
            checkpoint.add(path, text_array(array) if item.dtype.hasobject else array)
            if attributes := _attributes(item, path, checkpoint):
                checkpoint.attributes[path] = attributes
    return subgroups


def _attributes(item: h5py.HLObject, path: str, checkpoint: Checkpoint) -> dict[str, Any]:
    attributes = {}
    for name in item.attrs:
        stored = item.attrs.get_id(name)
        if stored.shape is None or not _is_readable(stored.dtype):
            checkpoint.leave_out("neither numbers nor text", f"{path}@{name}")
        elif name != VERSION_ATTRIBUTE:
            value = item.attrs[name]
            attributes[name] = text_array(value)[()] if stored.dtype.hasobject else value
    return attributes


def _is_readable(dtype: np.dtype) -> bool:
    return is_plain(dtype) or h5py.check_string_dtype(dtype) is not None
