"""Tell old code from the current libraries that run beside it."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import distributions
from itertools import chain, islice
from pathlib import Path

PROJECT = "the script's project"

_NEVER_OLD = {"aesara", "seqlm"}
_IMPORT = rb"(?:import +(?:[\w. ]+, *)*|from +)(?:theano|lasagne)"
_IMPORTS = re.compile(rb"^[ \t]*" + _IMPORT, re.MULTILINE)
_IMPORTS_AT_ONCE = re.compile(rb"^(?:try:\s+)?" + _IMPORT + rb"\b", re.MULTILINE)
_REQUIRES = re.compile(r"(?i)(theano|lasagne|pymc3)\b[^;]*")  # with no condition
_FIRST_FILES = 50


class Origins:
    """The project lies in `homes`, above them, on `PYTHONPATH`, or where the script adds a path.

    With `only`, all that is the caller's, and the project is what lies in these folders.
    """

    def __init__(self, homes: Iterable[Path], only: Sequence[Path] | None = None) -> None:
        self._only = only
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
        for folder in filter(path.resolve().is_relative_to, self._only or ()):
            if "site-packages" not in path.resolve().relative_to(folder).parts:
                return PROJECT
        if entry not in self._libraries and "site-packages" not in entry.parts:
            if self._only is not None:
                return None
            is_installed = _least_python(entry, package) >= (3, 0)
            return None if is_installed and not _is_theano_library(entry, package) else PROJECT
        if package in sys.stdlib_module_names:
            return None
        return package if _is_theano_library(entry, package) else None


@cache
def _declared(entry: Path, package: str, field: str) -> list[str]:
    """What its metadata says, if it is installed here."""
    installed = distributions(name=package, path=[str(entry)])
    return [value for found in installed for value in found.metadata.get_all(field) or ()]


def _least_python(entry: Path, package: str) -> tuple[int, int]:
    needs = _declared(entry, package, "Requires-Python")
    found = (re.search(r"[>~]= *(\d+)(?:\.(\d+))?", need) for need in needs)
    return max(((int(m[1]), int(m[2] or 0)) for m in found if m), default=(0, 0))


@cache
def _is_theano_library(entry: Path, package: str) -> bool:
    if any(map(_REQUIRES.fullmatch, _declared(entry, package, "Requires-Dist"))):
        return True
    imports = _IMPORTS
    files: Iterable[Path] = chain(entry.glob(f"{package}.py"), (entry / package).rglob("*.py"))
    # One that outlived Theano, such as SymPy, may be large, and import it only on request.
    if _least_python(entry, package) >= (3, 8):
        imports, files = _IMPORTS_AT_ONCE, islice(files, _FIRST_FILES)
    sources = (file.read_bytes() for file in files if file.is_file())
    return any(imports.search(s) for s in sources if b"theano" in s or b"lasagne" in s)
