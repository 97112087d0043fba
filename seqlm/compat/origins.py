"""Tell old code from the current libraries that run beside it."""

import os
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

PROJECT = "the script's project"

_NEVER_OLD = {"aesara", "seqlm"}
_IMPORTS_THEANO = re.compile(rb"^[ \t]*(?:import|from) +(?:theano|lasagne)", re.MULTILINE)


class Origins:
    """The project lies in `homes`, above them, on `PYTHONPATH`, or where the script adds a path."""

    def __init__(self, homes: Iterable[Path]) -> None:
        own = {folder for home in homes for folder in (home, *home.parents)}
        own |= {Path(entry).resolve() for entry in os.getenv("PYTHONPATH", "").split(os.pathsep)}
        self._libraries = {Path(entry).resolve() for entry in sys.path} - own

    def owner(self, module: str, path: Path) -> str | None:
        """`PROJECT` or the name of an old library, for a module's file. None if it is current."""
        package = module.partition(".")[0]
        depth = module.count(".") + (path.stem == "__init__")
        entry = path.absolute().parents[min(depth, len(path.absolute().parents) - 1)].resolve()
        if package in _NEVER_OLD:
            return None
        if entry not in self._libraries and "site-packages" not in entry.parts:
            return None if _is_current(entry, package) else PROJECT
        if package in sys.stdlib_module_names or _is_current(entry, package):
            return None
        return package if _imports_theano(entry, package) else None


@cache
def _is_current(entry: Path, package: str) -> bool:
    """Whether it is installed here, and says that it needs a Python 3."""
    installed = distributions(name=package, path=[str(entry)])
    needs = (need for d in installed for need in d.metadata.get_all("Requires-Python") or ())
    return any(re.match(r"[>~]= *3", need) for need in needs)


@cache
def _imports_theano(entry: Path, package: str) -> bool:
    files = [*entry.glob(f"{package}.py"), *(entry / package).rglob("*.py")]
    sources = (file.read_bytes() for file in files if file.is_file())
    return any(_IMPORTS_THEANO.search(s) for s in sources if b"theano" in s or b"lasagne" in s)
