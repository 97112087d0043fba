"""Python 2's files, which made no difference between text and bytes."""

import builtins
import io
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import IO, Any

from seqlm.compat.libraries.text import as_bytes, as_str, as_text
from seqlm.compat.python2.strings import Unicode, as_unicode


class _Wrapper:
    """What it does not have is its `buffer`'s."""

    buffer: Any

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: object) -> None:
        self.buffer.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("buffer"), name)


class File(_Wrapper):
    """Takes text and bytes, and gives Python 2 code `str`.

    A current library that calls `read` or `readline` gets bytes with "b", and otherwise text.
    """

    def __init__(self, name: Any, mode: str = "r", buffering: int = -1) -> None:
        plain = "".join(letter for letter in mode if letter not in "Ubt") or "r"
        self.buffer, self.mode = self._open(name, f"{plain}b"), mode
        self._flushes = buffering in (0, 1)
        if "U" in mode:
            self.buffer = io.BufferedReader(_UniversalNewlines(self.buffer))

    def _open(self, name: Any, mode: str) -> IO[bytes]:
        return builtins.open(name, mode)  # noqa: PTH123

    def read(self, size: int = -1) -> bytes | str:
        data = self.buffer.read(size)
        return data if "b" in self.mode else as_text(data)

    def readline(self, size: int = -1) -> bytes | str:
        line = self.buffer.readline(size)
        return line if "b" in self.mode else as_text(line)

    def read_str(self, size: int = -1) -> str:
        return str(self.buffer.read(size), "ascii", "surrogateescape")

    def readline_str(self, size: int = -1) -> str:
        return str(self.buffer.readline(size), "ascii", "surrogateescape")

    def readlines(self, size: int = -1) -> list[str]:
        return [*map(as_str, self.buffer.readlines(size))] if size > 0 else list(self)

    def write(self, data: bytes | str) -> int:
        count = self.buffer.write(as_bytes(data))
        if self._flushes:
            self.buffer.flush()
        return count

    def writelines(self, lines: Iterable[bytes | str]) -> None:
        for line in lines:
            self.write(line)

    def __iter__(self) -> Iterator[str]:
        """This runs no Python for a line, and shares its place with the file."""
        return map(bytes.decode, self.buffer, repeat("ascii"), repeat("surrogateescape"))

    def __next__(self) -> str:
        if line := self.readline_str():
            return line
        raise StopIteration


class _UniversalNewlines(io.RawIOBase):
    """The mode "U", in which any end of a line was read as a line feed."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._text, self.name = io.TextIOWrapper(stream, "latin-1"), getattr(stream, "name", None)

    def readinto(self, target: Any) -> int:
        data = self._text.read(len(target)).encode("latin-1")
        target[: len(data)] = data
        return len(data)

    def seek(self, position: int, whence: int = 0) -> int:
        return self._text.seek(position, whence)

    def close(self) -> None:
        self._text.close()
        super().close()

    def readable(self) -> bool:
        return True

    seekable = readable


class UnicodeFile(_Wrapper):
    """A text stream of `codecs` or `io`, which gave `unicode`."""

    def __init__(self, stream: Any) -> None:
        self.buffer = stream

    def read(self, *size: int) -> Unicode:
        return Unicode(self.buffer.read(*size))

    def readline(self, *size: int) -> Unicode:
        return Unicode(self.buffer.readline(*size))

    def readlines(self, *size: int) -> list[Unicode]:
        return [*map(Unicode, self.buffer.readlines(*size))]

    def write(self, text: str) -> Any:
        return self.buffer.write(as_unicode(text))

    def __iter__(self) -> Iterator[Unicode]:
        return map(Unicode, self.buffer)

    def __next__(self) -> Unicode:
        return Unicode(next(self.buffer))


def open(name: Any, mode: str = "r", buffering: int = -1, **options: Any) -> Any:
    """Only code for both Pythons gives `options`, when it has found itself on Python 3."""
    opener: Any = builtins.open if options else File
    return opener(name, mode, buffering, **options)
