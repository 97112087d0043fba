"""The bytes of a file or a pipe, decompressed if they need it."""

import bz2
import gzip
import io
import lzma
import os
import re
import select
import stat
import zlib
from collections.abc import Callable
from typing import Any

from seqlm.core.errors import InputError

_CHUNK = 1 << 18
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_LONGEST_SIGNATURE = 10


class ByteSource:
    """Gives bytes as soon as there are any. `head` is the first chunk, for telling the format."""

    def __init__(self, file: Any, name: str) -> None:
        self.name = name
        self._raw = _Replay(file)
        self._read: Callable[[int], bytes] = self._raw.read
        for signature, decompressor in _DECOMPRESSORS.items():
            if re.match(signature, self._raw.start):
                self._read = decompressor(io.BufferedReader(self._raw)).read
        self.size = _size(file)
        self._unread = b""
        self.head = self._unread = self.read()

    @property
    def position(self) -> int:
        """How much of the file, as it is stored, has been read."""
        return self._raw.position

    def read(self) -> bytes:
        """The next chunk, which is empty only at the end."""
        if self._unread:
            chunk, self._unread = self._unread, b""
            return chunk
        try:
            return self._read(_CHUNK)
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(
                f"{self.name}: the compressed file is cut off or damaged: {error}"
            ) from None

    def would_wait(self) -> bool:
        """Whether `read` would have to wait for whoever writes to the pipe."""
        if self._unread or self.size is not None:
            return False
        try:
            return not select.select([self._raw.file], [], [], 0.002)[0]
        except (OSError, TypeError, ValueError):  # a file in memory
            return False


class _Replay(io.RawIOBase):
    """Looks at the start of a file that cannot be rewound, and still gives all of it."""

    def __init__(self, file: Any) -> None:
        self.file, self.position = file, 0
        self._read_some = getattr(file, "read1", file.read)
        self.start = more = self._read_some(_CHUNK)
        while more and len(self.start) < _LONGEST_SIGNATURE and b"\n" not in self.start:
            more = self._read_some(_CHUNK)
            self.start += more
        self._ended = not more

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.start[self.position : self.position + len(buffer)]
        if not data and not self._ended:  # a terminal would wait for a second Ctrl-D
            data = self._read_some(len(buffer))
            self._ended = not data
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)


def _size(file: Any) -> int | None:
    try:
        status = os.fstat(file.fileno())
    except (AttributeError, OSError, ValueError):
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
