"""The standard modules that hand out files and pipes, all of which took and gave `str`."""

import codecs
import io
import subprocess
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import IO, Any

from seqlm.compat.python2.files import File
from seqlm.compat.python2.strings import as_bytes, as_text
from seqlm.compat.views import Changes


def _compressed(name: str, module: ModuleType) -> dict[str, object]:
    class CompressedFile(File):
        def __init__(
            self, filename: Any = None, mode: str = "rb", *level: int, **named: Any
        ) -> None:
            self._opener = lambda mode: getattr(module, name)(filename, mode, *level, **named)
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


class _Pipe(File):
    def _open(self, name: Any, mode: str) -> IO[bytes]:
        return name


class Popen(subprocess.Popen[Any]):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for name, mode in {"stdin": "wb", "stdout": "rb", "stderr": "rb"}.items():
            if isinstance(pipe := getattr(self, name), io.BufferedIOBase):
                setattr(self, name, _Pipe(pipe, mode, buffering=0))

    def communicate(self, input: Any = None, timeout: float | None = None) -> tuple[Any, Any]:
        output, errors = super().communicate(as_bytes(input), timeout)
        return as_text(output), as_text(errors)


def check_output(*arguments: Any, **options: Any) -> str:
    return as_text(subprocess.check_output(*arguments, **options))


CHANGES: dict[str, Changes] = {
    "bz2": partial(_compressed, "BZ2File"),
    "codecs": lambda _: {
        f.__name__: partial(_recoding, f) for f in (codecs.getreader, codecs.getwriter)
    },
    "gzip": partial(_compressed, "GzipFile"),
    "os": lambda _: {"fdopen": File},
    "subprocess": lambda _: {"Popen": Popen, "check_output": check_output},
    "tempfile": _temporary,
}
