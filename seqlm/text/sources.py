"""The bytes of a file or a pipe, decompressed if they need it."""

import io
import select
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO, cast

from seqlm.core.errors import InputError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_CHUNK = 1 << 18


class ByteSource(io.BufferedIOBase):
    """Reads on from where `file` stands, and leaves it open. `head` is how the content starts."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        from xopen import xopen

        self.name, self._stored = name, _Stored(file)
        nameless = io.BufferedReader(self._stored, _CHUNK)  # xopen would trust a name's suffix
        self._content = cast(io.BufferedReader, xopen(nameless, "rb", threads=0))
        self.compressed = self._content is not nameless
        self.head = self._explaining(self._content.peek, _CHUNK)

    @property
    def position(self) -> int:
        """How much of the file, as it is stored, has been read."""
        return self._stored.position

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        return self._explaining(self._content.read, size)

    def read1(self, size: int = -1) -> bytes:
        return self._explaining(self._content.read1, size)

    def readline(self, size: int | None = -1) -> bytes:
        return self._explaining(self._content.readline, size)

    def would_wait(self, lines_taken: int) -> bool:
        """Whether the next line has yet to come from whoever writes to the pipe."""
        if self.compressed or lines_taken < self._stored.line_ends:
            return False
        try:
            return not select.select([self._stored.file], [], [], 0.002)[0]
        except (OSError, TypeError, ValueError):  # a file in memory
            return False

    def _explaining(self, read: Callable[[int], bytes], size: int | None) -> bytes:
        try:
            return read(-1 if size is None else size)
        except Exception as error:  # each decompressor has a class of its own
            if not self.compressed or getattr(error, "errno", None):
                raise
            problem = f"the compressed file is cut off or damaged: {error}"
            raise InputError(f"{self.name}: {problem}") from None


class _Stored(io.RawIOBase):
    """Gives bytes as soon as there are any, and counts them."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.position, self.line_ends = file, 0, 0
        self._read_some, self._ended = getattr(file, "read1", file.read), False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = b"" if self._ended else self._read_some(len(view))
        self._ended = not data  # a terminal would wait for a second Ctrl-D
        view[: len(data)] = data
        self.position += len(data)
        self.line_ends += data.count(b"\n")
        return len(data)
