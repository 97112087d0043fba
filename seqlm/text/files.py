"""Open text as people really save it, and files for results."""

import codecs
import gzip
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

from seqlm.core.atomic import StrPath, atomic_write
from seqlm.core.errors import ArgumentError, InputError
from seqlm.text.sources import ByteSource

Source = StrPath | Iterable[str] | Iterable[bytes]
"""A path, "-" for standard input, an open file, or lines."""

MAX_LINE_LENGTH = 1 << 27
_MARKED = ("utf-8-sig", "utf-16", "utf-32")
UNDECODED = re.compile("[\udc80-\udcff]")
_OTHER_FORMATS = {b"\x89HDF": "an HDF5 file", b"PK\x03\x04": "a zip archive", b"%PDF-": "a PDF"}
_MODEL = re.compile(
    rb"""\A(.{512}|.{1024}|.{2048})?\x89HDF | \APK\x03\x04 | \A\x93NUMPY | \A\x80[\x02-\x05]
    | (^|[(}\]]|q.)[ci](numpy|copy_?reg|theano)[\w.]*\r?\n\w+\r?\n  # a pickle as text
    | \\data\\\s+ngram\s+1\s*= | \Ammap\ lm\   # n-grams: ARPA, and KenLM's own
    | \Aversion:\ \d+\s+file\ format:  # Mikolov's rnnlm""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


class TextFile:
    """An iterator over lines, without their line ends. `open_text` makes one.

    `name` is the file's, and `line_number` is that of the line last read.
    """

    def __init__(
        self, name: str, content: ByteSource | Iterable[str | bytes], encoding: str | None
    ) -> None:
        self.name, self.line_number = name, 0
        self.source = content if isinstance(content, ByteSource) else None
        self.tolerated: re.Pattern[str] | None = None
        """Matches lines that may hold undecodable bytes, which then come as lone surrogates."""
        self.keeps_stray_cr = False
        """Whether, in a file that has LF, only that ends a line, as for `paste` and `wc`."""
        self._lacks_end = False
        self._encoding = _encoding(self.source.head if self.source else b"", encoding)
        self._lines = self._read(self.source) if self.source else map(self._adopt, content)

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        try:
            line = next(self._lines)
        except UnicodeError as error:
            raise InputError(f"{self.name}: {self._undecodable('the text')} ({error})") from None
        self.line_number += 1
        return bare(line)

    @property
    def unterminated(self) -> bool:
        """Whether the line just read ended the file without a line end, as if it was cut off."""
        return self._lacks_end

    def blocks(self, characters: int = 1 << 18) -> Iterator[list[str]]:
        """Lists of lines with about so many characters, or fewer where a pipe has no more yet."""
        block, size = [], 0
        for line in self:
            block.append(line)
            size += len(line) + 1
            if size >= characters or (self.source and self.source.would_wait(self.line_number)):
                yield block
                block, size = [], 0
        if block:
            yield block

    def error(self, message: str, line_number: int | None = None) -> InputError:
        """An `InputError` that names the file and a line, by default the last one read."""
        line_number = line_number or self.line_number
        where = f"{self.name}, line {line_number}" if line_number else self.name
        return InputError(f"{where}: {message}")

    def _read(self, source: ByteSource) -> Iterator[str]:
        for signature, kind in _OTHER_FORMATS.items():
            if source.head.startswith(signature):
                raise self.error(f"expected text, found {kind}")
        only_lf = self.keeps_stray_cr and "\n" in source.head.decode(self._encoding, "replace")
        text = io.TextIOWrapper(
            source, self._encoding, "surrogateescape", "\n" if only_lf else None
        )
        while (line := text.readline(MAX_LINE_LENGTH + 1)).lstrip("\ufeff"):
            self._lacks_end = not line.endswith("\n")
            if problem := self._problem(line):
                raise self.error(problem, self.line_number + 1)
            yield line

    def _problem(self, line: str) -> str | None:
        if self._lacks_end and len(line) > MAX_LINE_LENGTH:
            return f"a line may have {MAX_LINE_LENGTH} characters at most"
        if "\0" in line:
            return "expected text, found a NUL byte"
        if line.isascii() or not (fault := UNDECODED.search(line)):
            return None
        if self.tolerated and self.tolerated.match(line):
            return None
        return self._undecodable(f"byte 0x{ord(fault[0]) & 0xFF:02x}")

    def _adopt(self, line: object) -> str:
        text = line.decode(self._encoding) if isinstance(line, bytes) else line
        if not isinstance(text, str):
            raise self.error(f"expected text, found {text!r:.40}", self.line_number + 1)
        return text

    def _undecodable(self, what: str) -> str:
        return f"{what} is not valid {self._encoding}; name the file's encoding with --encoding"


def bare(line: str) -> str:
    """Without its line end, or a byte-order mark, which `cat` leaves on later lines too."""
    return line.lstrip("\ufeff").rstrip("\r\n")


def _encoding(head: bytes, requested: str | None) -> str:
    """A byte-order mark outranks the request, as one option covers all of a command's files."""
    found = json.detect_encoding(head)  # which tells the Unicode encodings apart in any text
    if requested is None:
        return found
    requested = text_encoding(requested)
    return found if found in _MARKED or found.startswith(requested) else requested


def text_encoding(name: str) -> str:
    """The usual name of an encoding."""
    try:
        "".encode(name)  # refuses codecs such as base64
        return codecs.lookup(name).name
    except LookupError:
        raise ArgumentError(f"{name!r} is not a known text encoding") from None


@contextmanager
def open_text(source: Source, encoding: str | None = None) -> Iterator[TextFile]:
    """In a `with` statement, read lines from a path, "-", an open file or a list of lines.

    Compression, a byte-order mark, UTF-16 and the kind of line end are told from the content.
    Otherwise the text is UTF-8, unless `encoding` names another. A file that was open stays open.

    >>> with open_text(io.BytesIO("one\\r\\ntwo".encode("utf-16"))) as file:
    ...     list(file)
    ['one', 'two']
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
        is_binary = isinstance(content, io.RawIOBase | io.BufferedIOBase)
        yield TextFile(name, ByteSource(content, name) if is_binary else content, encoding)


@contextmanager
def open_output(target: StrPath | TextIO) -> Iterator[TextIO]:
    """Write UTF-8 to "-" or to a path, compressed if that ends in .gz.

    A regular file is replaced only when the block ends without an error, and a model never is.
    """
    if target == "-":
        target = sys.stdout
        if isinstance(target, io.TextIOWrapper):
            target.reconfigure(encoding="utf-8")
    if not isinstance(target, str | os.PathLike):
        yield target
        return
    path = Path(target)
    in_place = is_device(path) or (path.exists() and not path.is_file())
    with ExitStack() as stack:
        if in_place:
            file: BinaryIO = stack.enter_context(path.open("ab"))
        else:
            refuse_model(path)
            file = stack.enter_context(atomic_write(path))
            stack.callback(refuse_model, path)  # a trainer may have made one meanwhile
        if path.suffix == ".gz":
            file = cast(BinaryIO, stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))
        text = io.TextIOWrapper(file, "utf-8", newline="\n")
        stack.callback(text.detach)
        yield text


def is_device(path: StrPath) -> bool:
    """These are only appended to."""
    return Path(path).absolute().parent in (Path("/dev"), Path("/dev/fd"))


def refuse_model(path: StrPath, *, allow_binary: bool = False) -> None:
    """Raise `ArgumentError` if an output must not go to `path`, for what the file now holds.

    Many checkpoints have no signature, so only text is safe to replace. For a picture, which takes
    the place of another, `allow_binary`.
    """
    if is_device(path) or not Path(path).is_file():
        return
    with Path(path).open("rb") as file:
        try:
            head = ByteSource(file, os.fspath(path)).head
        except InputError:  # what a crash left of a compressed output
            return
    if _MODEL.search(head):
        raise ArgumentError(f"{path} holds a model, which no output replaces; name another file")
    if not allow_binary and "\0" in head.decode(json.detect_encoding(head), "replace"):
        raise ArgumentError(f"{path} is not text, and may be a model; name another, or delete it")
