"""The `theanolm` executable, for recipes that call it."""

import os
import shlex
import sys
from pathlib import Path

from seqlm.core.errors import InputError

_HEADER = b"#!/bin/sh\n# Made by `python -m seqlm.compat --executable`.\n"


def create_executable(folder: Path) -> Path:
    """Write `folder/theanolm`, which runs seqlm's commands with TheanoLM's defaults."""
    path = folder.expanduser() / "theanolm"
    if path.is_symlink() or (path.exists() and not _is_ours(path)):
        raise InputError(f"{path} exists and is not seqlm's; remove it, or name another folder")
    path.parent.mkdir(parents=True, exist_ok=True)
    line = f'exec {shlex.quote(sys.executable)} -m seqlm --theanolm "$@"\n'
    path.write_bytes(_HEADER + os.fsencode(line))
    path.chmod(0o755)
    return path


def _is_ours(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(_HEADER)
