"""The safetensors format."""

import json
from typing import Any, BinaryIO

import numpy as np

from seqlm.core.checks import import_extra
from seqlm.migrate import metadata
from seqlm.migrate.checkpoint import Checkpoint, array_from_bytes
from seqlm.migrate.limits import Allowance
from seqlm.migrate.readers.binary import BFLOAT16, widened

_DTYPES: dict[str, Any] = {
    "BOOL": "?",
    "BF16": BFLOAT16,
    "C64": "<c8",
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
}


def read_safetensors(file: BinaryIO, checkpoint: Checkpoint, allowance: Allowance) -> None:
    safetensors, data = import_extra("safetensors"), file.read()
    try:
        tensors = dict(safetensors.deserialize(data))
    except safetensors.SafetensorError as error:
        raise ValueError(error) from None
    for name, tensor in sorted(tensors.items()):
        if tensor["dtype"] not in _DTYPES:
            checkpoint.leave_out(f"NumPy has no {tensor['dtype']}", name)
            continue
        dtype = np.dtype(_DTYPES[tensor["dtype"]])
        array = array_from_bytes(tensor["data"], tensor["shape"], dtype)
        if dtype == BFLOAT16:
            checkpoint.notes.append(f"{name} is bfloat16, and is widened exactly to float32")
        checkpoint.add(name, widened(array))
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    remarks = header.get("__metadata__") or {}
    if metadata.KEY in remarks:
        metadata.decode(remarks.pop(metadata.KEY), checkpoint, allowance)
    if remarks:
        checkpoint.attributes.setdefault("", {}).update(remarks)
