"""The standard modules that hand out files and pipes, all of which took and gave `str`."""

import codecs
import io
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import IO, Any

from seqlm.compat.helpers import helper
from seqlm.compat.libraries.pickling import binary
from seqlm.compat.libraries.text import as_bytes, as_str, as_text
from seqlm.compat.python2.files import File, UnicodeFile
from seqlm.compat.python2.strings import Unicode, decode, encode, has_bytes, is_unicode
from seqlm.compat.views import Changes


def _compressed(name: str, module: ModuleType) -> dict[str, object]:
    class CompressedFile(File):
        def __init__(
            self, filename: Any = None, mode: str = "rb", *level: int, **named: Any
        ) -> None:
            named = {key: binary(value) for key, value in named.items()}
            self._opener = lambda mode: getattr(module, name)(
                binary(filename), mode, *level, **named
            )
            super().__init__(filename, mode if "t" in mode else f"{mode}b")

        def _open(self, name: Any, mode: str) -> IO[bytes]:
            return self._opener(mode)

    return {name: CompressedFile, "open": CompressedFile}


def _temporary(module: ModuleType) -> dict[str, object]:
    class TemporaryFile(File):
        def __init__(self, mode: str = "w+b", bufsize: int = -1, *rest: Any, **named: Any) -> None:
            self._opener = lambda mode: module.NamedTemporaryFile(
                mode, -1, None, None, *rest, **named
            )
            super().__init__(None, mode, bufsize)

        def _open(self, name: Any, mode: str) -> IO[bytes]:
            return self._opener(mode)

    return {"NamedTemporaryFile": TemporaryFile, "TemporaryFile": TemporaryFile}


def _recoding(find: Callable[[str], Any], encoding: str) -> Callable[..., Any]:
    """As in `sys.stdout = codecs.getwriter("utf-8")(sys.stdout)`."""

    def wrap(stream: Any, errors: str = "strict") -> Any:
        if isinstance(stream, io.TextIOWrapper):
            stream.flush()
        return UnicodeFile(find(encoding)(binary(stream), errors))

    return wrap


class _Stream(File):
    """Bytes from something that is open already."""

    def _open(self, name: Any, mode: str) -> IO[bytes]:
        return name


class StringIO(File):
    """A file in memory. It is binary to libraries once it holds more than text."""

    def __init__(self, contents: bytes | str = "") -> None:
        super().__init__(b"", "r+")
        self._is_unicode = False
        self.write(contents)
        self.buffer.seek(0)

    def _open(self, name: Any, mode: str) -> IO[bytes]:
        return io.BytesIO()

    def write(self, data: bytes | str) -> int:
        if not isinstance(data, str) or has_bytes(data) or "\0" in data:
            self.mode = "r+b"
        self._is_unicode |= is_unicode(data)
        return super().write(data)

    def _as_written(self, data: str) -> str:
        return decode(data, "utf-8") if self._is_unicode else data

    def getvalue(self) -> str:
        return self._as_written(as_str(self.buffer.getvalue()))

    def read_str(self, size: int = -1) -> str:
        if not self._is_unicode or size < 0:
            return self._as_written(super().read_str(size))
        start = self.buffer.tell()
        text = decode(self.buffer.read(4 * size), "utf-8", "ignore")[:size]
        self.buffer.seek(start + len(as_bytes(text)))
        return text

    def readline_str(self, size: int = -1) -> str:
        return self._as_written(super().readline_str(size))

    def __iter__(self) -> Iterator[str]:
        return map(self._as_written, super().__iter__())


def urlopen(*arguments: Any, **options: Any) -> File:
    return _Stream(import_module("urllib.request").urlopen(*arguments, **options), "rb")


def _tarfile(module: Any) -> dict[str, object]:
    class TarFile(module.TarFile):
        def extractfile(self, member: Any) -> File | None:
            found = super().extractfile(member)
            return found and _Stream(found, "rb")

    return {"TarFile": TarFile, "open": TarFile.open}


def _zipfile(module: Any) -> dict[str, object]:
    class ZipFile(module.ZipFile):
        def open(self, name: Any, mode: str = "r", *arguments: Any, **options: Any) -> File:
            return _Stream(super().open(name, mode[0], *arguments, **options), f"{mode}b")

        def read(self, name: Any, pwd: Any = None) -> str:
            return as_str(super().read(name, pwd))

        def writestr(self, name: Any, data: Any, *arguments: Any) -> None:
            super().writestr(as_text(name), as_bytes(data), *arguments)

    return {"ZipFile": ZipFile}


