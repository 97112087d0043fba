"""TensorFlow's checkpoints: a LevelDB table of protocol buffers, one for each variable.

An `.index` points into its `.data` shards. The first format, a lone `.ckpt`, holds the values too.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from seqlm.core.errors import InputError
from seqlm.core.state import as_text
from seqlm.migrate.checkpoint import Checkpoint, array_from_bytes
from seqlm.migrate.limits import MAX_PATH_LENGTH, Allowance
from seqlm.migrate.readers.binary import BFLOAT16, Cursor, read_beside, widened

Message = dict[int, list[Any]]
"""The values of each field, by its number in TensorFlow's .proto files."""

_FOOTER, _MAGIC = 48, bytes.fromhex("57fb808b247547db")
_DTYPES: dict[int, Any] = {
    1: "<f4",
    2: "<f8",
    3: "<i4",
    4: "u1",
    5: "<i2",
    6: "i1",
    8: "<c8",
    9: "<i8",
    10: "?",
    14: BFLOAT16,
    17: "<u2",
    18: "<c16",
    19: "<f2",
    22: "<u4",
    23: "<u8",
}
_VALUE_FIELDS = {1: 5, 2: 6, 3: 7, 9: 10}  # in the first format, by type


def index_of(path: Path) -> Path:
    """The `.index` for a checkpoint's prefix, for its other files, or for a SavedModel's folder."""
    prefix = re.sub(r"\.(meta|data-\d+-of-\d+)$", "", str(path))
    if prefix == str(path) and path.is_file():
        return path
    candidates = Path(f"{prefix}.index"), path / "variables" / "variables.index"
    return next(filter(Path.is_file, candidates), path)


def read_tensorflow(file: BinaryIO, checkpoint: Checkpoint, allowance: Allowance) -> None:
    entries = _table(file.read(), allowance)
    header = _message(next(entries, (b"", b""))[1])
    if isinstance(shards := _last(header, 1), bytes):
        _read_first_format(_message(shards), entries, checkpoint, allowance)
        return
    if _last(header, 2):
        raise InputError("the checkpoint is from a big-endian machine, which seqlm does not read")
    prefix = Path(getattr(file, "name", "NAME")).name.removesuffix(".index")

    @cache
    def shard(number: int) -> bytes:
        return read_beside(file, f"{prefix}.data-{number:05}-of-{shards:05}", allowance)

    # A key that starts with a zero byte is a part of a partitioned variable.
    variables = {as_text(key): value for key, value in entries if not key.startswith(b"\0")}
    for name in _slots_last(variables):
        _add_variable(name, _message(variables[name]), shard, checkpoint, allowance)


def _slots_last(names: Collection[str]) -> list[str]:
    """`W/Adam` cannot lie under the array `W`, and must not take another variable's name."""
    return sorted(names, key=lambda name: name.rpartition("/")[0] in names)


def _add_variable(
    name: str,
    entry: Message,
    shard: Callable[[int], bytes],
    checkpoint: Checkpoint,
    allowance: Allowance,
) -> None:
    if _last(entry, 1) not in _DTYPES or entry[7]:
        checkpoint.leave_out("partitioned" if entry[7] else "not numbers", name)
        return
    shape, dtype = _shape(entry), np.dtype(_DTYPES[_last(entry, 1)])
    data, start = shard(_last(entry, 3)), _last(entry, 4)
    size = allowance.spend_array(shape, dtype, name)
    checkpoint.add(name, widened(array_from_bytes(data[start : start + size], shape, dtype)))


def _read_first_format(
    meta: Message,
    entries: Iterator[tuple[bytes, bytes]],
    checkpoint: Checkpoint,
    allowance: Allowance,
) -> None:
    described = {as_text(_last(tensor, 1)): tensor for tensor in map(_message, meta[1])}
    slices = (_message(_last(_message(value), 2, b"")) for _, value in entries)
    variables = {as_text(_last(saved, 1)): saved for saved in slices}
    for name in _slots_last(variables):
        tensor, saved = described[name], variables[name]
        if (kind := _last(tensor, 3)) not in _VALUE_FIELDS or len(tensor[4]) > 1:
            checkpoint.leave_out("partitioned, or of a rare type", name)
            continue
        shape, dtype = _shape(tensor), np.dtype(_DTYPES[kind])
        allowance.spend_array(shape, dtype, name)
        data = b"".join(_message(_last(saved, 3, b""))[_VALUE_FIELDS[kind]])
        if dtype.kind == "i":
            data = np.array(list(_varints(data)), "uint64").astype(dtype).tobytes()
        checkpoint.add(name, array_from_bytes(data, shape, dtype))


def _shape(entry: Message) -> list[int]:
    return [_last(_message(axis), 1) for axis in _message(_last(entry, 2, b""))[2]]


def _table(data: bytes, allowance: Allowance) -> Iterator[tuple[bytes, bytes]]:
    """The keys and values in order. The footer points to a block that points to all the others."""

    def block(start: int, size: int) -> Iterator[tuple[bytes, bytes]]:
        if data[start + size] != 0:
            raise InputError("the checkpoint's table is compressed, which seqlm does not read")
        allowance.spend_unpacked(size, "its table")
        return _block(data[start : start + size])

    if not data.endswith(_MAGIC):
        raise EOFError("its table has no footer")
    footer = Cursor(data[-_FOOTER:])
    for _, pointer in block(*[_varint(footer) for _ in range(4)][2:]):
        yield from block(*_varints(pointer))


def _block(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each key is stored without the beginning that it shares with the one before."""
    restarts = int.from_bytes(data[-4:], "little")
    stream, key = Cursor(data[: -4 * (restarts + 1)]), b""
    while not stream.at_end():
        shared, own, size = (_varint(stream) for _ in range(3))
        key = key[: min(shared, MAX_PATH_LENGTH)] + stream.take(own)
        yield key, stream.take(size)


def _message(data: bytes) -> Message:
    stream, fields = Cursor(data), defaultdict(list)
    while not stream.at_end():
        number, encoding = divmod(_varint(stream), 8)
        value: Any = _varint(stream) if encoding in (0, 2) else 0
        if encoding:
            value = stream.take({1: 8, 2: value, 5: 4}[encoding])
        fields[number].append(value)
    return fields


def _last(message: Message, number: int, default: Any = 0) -> Any:
    return message[number][-1] if message[number] else default


def _varint(stream: Cursor) -> int:
    value = 0
    for shift in range(0, 70, 7):
        more, bits = divmod(stream.take(1)[0], 128)
        value |= bits << shift
        if not more:
            return value
    raise ValueError("a number is too long")


def _varints(data: bytes) -> Iterator[int]:
    stream = Cursor(data)
    while not stream.at_end():
        yield _varint(stream)
