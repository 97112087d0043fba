"""Recognise, among a pickle's placeholders, NumPy's arrays and Theano's shared variables."""

import re
from typing import Any

import numpy as np

from seqlm.core.state import as_text
from seqlm.migrate.checkpoint import array_from_bytes
from seqlm.migrate.limits import MAX_NAME_LENGTH, Allowance
from seqlm.migrate.readers.unpickling import Placeholder

_CONSTRUCTOR = re.compile(r"numpy\._?core\.\w+\.(_reconstruct|_frombuffer|scalar)")
_GPU_WRAPPERS = (".CudaNdarray_unpickler", ".GpuArray_unpickler")
_MOST_FIELDS = 64

UNSUPPORTED = object()
"""What `rebuild` gives for an array of records or dates."""


def unwrap(node: Any) -> tuple[Any, str | None] | None:
    """The value in a shared variable or a GPU array, and its name. None for anything else."""
    if not isinstance(node, Placeholder):
        return None
    name, value = None, node
    match _field(_field(node, "container"), "storage"):
        case [value] if "Shared" in node.name:
            name = _field(node, "name")
        case _:
            value = node
    if isinstance(value, Placeholder) and value.name.endswith(_GPU_WRAPPERS):
        value = value.args[0]
    if value is node:
        return None
    if name and isinstance(name, str | bytes):
        return value, as_text(name[:MAX_NAME_LENGTH])
    return value, None


def rebuild(node: Any, allowance: Allowance) -> Any:
    """The array that `node` stands for; the contents, if it is an array of objects; or `node`."""
    if not isinstance(node, Placeholder) or not (match := _CONSTRUCTOR.fullmatch(node.name)):
        return node
    if match[1] == "scalar":
        (described, data), shape, fortran = node.args, (), False
    elif match[1] == "_frombuffer":
        data, described, shape, order = node.args
        fortran = order == "F"
    else:
        shape, described, fortran, data = node.state[-4:]
    dtype = _dtype(described)
    if dtype is None:
        return UNSUPPORTED
    if dtype.hasobject:
        return data[0] if shape == () and isinstance(data, list) else data
    allowance.spend_array(shape, dtype, "an array")
    return array_from_bytes(_raw_bytes(data), shape, dtype, bool(fortran))


def _field(node: Any, name: str) -> Any:
    """An attribute of one of Theano's own objects, which have few."""
    if isinstance(node, Placeholder) and isinstance(node.state, Placeholder):
        for key, value in node.state.pairs[:_MOST_FIELDS]:
            if key == (name.encode() if isinstance(key, bytes) else name):
                return value
    return None


def _dtype(node: Any) -> np.dtype | None:
    if not isinstance(node, Placeholder) or node.name != "numpy.dtype":
        raise ValueError("an array has no dtype")
    code, order = (_short_text(value) for value in (node.args[0], node.state[1]))
    if code.startswith("O"):
        return np.dtype(object)
    if re.fullmatch(r"[<>|=][biufcSU]\d{1,9}", order + code):
        return np.dtype(order + code)
    if code.startswith(("V", "M", "m")):
        return None
    raise ValueError(f"an array has the unknown dtype {order + code!r}")


def _short_text(value: Any) -> str:
    if not isinstance(value, str | bytes):
        raise ValueError("an array's dtype is malformed")
    return as_text(value[:16])


def _raw_bytes(data: Any) -> bytes:
    """Up to protocol 2, Python 3 spells bytes as a call that encodes a string."""
    if isinstance(data, Placeholder) and data.name.endswith((".encode", ".bytes", ".bytearray")):
        data = data.args[0] if data.args else b""
        if isinstance(data, Placeholder) and data.name == "_codecs.encode":
            data = data.args[0]
    if isinstance(data, str):
        return data.encode("latin-1")
    if not isinstance(data, bytes):
        raise ValueError("an array has no data")
    return data
