"""A pickle machine that imports nothing and calls nothing.

`pickle.Unpickler` is not safe even with `find_class` replaced: it allocates whatever a memo index
or a length asks for, and hashing a deeply nested key overflows the C stack. Here a call becomes a
`Placeholder` that records it, and nothing is hashed.
"""

import codecs
import io
import pickletools
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from seqlm.core.errors import InputError
from seqlm.core.state import as_text
from seqlm.migrate.limits import MAX_PICKLE_STEPS
from seqlm.migrate.readers.binary import Cursor

DICT, PERSISTENT_ID = "dict", "persistent id"
_MOST_ATTRIBUTES = 64


class Name(str):
    """A class or function that the pickle refers to, as `module.name`."""


class Placeholder:
    """The object that calling `name(*args)` would have made, and what was then put in it."""

    __slots__ = ("args", "items", "name", "pairs", "state")

    def __init__(self, name: Any, args: Sequence[Any] = ()) -> None:
        self.name: str = name[:256] if isinstance(name, str) else "an unnamed callable"
        self.args = tuple(args)
        self.items: list[Any] = []
        self.pairs: list[tuple[Any, Any]] = []
        self.state: Any = None

    def entries(self) -> list[tuple[Any, Any]]:
        """The pairs of a dict. Python 2 passes those of an OrderedDict to the constructor."""
        if not self.takes_pairs():
            return self.pairs
        return [*(item if is_pair(item) else (None, item) for item in self.args[0]), *self.pairs]

    def takes_pairs(self) -> bool:
        one_list = len(self.args) == 1 and isinstance(self.args[0], list)
        return one_list and self.name.endswith("OrderedDict")


OnBuild = Callable[[Placeholder, Cursor], None]
"""Is shown each object that has got its state, and may read on from the stream."""


def is_pair(node: Any) -> bool:
    return isinstance(node, list | tuple) and len(node) == 2


def attribute(node: Any, name: str) -> Any:
    """An attribute of a library's own object, which has few. None if there is no such thing."""
    if isinstance(node, Placeholder) and isinstance(node.state, Placeholder):
        for key, value in node.state.pairs[:_MOST_ATTRIBUTES]:
            if key == (name.encode() if isinstance(key, bytes) else name):
                return value
    return None


class Steps:
    """Bounds the work that a pickle causes."""

    def __init__(self) -> None:
        self.left = MAX_PICKLE_STEPS

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise InputError(f"the pickle has more steps than the limit of {MAX_PICKLE_STEPS:,}")


def load_pickles(data: bytes, on_build: OnBuild | None = None) -> Any:
    """The pickle in `data` as lists, tuples, atoms and placeholders. Several make a tuple."""
    if b"numpy\r\n" in data or re.match(rb"\(+[dl]?p\d\r\n", data):
        is_windows_text = data.count(b"\n") == data.count(b"\r\n")  # from Python 2's text mode
        data = data.replace(b"\r\n", b"\n") if is_windows_text else data
    end = len(data[-64:].rstrip()) + max(len(data) - 64, 0)  # an editor may add a newline

    def load_all(shared_memo: bool) -> Any:
        unpickler = Unpickler(Cursor(data), on_build=on_build)
        values = [unpickler.load()]
        while unpickler.stream.tell() < end:
            values.append(unpickler.load(shared_memo))
        return values[0] if len(values) == 1 else tuple(values)

    try:
        return load_all(shared_memo=False)
    except _DanglingReference:
        # A Pickler that is used for several dumps refers back to the earlier ones.
        return load_all(shared_memo=True)


class _DanglingReference(ValueError):
    pass


def _line(stream: io.BytesIO) -> bytes:
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError("it ends in the middle of a value")
    return line[:-1]


def _quoted_bytes(stream: io.BytesIO) -> bytes:
    line = _line(stream)
    if len(line) < 2 or line[0] != line[-1] or line[0] not in b"'\"":
        raise ValueError("a string has no quotes")
    return codecs.escape_decode(line[1:-1])[0]


def _name(stream: io.BytesIO) -> Name:
    return Name(f"{as_text(_line(stream))}.{as_text(_line(stream))}")


