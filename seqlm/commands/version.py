"""`seqlm version`."""

import argparse
import platform
from importlib.metadata import version

from seqlm import __version__


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(arguments: argparse.Namespace) -> None:
    print("seqlm", __version__)
    for package in ("Aesara", "NumPy", "h5py"):
        print(package, version(package))
    print("Python", platform.python_version())
