"""The formats that hold any arrays as they are: seqlm's own HDF5, `.npz` and safetensors."""

import io
import zipfile

import h5py
import numpy as np

from seqlm.core.checks import import_extra
from seqlm.core.state import stamp_version
from seqlm.core.store import Store
from seqlm.migrate import metadata
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.model import groups
from seqlm.model.groups import COST_HISTORY


def encode_hdf5(checkpoint: Checkpoint, *, stamped: bool = True) -> bytes:
    buffer, costs = io.BytesIO(), checkpoint.arrays.get(COST_HISTORY)
    with h5py.File(buffer, "w") as h5:
        if costs is not None and costs.ndim == 1 and costs.dtype.kind == "f":
            # TheanoLM resizes it in place.
            h5.create_dataset(COST_HISTORY, data=costs, maxshape=(None,), chunks=(1000,))
        checkpoint.write_to(Store.of(h5))
        if stamped:
            stamp_version(h5)
    return buffer.getvalue()


def encode_npz(checkpoint: Checkpoint) -> bytes:
    arrays = dict(checkpoint.arrays)
    if checkpoint.attributes:
        arrays[metadata.KEY] = np.array(metadata.encode(checkpoint.attributes, {}))
    buffer = io.BytesIO()
    # numpy.savez takes the names as keywords, and so refuses an array that is called "file".
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, array in arrays.items():
            with archive.open(f"{path}.npy", "w", force_zip64=True) as member:
                plain = array.astype(str) if array.dtype.hasobject else array
                np.save(member, plain, allow_pickle=False)
    return buffer.getvalue()


def encode_safetensors(checkpoint: Checkpoint, *, weights_only: bool = False) -> bytes:
    """What the format has no type for, such as words, goes in its metadata.

    `weights_only` puts the whole vocabulary there, so that a module loads the rest.
    """
    tensors = {
        path: np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        for path, array in checkpoint.arrays.items()
        if array.dtype.kind in "biuf" and array.itemsize <= 8
        if not (weights_only and groups.is_within(path, groups.VOCABULARY))
    }
    others = {path: array for path, array in checkpoint.arrays.items() if path not in tensors}
    remarks = None
    if others or checkpoint.attributes:
        remarks = {metadata.KEY: metadata.encode(checkpoint.attributes, others)}
    return import_extra("safetensors.numpy").save(tensors, remarks)
