"""TensorFlow's checkpoints: a LevelDB table of protocol buffers, one for each variable.

An `.index` points into its `.data` shards. The first format, a lone `.ckpt`, holds the values too.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from seqlm.core.errors import InputError
from seqlm.core.state import as_text
from seqlm.migrate.checkpoint import Checkpoint, SavedObject, array_from_bytes
from seqlm.migrate.limits import MAX_PATH_LENGTH, Allowance
from seqlm.migrate.readers.binary import BFLOAT16, Cursor, read_beside, widened

Message = dict[int, list[Any]]
"""The values of each field, by its number in TensorFlow's .proto files."""

Extents = list[tuple[int, int]]
"""Where a part starts on each axis, and its length, which is -1 for the whole axis."""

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

    table = dict(entries)
    if graph := table.get(b"_CHECKPOINTABLE_OBJECT_GRAPH"):
        checkpoint.object_graph = _objects(_message(graph), shard)
    # A key that starts with a zero byte is a part of a partitioned variable.
    variables = {as_text(key): key for key in table if not key.startswith(b"\0")}
    for name in _slots_last(variables):
        entry = _message(table[variables[name]])
        if _last(entry, 1) not in _DTYPES:
            checkpoint.leave_out("not numbers", name)
        elif entry[7]:
            whole = _zeros(name, entry, _last(entry, 1), allowance)
            extents = [_extents(part) for part in entry[7]]
            parts = (_message(table[_part_key(variables[name], e)]) for e in extents)
            values = (_values(name, part, shard, allowance) for part in parts)
            checkpoint.add(name, widened(_filled(name, whole, zip(extents, values, strict=True))))
        else:
            checkpoint.add(name, widened(_values(name, entry, shard, allowance)))
    if _crc32c() is None:
        checkpoint.notes.append("without the google-crc32c package, no checksum was verified")


def _slots_last(names: Collection[str]) -> list[str]:
    """`W/Adam` cannot lie under the array `W`, and must not take another variable's name."""
    return sorted(names, key=lambda name: name.rpartition("/")[0] in names)


def _values(
    name: str, entry: Message, shard: Callable[[int], bytes], allowance: Allowance
) -> np.ndarray:
    shape, dtype = _shape(entry), np.dtype(_DTYPES[_last(entry, 1)])
    size, start = allowance.spend_array(shape, dtype, name), _last(entry, 4)
    data = shard(_last(entry, 3))[start : start + size]
    array = array_from_bytes(data, shape, dtype)
    _verify(data, _last(entry, 6, bytes(4)), name)
    return array


@cache
def _crc32c() -> Callable[[bytes], int] | None:
    """tools/convert_state.py runs without it."""
    return import_module("google_crc32c").value if find_spec("google_crc32c") else None


def _verify(data: bytes, stored: bytes, what: str) -> None:
    """LevelDB stores a checksum rotated, and with a constant added."""
    if checksum := _crc32c():
        own = checksum(data)
        if ((own >> 15 | own << 17) + 0xA282EAD8) % 2**32 != int.from_bytes(stored, "little"):
            raise ValueError(f"{what} does not match its checksum")


def _extents(part: bytes) -> Extents:
    return [(_last(axis, 1), _last(axis, 2, -1)) for axis in map(_message, _message(part)[1])]


def _part_key(name: bytes, extents: Extents) -> bytes:
    """In TensorFlow's ordered code, a number of n bytes starts with n ones."""
    key = b"\0" + name + b"\0\x01" + (bytes([1, len(extents)]) if extents else b"\0")
    for number in (number for extent in extents for number in extent):
        size = number.bit_length() // 7 + 1
        key += b"\x7f" if number < 0 else (number | (2**size - 1) << 7 * size).to_bytes(size, "big")
    return key


def _zeros(name: str, entry: Message, kind: int, allowance: Allowance) -> np.ndarray:
    allowance.spend_array(shape := _shape(entry), dtype := np.dtype(_DTYPES[kind]), name)
    return np.zeros(shape, dtype)


def _filled(
    name: str, whole: np.ndarray, parts: Iterable[tuple[Extents, np.ndarray]]
) -> np.ndarray:
    covered = np.zeros(whole.shape, bool)
    for extents, values in parts:
        place = (*(slice(a, None if size < 0 else a + size) for a, size in extents), ...)
        whole[place], covered[place] = values.reshape(whole[place].shape), True
    if not covered.all():
        raise ValueError(
            f"a part of {name} is missing; a sharded checkpoint has it in another file"
        )
    return whole


def _read_first_format(
    meta: Message,
    entries: Iterator[tuple[bytes, bytes]],
    checkpoint: Checkpoint,
    allowance: Allowance,
) -> None:
    described = {as_text(_last(tensor, 1)): tensor for tensor in map(_message, meta[1])}
    slices = (_message(_last(_message(value), 2, b"")) for _, value in entries)
    variables = defaultdict(list)
    for saved in slices:
        variables[as_text(_last(saved, 1))].append(saved)
    for name in _slots_last(variables):
        if (kind := _last(described[name], 3)) not in _VALUE_FIELDS:
            checkpoint.leave_out("of a rare type", name)
            continue
        whole = _zeros(name, described[name], kind, allowance)
        parts = ((_extents(_last(p, 2, b"")), _listed_values(p, kind)) for p in variables[name])
        checkpoint.add(name, _filled(name, whole, parts))


def _listed_values(saved: Message, kind: int) -> np.ndarray:
    data = b"".join(_message(_last(saved, 3, b""))[_VALUE_FIELDS[kind]])
    if (dtype := np.dtype(_DTYPES[kind])).kind == "i":
        return np.array(list(_varints(data)), "uint64").astype(dtype)
    return np.frombuffer(data, dtype)


def _shape(entry: Message) -> list[int]:
    return [_last(_message(axis), 1) for axis in _message(_last(entry, 2, b""))[2]]


def _table(data: bytes, allowance: Allowance) -> Iterator[tuple[bytes, bytes]]:
    """The keys and values in order. The footer points to a block that points to all the others."""

    def block(start: int, size: int) -> Iterator[tuple[bytes, bytes]]:
        if data[start + size] != 0:
            raise InputError("the checkpoint's table is compressed, which seqlm does not read")
        allowance.spend_unpacked(size, "its table")
        _verify(
            data[start : start + size + 1], data[start + size + 1 : start + size + 5], "its table"
        )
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


def _objects(entry: Message, shard: Callable[[int], bytes]) -> list[SavedObject]:
    """From the one string of a tensor, which follows its length and a checksum of that."""
    start = _last(entry, 4)
    stream = Cursor(shard(_last(entry, 3))[start : start + _last(entry, 5)])
    length, _ = _varint(stream), stream.take(4)
    objects = []
    for node in map(_message, _message(stream.take(length))[1]):
        children = {as_text(_last(child, 2)): _last(child, 1) for child in map(_message, node[1])}
        keys = [as_text(_last(value, 3, b"")) for value in map(_message, node[2])]
        objects.append(SavedObject(children, next((k for k in keys if "VARIABLE" in k), "")))
    return objects
