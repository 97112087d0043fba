"""Attributes and text as JSON, for the formats that hold only a flat set of arrays."""

import json
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from seqlm.migrate.checkpoint import Checkpoint, array_from_bytes, is_plain, text_array
from seqlm.migrate.limits import Allowance

KEY = "seqlm_metadata"


def encode(attributes: dict[str, dict[str, Any]], arrays: dict[str, np.ndarray]) -> str:
    described = {
        "attributes": {
            path: {name: _describe(value) for name, value in group.items()}
            for path, group in attributes.items()
        },
        "arrays": {path: _describe(array) for path, array in arrays.items()},
    }
    return json.dumps(described)


def decode(text: str, checkpoint: Checkpoint, allowance: Allowance) -> None:
    described = json.loads(text)
    for path, group in described["attributes"].items():
        checkpoint.attributes[path] = {k: _restore(v, allowance)[()] for k, v in group.items()}
    for path, array in described["arrays"].items():
        checkpoint.add(path, _restore(array, allowance))


def _describe(value: Any) -> dict[str, Any]:
    array = np.asarray(value)
    if array.dtype.kind in "OU":
        return {"text": text_array(array).tolist()}
    dtype = dtype_to_descr(array.dtype) if array.dtype.names else array.dtype.str
    return {"dtype": dtype, "shape": array.shape, "hex": array.tobytes().hex()}


def _restore(described: dict[str, Any], allowance: Allowance) -> np.ndarray:
    if "text" in described:
        return text_array(described["text"])
    dtype, shape = descr_to_dtype(described["dtype"]), described["shape"]
    if not is_plain(dtype):
        raise ValueError(f"its metadata holds {dtype}")
    allowance.spend_array(shape, dtype, "an attribute")
    return array_from_bytes(bytes.fromhex(described["hex"]), shape, dtype)
