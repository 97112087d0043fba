"""The standard modules that hand out files and pipes, all of which took and gave `str`."""

import codecs
import io
import subprocess
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import IO, Any

from seqlm.compat.libraries import text
from seqlm.compat.libraries.pickling import binary
from seqlm.compat.libraries.text import Bytes, as_bytes, as_text
from seqlm.compat.python2.files import File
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
        return find(encoding)(getattr(stream, "buffer", stream), errors)

    return wrap


class _Stream(File):
    """Bytes from something that is open already."""

    def _open(self, name: Any, mode: str) -> IO[bytes]:
        return name


class StringIO(File):
    """A file in memory, which turns binary when it is given bytes."""

    def __init__(self, contents: bytes | str = "") -> None:
        super().__init__(contents, "r+b" if isinstance(contents, bytes) else "r+")

    def _open(self, name: Any, mode: str) -> IO[bytes]:
        return io.BytesIO(as_bytes(name))

    def write(self, data: bytes | str) -> int:
        if not isinstance(data, str):
            self.mode = "r+b"
        return super().write(data)

    def getvalue(self) -> Bytes | str:
        data = self.buffer.getvalue()  # type: ignore[attr-defined]
        return Bytes(data) if "b" in self.mode else as_text(data)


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

        def read(self, name: Any, pwd: Any = None) -> Bytes:
            return Bytes(super().read(name, pwd))

    return {"ZipFile": ZipFile}


def _codecs(module: ModuleType) -> dict[str, object]:
    wrappers = {f.__name__: partial(_recoding, f) for f in (codecs.getreader, codecs.getwriter)}
    return {**text.changes(module), **wrappers}


class Popen(subprocess.Popen[Any]):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for name, mode in {"stdin": "wb", "stdout": "rb", "stderr": "rb"}.items():
            if isinstance(pipe := getattr(self, name), io.BufferedIOBase):
                setattr(self, name, _Stream(pipe, mode, buffering=0))

    def communicate(self, input: Any = None, timeout: float | None = None) -> tuple[Any, Any]:
        output, errors = super().communicate(as_bytes(input), timeout)
        return as_text(output), as_text(errors)


def check_output(*arguments: Any, **options: Any) -> str:
    return as_text(subprocess.check_output(*arguments, **options))


CHANGES: dict[str, Changes] = {
    "StringIO": lambda _: {"StringIO": StringIO},
    "bz2": partial(_compressed, "BZ2File"),
    "cStringIO": lambda _: {"StringIO": StringIO},
    "codecs": _codecs,
    "gzip": partial(_compressed, "GzipFile"),
    "os": lambda _: {"fdopen": File},
    "subprocess": lambda _: {"Popen": Popen, "check_output": check_output},
    "tarfile": _tarfile,
    "tempfile": _temporary,
    "urllib.request": lambda _: {"urlopen": urlopen},
    "zipfile": _zipfile,
}
