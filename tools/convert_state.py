#!/usr/bin/env python3
"""`seqlm convert`, for a checkout in which seqlm is not installed. It needs NumPy and h5py."""

import bz2
import gzip
import io
import lzma
import os
import sys
from pathlib import Path

_CODECS = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ\0": lzma}


def xopen(file: io.BufferedReader, mode: str, threads: int) -> object:
    """Stands in for the library of that name, with Python's own decompressors."""
    start = file.peek()
    return next((m.open(file, mode) for mark, m in _CODECS.items() if start.startswith(mark)), file)


if __name__ == "__main__":
    sys.modules["xopen"] = sys.modules[__name__]
    os.environ.setdefault("SEQLM_CACHE", "~/.cache/seqlm")  # for the kernels that --check runs
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from seqlm.commands import main

    sys.exit(main(["convert", *sys.argv[1:]]))
