"""Open text as people really save it."""

import codecs
import io
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from seqlm.core.atomic import StrPath
from seqlm.core.errors import ArgumentError, InputError
from seqlm.text.sources import ByteSource

Source = StrPath | Iterable[str] | Iterable[bytes]
"""A path, "-" for standard input, an open file, or lines."""

MAX_LINE_LENGTH = 1 << 27
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_OTHER_FORMATS = {b"\x89HDF": "an HDF5 file", b"PK\x03\x04": "a zip archive", b"%PDF-": "a PDF"}


class TextFile:
    """An iterator over lines, without their line ends. `line_number` is that of the last one."""

    def __init__(
        self, name: str, content: ByteSource | Iterable[Any], encoding: str | None
    ) -> None:
        self.name, self.line_number = name, 0
        self.source = content if isinstance(content, ByteSource) else None
        self._waiting: deque[str] = deque()
        self._lacks_last_end = False
        if isinstance(content, ByteSource):
            self._blocks = self._decode(content, _choose_encoding(content.head, encoding))
        else:
            self._blocks = self._adopt(iter(content), encoding)

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        while not self._waiting:
            self._waiting.extend(next(self._blocks))
        self.line_number += 1
        return self._waiting.popleft()

    @property
    def unterminated(self) -> bool:
        """Whether the line just read ended the file without a line end, as if it was cut off."""
        return self._lacks_last_end and not self._waiting

    def blocks(self, characters: int = 1 << 18) -> Iterator[list[str]]:
        """Lists of lines with about so many characters, or fewer where a pipe has no more yet."""
        block, size = [], 0
        for line in self:
            block.append(line)
            size += len(line) + 1
            if size >= characters or (not self._waiting and self._would_wait()):
                yield block
                block, size = [], 0
        if block:
            yield block

    def error(self, message: str, line_number: int | None = None) -> InputError:
        """An error about a line, by default the last one read."""
        line_number = line_number or self.line_number
        where = f"{self.name}, line {line_number}" if line_number else self.name
        return InputError(f"{where}: {message}")

    def _would_wait(self) -> bool:
        return self.source is not None and self.source.would_wait()

    def _decode(self, source: ByteSource, encoding: str) -> Iterator[list[str]]:
        for signature, kind in _OTHER_FORMATS.items():
            if source.head.startswith(signature):
                raise self.error(f"expected text, found {kind}")
        decoder = codecs.getincrementaldecoder(encoding)()
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        unfinished: list[str] = []
        length, ended = 0, False
        while not ended:
            data, problem = source.read(), None
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeError as error:
                text, problem = _up_to_fault(error, encoding)
            if "\0" in text:
                text, problem = text[: text.index("\0")], "expected text, found a NUL byte"
            ended = not data or problem is not None
            *lines, rest = newlines.decode(text, final=ended).split("\n")
            if lines:
                lines[0], unfinished, length = "".join([*unfinished, lines[0]]), [], 0
            unfinished.append(rest)
            length += len(rest)
            if length > MAX_LINE_LENGTH:
                problem = f"a line may have {MAX_LINE_LENGTH} characters at most"
            if ended and not problem and (last := "".join(unfinished)).lstrip("\ufeff"):
                lines.append(last)
                self._lacks_last_end = True
            yield [line.lstrip("\ufeff") for line in lines]  # `cat` leaves marks on later lines too
            if problem:
                raise self.error(problem, self.line_number + 1)

    def _adopt(self, lines: Iterator[Any], encoding: str | None) -> Iterator[list[str]]:
        try:
            for line in lines:
                text = line.decode(encoding or "utf-8") if isinstance(line, bytes) else line
                if not isinstance(text, str):
                    raise self.error(f"expected text, found {text!r:.40}", self.line_number + 1)
                yield [text.lstrip("\ufeff").rstrip("\r\n")]
        except UnicodeDecodeError as error:
            raise InputError(f"{self.name}: {_up_to_fault(error, error.encoding)[1]}") from None


def _up_to_fault(error: UnicodeError, encoding: str) -> tuple[str, str]:
    """The text before a decoding error, and what to tell the user."""
    advice = f"not valid {encoding}; name the file's encoding with --encoding"
    if not isinstance(error, UnicodeDecodeError):
        return "", f"the text is {advice}"
    before = error.object[: error.start].decode(encoding, "replace")
    return before, f"byte 0x{error.object[error.start]:02x} is {advice}"


def _choose_encoding(head: bytes, requested: str | None) -> str:
    """A byte-order mark outranks the request, as one option covers all of a command's files."""
    if requested is not None:
        try:
            requested = codecs.lookup(requested).name
            "".encode(requested)  # refuses codecs such as base64
        except LookupError:
            raise ArgumentError(f"{requested!r} is not a known text encoding") from None
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    if requested in (None, "utf-16"):
        even, odd = head[:512:2], head[1:512:2]
        for encoding, zeros, others in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
            if zeros.count(0) > len(zeros) / 2 and others.count(0) < len(others) / 8:
                return encoding
    return {None: "utf-8", "utf-16": "utf-16-le"}.get(requested) or str(requested)


@contextmanager
def open_text(source: Source, encoding: str | None = None) -> Iterator[TextFile]:
    """Read lines from a path, "-", an open file or an iterable.

    Compression, a byte-order mark, UTF-16 and the kind of line end are told from the content.
    Otherwise the text is UTF-8, unless `encoding` names another. A file that was open stays open.
    """
    if isinstance(source, TextFile):
        yield source
        return
    with ExitStack() as stack:
        content: Any = source
        name = str(getattr(source, "name", "the text"))
        if isinstance(source, str) and source == "-":
            name, content = "standard input", getattr(sys.stdin, "buffer", sys.stdin)
        elif isinstance(source, str | os.PathLike):
            name, content = os.fspath(source), stack.enter_context(Path(source).open("rb"))
        elif hasattr(source, "readline") and not isinstance(source, Iterator):  # such as an mmap
            content = iter(lambda: source.readline() or None, None)
        if isinstance(content, io.RawIOBase | io.BufferedIOBase):
            content = ByteSource(content, name)
        yield TextFile(name, content, encoding)
