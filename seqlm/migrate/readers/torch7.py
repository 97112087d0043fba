"""Torch7's `.t7` files, binary or ASCII. A Lua function in one is passed over."""

import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from seqlm.core.state import as_text
from seqlm.migrate.checkpoint import Checkpoint, Module
from seqlm.migrate.limits import MAX_AXES, MAX_NAME_LENGTH, Allowance, check_nesting
from seqlm.migrate.readers.binary import Cursor
from seqlm.migrate.readers.pickled_tensors import strided_view
from seqlm.migrate.readers.word_lists import word_list

TORCH7 = rb"[\x03\x04]\0\0\0\x01\0\0\0|[34]\r?\n1\r?\n\d+\r?\n"

_NIL, _NUMBER, _STRING, _TABLE, _OBJECT, _BOOLEAN, _FUNCTION, *_SHARED_FUNCTIONS = range(9)
_ARRAY = re.compile(
    r"torch\.(?:Cuda)?(Byte|Char|Short|Int|Long|Half|Float|Double|)(Tensor|Storage)"
)
_DTYPES = {"Byte": "u1", "Char": "i1", "Short": "<i2", "Int": "<i4", "Long": "<i8"}
_DTYPES |= {"Half": "<f2", "Float": "<f4", "": "<f4", "Double": "<f8"}
_FIRST_KEYS = ("net", "modules")  # a module goes by its place in its container


@dataclass(eq=False)
class _Table:
    """A Lua table, or the fields of an object of the class `kind`."""

    kind: str = ""
    items: dict[Any, Any] = field(default_factory=dict)

    def __getitem__(self, key: str) -> Any:
        return self.items.get(key.encode())

    def listed(self) -> Iterator[Any]:
        number = 0
        while (number := number + 1) in self.items:
            yield self.items[number]


def read_torch7(file: BinaryIO, checkpoint: Checkpoint, allowance: Allowance) -> None:
    root, seen = _Parser(file.read(), allowance).parse(), set()
    pending = [("" if isinstance(root, _Table) else "arr_0", root, 0)]
    while pending:
        path, value, depth = pending.pop()
        check_nesting(depth)
        allowance.spend_unpacked(len(path), "its paths")
        if isinstance(value, np.ndarray) and value.size:
            checkpoint.add(path, value)
        elif isinstance(value, int | float | bytes):
            checkpoint.loose_values[path] = _plain(value)
        elif isinstance(value, _Table) and value not in seen:
            seen.add(value)
            members = _members(path, value, checkpoint)
            pending += [(_within(path, key), member, depth + 1) for key, member in members[::-1]]


def _within(path: str, key: object) -> str:
    return f"{path}/{key}" if path else str(key)


def _plain(value: Any) -> Any:
    return as_text(value) if isinstance(value, bytes) else value


def _members(path: str, table: _Table, checkpoint: Checkpoint) -> list[tuple[str, Any]]:
    """What lies below a table, once its words, its list of numbers or its module is recorded."""
    if tokens := word_list(table.items.items()):
        first = min(min(tokens), 1)  # Lua counts from 1
        checkpoint.word_lists[path] = {number - first: token for number, token in tokens.items()}
        return []
    listed = list(table.listed())
    if listed and len(listed) == len(table.items) and {*map(type, listed)} <= {int, float}:
        checkpoint.add(path, np.array(listed, "float64"))
        return []
    named = {
        str(_plain(key))[:MAX_NAME_LENGTH]: value
        for key, value in table.items.items()
        if not isinstance(key, _Table)
    }
    if table.kind:
        module = checkpoint.modules.setdefault(path, Module())
        module.kind = table.kind
        module.settings |= {k: _plain(v) for k, v in named.items() if isinstance(v, int | float)}
    if isinstance(nodes := table["forwardnodes"], _Table):
        return _graph(path, [node["data"] for node in nodes.listed()], checkpoint)
    return sorted(
        named.items(), key=lambda item: (item[0] not in _FIRST_KEYS, len(item[0]), item[0])
    )