def _open_coded(
    filename: Any,
    mode: str = "rb",
    encoding: str | None = None,
    errors: str = "strict",
    buffering: int = -1,
) -> Any:
    if encoding is None:
        return File(filename, mode)
    info, stream = codecs.lookup(encoding), File(filename, mode.replace("U", "")).buffer
    coded: Any = codecs.StreamReaderWriter(stream, info.streamreader, info.streamwriter, errors)
    coded.encoding = encoding
    return UnicodeFile(coded)


def _codecs(module: ModuleType) -> dict[str, object]:
    wrappers = {f.__name__: partial(_recoding, f) for f in (codecs.getreader, codecs.getwriter)}
    marks = {name: as_str(mark) for name, mark in vars(codecs).items() if name.startswith("BOM")}
    return {**wrappers, **marks, "decode": decode, "encode": encode, "open": _open_coded}


def _io(module: ModuleType) -> dict[str, object]:
    class BytesIO(io.BytesIO):
        def __init__(self, initial_bytes: Any = b"") -> None:
            super().__init__(as_bytes(initial_bytes))

    def open(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        if "b" in mode:
            return File(file, mode)
        return UnicodeFile(module.open(file, mode.replace("U", "") or "r", *arguments, **options))

    def buffered(kind: Any, raw: Any, *size: int) -> File:
        return _Stream(kind(binary(raw), *size), "rb")

    return {
        "BufferedReader": partial(buffered, io.BufferedReader),
        "BytesIO": BytesIO,
        "open": open,
    }


class Popen(subprocess.Popen[Any]):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for name, mode in {"stdin": "wb", "stdout": "rb", "stderr": "rb"}.items():
            if isinstance(pipe := getattr(self, name), io.BufferedIOBase):
                setattr(self, name, _Stream(pipe, mode, buffering=0))

    def communicate(self, input: Any = None, timeout: float | None = None) -> tuple[Any, Any]:
        output, errors = super().communicate(as_bytes(input), timeout)
        return as_str(output), as_str(errors)


def check_output(*arguments: Any, **options: Any) -> str:
    return as_str(subprocess.check_output(*arguments, **options))


@helper
def start() -> None:
    """Before a Python 2 script's first line: its arguments and its standard streams are bytes."""
    script = sys._getframe(1)
    if script.f_globals.get("__name__") != "__main__" or script.f_code.co_filename == "<string>":
        return
    sys.argv[:] = map(as_str, sys.argv)
    if sys.stdin is sys.__stdin__:
        sys.stdin = sys.stdin and _Stream(binary(sys.stdin))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="surrogateescape")


def _as_typed(path: Any, names: Iterable[str]) -> list[str]:
    """The names of files had the type of the path that was asked for."""
    return [*map(Unicode if is_unicode(path) else as_str, names)]


def _os(module: Any) -> dict[str, object]:
    def walk(top: Any, *arguments: Any, **options: Any) -> Iterator[Any]:
        for folder, folders, files in module.walk(top, *arguments, **options):
            folders[:] = _as_typed(top, folders)  # the script may prune this list
            yield *_as_typed(top, [folder]), folders, _as_typed(top, files)

    return {
        "fdopen": File,
        "listdir": lambda path: _as_typed(path, module.listdir(path)),
        "urandom": lambda count: as_str(module.urandom(count)),
        "walk": walk,
    }


def _fileinput(module: Any) -> dict[str, object]:
    class FileInput(module.FileInput):
        def __init__(
            self, files: Any = None, inplace: bool = False, *rest: Any, **named: Any
        ) -> None:
            super().__init__(files, inplace, *rest, **{"mode": "r" if inplace else "rb", **named})
            module._state = self  # for the functions, such as `lineno`

        def __next__(self) -> str:
            return as_str(super().__next__())

    return {"FileInput": FileInput, "input": FileInput}


CHANGES: dict[str, Changes] = {
    "StringIO": lambda _: {"StringIO": StringIO},
    "bz2": partial(_compressed, "BZ2File"),
    "cStringIO": lambda _: {"StringIO": StringIO},
    "codecs": _codecs,
    "fileinput": _fileinput,
    "glob": lambda m: {"glob": lambda pattern: _as_typed(pattern, m.glob(as_text(pattern)))},
    "gzip": partial(_compressed, "GzipFile"),
    "io": _io,
    "linecache": lambda m: {"getline": lambda *given: as_str(m.getline(*given))},
    "os": _os,
    "subprocess": lambda _: {"Popen": Popen, "check_output": check_output},
    "tarfile": _tarfile,
    "tempfile": _temporary,
    "urllib.request": lambda _: {"urlopen": urlopen},
    "zipfile": _zipfile,
}
