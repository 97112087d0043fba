"""Where compiled code is kept."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path


def is_writable(folder: Path) -> bool:
    """Create the folder if need be, and say whether files can be made in it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            return True
    except OSError:
        return False


def is_noexec(folder: Path) -> bool:
    """Whether the folder is mounted so that no library can be loaded from it."""
    return bool(os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0))


def cache_folder() -> Path:
    """`$SEQLM_CACHE`, or `seqlm` in the user's cache folder."""
    if not (chosen := os.environ.get("SEQLM_CACHE")):
        import platformdirs  # tools/convert_state.py runs without it

        chosen = platformdirs.user_cache_dir("seqlm")
    return Path(chosen).expanduser().absolute()


@cache
def temporary_folder() -> Path:
    """A private stand-in for a cache that cannot be written. It is removed at exit."""
    folder = tempfile.mkdtemp(prefix="seqlm-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
