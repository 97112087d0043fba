"""Python 2's files, which made no difference between text and bytes."""

import builtins
from collections.abc import Iterable
from typing import IO, Any

from seqlm.compat.libraries.text import Bytes, as_bytes, as_text


class File:
    """Takes text and bytes, and gives its lines as text. With "b", `read` gives bytes."""

    def __init__(self, name: Any, mode: str = "r", buffering: int = -1) -> None:
        plain = "".join(letter for letter in mode if letter not in "Ubt") or "r"
        self.buffer, self.mode = self._open(name, f"{plain}b"), mode
        self._flushes = buffering in (0, 1)

    def _open(self, name: Any, mode: str) -> IO[bytes]:
        return builtins.open(name, mode)  # noqa: PTH123

    def _text(self, data: bytes) -> str:
        return as_text(data.replace(b"\r\n", b"\n") if "U" in self.mode else data)

    def read(self, size: int = -1) -> bytes | str:
        data = self.buffer.read(size)
        return data if "b" in self.mode else self._text(data)

    def read_string(self, size: int = -1) -> Bytes | str:
        """What Python 2 code gets for `read`."""
        data = self.read(size)
        return Bytes(data) if isinstance(data, bytes) else data

    def read_text_line(self, size: int = -1) -> str:
        return self._text(self.buffer.readline(size))

    def readline(self, size: int = -1) -> bytes | str:
        """For libraries, which expect bytes with "b". Python 2 code gets `read_text_line`."""
        return self.buffer.readline(size) if "b" in self.mode else self.read_text_line(size)

    def readlines(self, size: int = -1) -> list[str]:
        return [self._text(line) for line in self.buffer.readlines(size)]

    def write(self, data: bytes | str) -> int:
        count = self.buffer.write(as_bytes(data))
        if self._flushes:
            self.buffer.flush()
        return count

    def writelines(self, lines: Iterable[bytes | str]) -> None:
        for line in lines:
            self.write(line)

    def __iter__(self) -> "File":
        return self

    def __next__(self) -> str:
        if line := self.read_text_line():
            return line
        raise StopIteration

    def __enter__(self) -> "File":
        return self

    def __exit__(self, *error: object) -> None:
        self.buffer.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("buffer"), name)


def open(name: Any, mode: str = "r", buffering: int = -1, **options: Any) -> Any:
    """Only code for both Pythons gives `options`, when it has found itself on Python 3."""
    opener: Any = builtins.open if options else File
    return opener(name, mode, buffering, **options)
