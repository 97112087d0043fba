"""NumPy's archive, without pickles."""

import io
import zipfile

import numpy as np

from seqlm.migrate import metadata
from seqlm.migrate.checkpoint import Checkpoint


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
