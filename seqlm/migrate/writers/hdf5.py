"""seqlm's own format."""

import io

import h5py

from seqlm.core.state import stamp_version
from seqlm.core.store import Store
from seqlm.migrate.checkpoint import Checkpoint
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
