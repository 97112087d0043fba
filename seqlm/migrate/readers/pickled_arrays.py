"""Recognise, among a pickle's placeholders, NumPy's arrays and Theano's shared variables."""

import re
from typing import Any

import numpy as np

from seqlm.core.state import as_text
from seqlm.migrate.checkpoint import array_from_bytes, is_plain, text_array
from seqlm.migrate.limits import MAX_NAME_LENGTH, Allowance
from seqlm.migrate.readers.unpickling import Placeholder, attribute

RECONSTRUCT = "numpy.core.multiarray._reconstruct"
_CONSTRUCTOR = re.compile(r"numpy\._?core\.\w+\.(_reconstruct|_frombuffer|scalar)")
_GPU_WRAPPERS = (".CudaNdarray_unpickler", ".GpuArray_unpickler")
_STRING_DTYPE = "._convert_to_stringdtype_kwargs"

UNSUPPORTED = object()
"""Stands for an array of records or dates, or for a sparse or quantized tensor."""


def unwrap(node: Any) -> tuple[Any, str | None] | None:
    """The value in a shared variable or a GPU array, and its name. None for anything else."""
    if not isinstance(node, Placeholder):
        return None
    name, value = None, node
    match attribute(attribute(node, "container"), "storage"):
        case [value] if "Shared" in node.name:
            name = attribute(node, "name")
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
    axes: list[Any] = []
    if match[1] == "scalar":
        (described, data), shape, fortran = node.args, (), False
    elif match[1] == "_frombuffer":
        data, described, shape, order, *axes = node.args  # from NumPy 2.4, in any order of axes
        fortran = order == "F"
    else:
        shape, described, fortran, data = node.state[-4:]
    dtype = dtype_of(described)
    if not (dtype.hasobject or is_plain(dtype)):
        return UNSUPPORTED
    if dtype.hasobject and not _is_string_dtype(described):
        return data[0] if shape == () and isinstance(data, list) else data
    allowance.spend_array(shape, dtype, "an array")
    if dtype.hasobject:
        if not all(isinstance(text, str | float | None) for text in data):  # or a missing value
            raise ValueError("an array of strings holds something else")
        return text_array(data).reshape(shape)
    array = array_from_bytes(raw_bytes(data), shape, dtype, bool(fortran))
    return array.transpose(*axes).copy() if axes and axes[0] else array


def dtype_of(node: Any) -> np.dtype:
    """Records and dates become plain bytes of their width, and strings become objects."""
    if isinstance(node, np.dtype):
        return node
    if _is_string_dtype(node):
        return np.dtype(object)
    if not isinstance(node, Placeholder) or node.name != "numpy.dtype":
        raise ValueError("an array has no dtype")
    code, order = (_short_text(value) for value in (node.args[0], node.state[1]))
    if code.startswith("O"):
        return np.dtype(object)
    if not re.fullmatch(r"[<>|=][biufcSUVMm]\d{1,9}", order + code):
        raise ValueError(f"an array has the unknown dtype {order + code!r}")
    return np.dtype(order + re.sub("[Mm]", "V", code))


def _is_string_dtype(node: Any) -> bool:
    return isinstance(node, Placeholder) and node.name.endswith(_STRING_DTYPE)


def _short_text(value: Any) -> str:
    if not isinstance(value, str | bytes):
        raise ValueError("an array's dtype is malformed")
    return as_text(value[:16])


def raw_bytes(data: Any) -> bytes:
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
