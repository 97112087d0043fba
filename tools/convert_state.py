#!/usr/bin/env python3
"""`seqlm convert`, for a checkout in which seqlm is not installed. It needs NumPy and h5py."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from seqlm.commands import main

    sys.exit(main(["convert", *sys.argv[1:]]))