# Python 2's strings hold the arrays' data, so they stay bytes. pickletools would decode them.
_ARGUMENT_READERS: dict[str, Callable[[Any], Any]] = {
    "STRING": _quoted_bytes,
    "SHORT_BINSTRING": pickletools.read_bytes1,
    "BINSTRING": pickletools.read_bytes4,
    "BYTEARRAY8": pickletools.read_bytes8,
    "GLOBAL": _name,
    "INST": _name,
    "PERSID": _line,
}
_OPCODES = {
    op.code.encode("latin-1"): (op.name, _ARGUMENT_READERS.get(op.name, op.arg and op.arg.reader))
    for op in pickletools.opcodes
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


class Unpickler:
    def __init__(
        self, stream: Cursor, steps: Steps | None = None, on_build: OnBuild | None = None
    ) -> None:
        self.stream, self.steps, self.on_build = stream, steps or Steps(), on_build
        self.persistent_ids: list[Any] = []
        self.stack: list[Any] = []
        self.marked: list[list[Any]] = []
        self.memo: dict[int, Any] = {}

    def load(self, shared_memo: bool = False) -> Any:
        """The next pickle in the stream."""
        self.stack, self.marked, self.memo = [], [], self.memo if shared_memo else {}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # of bad escapes in a string
            self._run_to_stop()
        return self.stack.pop()

    def _run_to_stop(self) -> None:
        while (code := self.stream.read(1)) != b".":
            if code not in _OPCODES:
                where = self.stream.tell() - 1
                raise ValueError(f"byte {where} is no opcode" if code else "it ends too soon")
            self.steps.spend(1)
            name, read = _OPCODES[code]
            self._execute(name, read(self.stream) if read else None)

    def _execute(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        match opcode:
            case "PUT" | "BINPUT" | "LONG_BINPUT":
                if not 0 <= argument < 2**32:
                    raise ValueError("a memo index is out of range")
                self.memo[argument] = stack[-1]
            case "MEMOIZE":
                self.memo[len(self.memo)] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                if argument not in self.memo:
                    raise _DanglingReference("it refers to a value that it lacks")
                stack.append(self.memo[argument])
            case "MARK":
                self.marked.append(stack)
                self.stack = []
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._pop(1) if opcode == "APPEND" else self._pop_marked()
                target = self.stack[-1]
                (target if isinstance(target, list) else target.items).extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._pop(2) if opcode == "SETITEM" else self._pop_marked()
                self.stack[-1].pairs.extend(zip(items[::2], items[1::2], strict=True))
            case "BUILD":
                state = stack.pop()
                if not isinstance(stack[-1], Placeholder):
                    raise ValueError("a plain value is given a state")
                stack[-1].state = state
                if self.on_build:
                    self.on_build(stack[-1], self.stream)
            case "POP" if stack:
                stack.pop()
            case "POP" | "POP_MARK":
                self._pop_marked()
            case "PROTO" | "FRAME" | "READONLY_BUFFER":
                pass
            case _:
                value = self._make(opcode, argument)
                self.stack.append(value)

    def _make(self, opcode: str, argument: Any) -> Any:
        match opcode:
            case "EMPTY_LIST" | "EMPTY_SET":
                return []
            case "LIST" | "FROZENSET":
                return self._pop_marked()
            case "TUPLE":
                return tuple(self._pop_marked())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._pop(int(opcode[-1])))
            case "EMPTY_DICT" | "DICT":
                items, made = self._pop_marked() if opcode == "DICT" else [], Placeholder(DICT)
                made.pairs.extend(zip(items[::2], items[1::2], strict=True))
                return made
            case "STACK_GLOBAL":
                return Name(".".join(part[:256] for part in self._pop(2)))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                name, args, *keywords = self._pop(3 if opcode == "NEWOBJ_EX" else 2)
                self.steps.spend(len(args))
                return _call(name, (*args, *keywords))
            case "INST":
                return _call(argument, self._pop_marked())
            case "OBJ":
                name, *args = self._pop_marked()
                return _call(name, args)
            case "PERSID" | "BINPERSID":
                self.persistent_ids += self._pop(1) if argument is None else [argument]
                match self.persistent_ids[-1]:
                    case ("module" | b"module", Name() as name, *_):  # a class, to old PyTorch
                        return name
                return Placeholder(PERSISTENT_ID, self.persistent_ids[-1:])
            case "EXT1" | "EXT2" | "EXT4":
                return Name(f"extension.{argument}")
            case "DUP":
                return self.stack[-1]
            case "NEXT_BUFFER":
                raise InputError("the pickle's arrays were saved outside it (out-of-band buffers)")
        return _CONSTANTS.get(opcode, argument)

    def _pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _pop_marked(self) -> list[Any]:
        items, self.stack = self.stack, self.marked.pop()
        return items


def _call(name: Any, args: Sequence[Any]) -> Placeholder:
    """Protocols 0 and 1 make an instance through a helper, which is given the class."""
    if not isinstance(name, Name | Placeholder):
        raise _DanglingReference("it calls a plain value")
    made = Placeholder(name, args)
    if made.name in ("copy_reg._reconstructor", "copyreg._reconstructor") and len(args) == 3:
        return Placeholder(args[0], () if args[2] is None else args[2:])
    return made
