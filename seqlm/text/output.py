"""Open a file for results."""

import gzip
import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from seqlm.core.atomic import StrPath, atomic_write


@contextmanager
def open_output(target: StrPath | TextIO) -> Iterator[TextIO]:
    """Write UTF-8 to "-" or to a path, compressed if that ends in .gz.

    A regular file is replaced only when the block ends without an error.
    """
    if target == "-":
        target = sys.stdout
        if isinstance(target, io.TextIOWrapper):
            target.reconfigure(encoding="utf-8")
    if not isinstance(target, str | os.PathLike):
        yield target
        return
    path = Path(target)
    special = path.absolute().is_relative_to("/dev/fd") or path.parent == Path("/dev")
    in_place = special or (path.exists() and not path.is_file())
    with path.open("ab") if in_place else atomic_write(path) as file, ExitStack() as stack:
        binary: Any = file
        if path.suffix == ".gz":
            binary = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        text = io.TextIOWrapper(binary, "utf-8", newline="\n")
        stack.callback(text.detach)
        yield text
