"""Load old code into a program that is Python 3: a project's folder, and Theano's libraries."""

import builtins
import sys
from functools import cache
from itertools import islice
from pathlib import Path
from types import ModuleType

from seqlm.compat.crossing import VERSION, open_to_python3
from seqlm.compat.libraries import standard
from seqlm.compat.loading import SUPPLIED, OldCodeFinder
from seqlm.compat.origins import Origins
from seqlm.compat.python2.dialect import version_of_project
from seqlm.core.errors import ArgumentError, InputError

_FILES_ASKED = 200  # for the version of a project


class GuestFinder(OldCodeFinder):
    """Its old code is the guest of a program whose own built-ins stay as they are."""

    def load(self, path: str, module: ModuleType, owner: str) -> None:
        self.restore_names()
        super().load(path, module, owner)
        if vars(module)["__builtins__"][VERSION] == 2:
            open_to_python3(module)

    def restore_names(self) -> None:
        if SUPPLIED or hasattr(builtins, "xrange"):  # by another guest, or by the runner
            return
        names = vars(builtins)
        present = names.copy()
        names.pop("execfile", None)  # a debugger's, which would translate nothing
        standard.restore(self.run)
        for name in [name for name in names if name not in present or name == "execfile"]:
            SUPPLIED[name] = names.pop(name)
        names.update(present)


@cache
def add_libraries() -> None:
    if not any(isinstance(finder, OldCodeFinder) for finder in sys.meta_path):
        GuestFinder(Origins(_callers_folders(), only=[]), None, None).install()


@cache
def add_project(folder: Path, python: int | None) -> None:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    if python not in (None, 2, 3):
        raise ArgumentError(f"python must be 2 or 3, not {python!r}")
    files = islice(folder.rglob("*.py"), _FILES_ASKED)
    guessed = python or (2 if 2 in map(version_of_project, filter(Path.is_file, files)) else None)
    GuestFinder(Origins(_callers_folders(), only=[folder]), python, guessed).install()
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _callers_folders() -> list[Path]:
    script = getattr(sys.modules["__main__"], "__file__", None)
    return [Path.cwd(), *([Path(script).resolve().parent] if script else [])]