def _graph(path: str, nodes: list[_Table], checkpoint: Checkpoint) -> list[tuple[str, Any]]:
    """An nngraph's nodes go by their numbers. One without a module joins or selects its inputs."""
    paths = {node: _within(path, number) for number, node in enumerate(nodes, 1)}
    for node in nodes:
        inputs = [paths[source] for source in (node["mapindex"] or _Table()).listed()]
        kind = "nngraph.Node" if node["module"] is None else ""
        checkpoint.modules[paths[node]] = Module(kind, {"select": node["selectindex"]}, inputs)
    return [(str(number), node["module"]) for number, node in enumerate(nodes, 1)]


class _Parser:
    def __init__(self, data: bytes, allowance: Allowance) -> None:
        self.stream, self.allowance, self.is_text = Cursor(data), allowance, data[:1].isdigit()
        self.known: dict[int, Any] = {}

    def parse(self) -> Any:
        """Each `yield` of `_value` asks for the next value, as a graph lies too deep to recurse."""
        stack, result = [self._value()], None
        while stack:
            try:
                stack[-1].send(result)
            except StopIteration as done:
                stack.pop()
                result = done.value
            else:
                stack.append(self._value())
                result = None
        return result

    def _value(self) -> Generator[None, Any, Any]:
        kind = self._integer()
        if kind == _NIL:
            return None
        if kind == _NUMBER:
            number = self._array(1, "<f8").item()
            return int(number) if number.is_integer() and abs(number) < 2**53 else number
        if kind == _STRING:
            return self._string()
        if kind == _BOOLEAN:
            return bool(self._integer())
        if kind not in (_TABLE, _OBJECT, _FUNCTION, *_SHARED_FUNCTIONS):
            raise ValueError(f"a value has the unknown type {kind}")
        index = -1 if kind == _FUNCTION else self._integer()
        if index in self.known and kind != _FUNCTION:
            return self.known[index]
        table = self.known[index] = _Table()
        if kind == _TABLE:
            for _ in range(self._integer()):
                key = yield
                table.items[_Table() if isinstance(key, np.ndarray) else key] = yield
        elif kind == _OBJECT:
            name = self._string()
            table.kind = as_text(self._string() if name.startswith(b"V ") else name)
            if match := _ARRAY.fullmatch(table.kind):
                self.known[index] = yield from self._numbers(_DTYPES[match[1]], match[2])
            elif isinstance(fields := (yield), _Table):
                table.items = fields.items
            else:
                raise ValueError(f"{table.kind:.60} saved itself in a form of its own")
        else:
            self._string()
            yield  # the function's upvalues
        return self.known[index]

    def _numbers(self, dtype: str, kind: str) -> Generator[None, Any, np.ndarray]:
        if kind == "Storage":
            return self._array(self._integer("<i8"), dtype)
        if (axes := self._integer()) > MAX_AXES:
            raise ValueError(f"a tensor claims {axes} axes")
        shape, strides = (self._array(axes, "<i8").tolist() for _ in range(2))
        offset, storage = self._integer("<i8") - 1, (yield)
        if storage is None or not axes:
            return np.zeros(0, dtype)
        return strided_view(storage.reshape(-1), offset, shape, strides, self.allowance)

    def _integer(self, dtype: str = "<i4") -> int:
        return self._array(1, dtype).item()

    def _string(self) -> bytes:
        return self._array(self._integer(), "u1").tobytes()

    def _array(self, count: int, dtype: str) -> np.ndarray:
        if count < 0:
            raise ValueError("a length is negative")
        size = np.dtype(dtype).itemsize
        if self.is_text and count and size > 1:
            return np.array(self.stream.readline().split(), dtype).reshape(count)
        array = np.frombuffer(self.stream.take(count * size), dtype).copy()
        if self.is_text and count:
            self.stream.readline()
        return array
