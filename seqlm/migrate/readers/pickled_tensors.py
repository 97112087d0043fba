"""Recognise, among a pickle's placeholders, PyTorch's tensors."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from seqlm.core.state import as_text
from seqlm.migrate.limits import Allowance
from seqlm.migrate.readers.binary import BFLOAT16, Cursor, widened
from seqlm.migrate.readers.pickled_arrays import UNSUPPORTED, raw_bytes
from seqlm.migrate.readers.unpickling import PERSISTENT_ID, Placeholder, Unpickler

Storages = Callable[[Any], np.ndarray]
"""Gives the flat array that a persistent id stands for."""

_STORAGE_TYPES: dict[str, Any] = {
    "Half": "<f2",
    "Float": "<f4",
    "Double": "<f8",
    "BFloat16": BFLOAT16,
    "Bool": "?",
    "Byte": "u1",
    "Char": "i1",
    "Short": "<i2",
    "Int": "<i4",
    "Long": "<i8",
    "ComplexFloat": "<c8",
    "ComplexDouble": "<c16",
    "QInt32": "<i4",
}
_WRAPPER = re.compile(r"torch\..*(_rebuild_parameter(_with_state)?|\.Parameter|\.Variable)")
_VIEW = re.compile(r"torch\.(_utils\._rebuild_tensor(_v2)?|(cuda\.)?[A-Z][a-z]+Tensor)")


def rebuild_tensor(node: Any, storages: Storages, allowance: Allowance) -> Any:
    """The array that `node` stands for, or `node` if it is no tensor."""
    if isinstance(node, Placeholder) and _WRAPPER.fullmatch(node.name):
        node = (node.args or node.state)[0]
    if not isinstance(node, Placeholder) or not node.name.startswith("torch."):
        return node
    if node.name == "torch._tensor._rebuild_from_type_v2":  # a tensor with attributes
        node = Placeholder(node.args[0], node.args[2])
    if not _VIEW.fullmatch(node.name):
        return UNSUPPORTED if node.name.startswith("torch._utils._rebuild_") else node
    storage, offset, shape, strides = (node.args or node.state)[:4]
    array = widened(
        strided_view(_flat(storage, storages, allowance), offset, shape, strides, allowance)
    )
    # A conjugated or negated view shares its storage, and only carries a mark.
    marks = node.args[6].pairs if len(node.args) > 6 and node.args[6] else []
    for mark in (as_text(name) for name, is_set in marks if is_set):
        array = np.asarray({"conj": np.conjugate, "neg": np.negative}[mark](array))
    return array


def _flat(storage: Any, storages: Storages, allowance: Allowance) -> np.ndarray:
    if storage is None:
        return np.zeros(0, "float32")
    if storage.name == "torch.storage._load_from_bytes":  # as plain `pickle` writes it
        data = raw_bytes(storage.args[0])
        allowance.spend_unpacked(len(data), "a storage")
        storage, storages = load_stream(data)
    if storage.name != PERSISTENT_ID:
        raise ValueError("a tensor has no storage")
    return storages(storage.args[0])


def strided_view(
    flat: np.ndarray, offset: int, shape: Any, strides: Any, allowance: Allowance
) -> np.ndarray:
    shape = tuple(shape.args[0] if isinstance(shape, Placeholder) else shape)  # a torch.Size
    if not allowance.spend_array(shape, flat.dtype, "a tensor") or not (shape or flat.size):
        return np.zeros(shape or 0, flat.dtype)
    if not all(isinstance(number, int) and number >= 0 for number in (offset, *strides)):
        raise ValueError("a tensor's strides are impossible")
    steps = [stride * flat.itemsize for stride in strides]
    if offset + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True)) >= len(
        flat
    ):
        raise ValueError("a tensor reaches past the end of its storage")
    return np.lib.stride_tricks.as_strided(flat[offset:], shape, steps).copy()


def storage_type(name: str) -> np.dtype:
    """Any other storage is bytes, of tensors that are left out."""
    return np.dtype(_STORAGE_TYPES.get(name.rpartition(".")[2].removesuffix("Storage"), "u1"))


def load_stream(data: bytes) -> tuple[Any, Storages]:
    """Five pickles, the fourth the saved value and the fifth the order of the storages after it."""
    stream = Cursor(data)
    unpickler = Unpickler(stream)
    *_, value, keys = (unpickler.load() for _ in range(5))
    described = [entry for entry in unpickler.persistent_ids if as_text(entry[0]) == "storage"]
    dtypes = {as_text(entry[2]): storage_type(entry[1]) for entry in described}
    stored = {}
    for key in map(as_text, keys):
        size = stream.number("Q") * dtypes[key].itemsize
        stored[key] = np.frombuffer(stream.take(size), dtypes[key])

    def storage(reference: Any) -> np.ndarray:
        flat = stored[as_text(reference[2])]
        _, start, size = reference[5] or (None, 0, len(flat))  # a part of another storage
        return flat[start : start + size]

    return value, storage
