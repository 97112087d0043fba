"""A command that fails on some of its inputs never replaces good results with fewer."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from seqlm.commands.overwriting import is_device
from seqlm.core.messages import warn
from seqlm.text import open_output


class _Incomplete(Exception):
    """Makes `open_output` keep the old file."""


@contextmanager
def open_results(name: str, is_complete: Callable[[], bool]) -> Iterator[TextIO]:
    """Like `open_output`. Results that turn out incomplete go beside an old file, not over it."""
    path = Path(name)
    with suppress(_Incomplete), open_output(name) as file:
        if name == "-" or is_device(path) or not (path.is_file() and path.stat().st_size):
            yield file
            return
        folder = path.resolve().parent
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="", dir=folder) as held:
            yield held
            is_empty = not held.tell()
            held.seek(0)
            if is_complete():
                shutil.copyfileobj(held, file)
                return
            message = f"{name} is left as it was"
            if not is_empty:
                with open_output(partial := path.with_stem(f"{path.stem}.partial")) as beside:
                    shutil.copyfileobj(held, beside)
                message += f"; the incomplete results are in {partial}"
        warn(message)
        raise _Incomplete
