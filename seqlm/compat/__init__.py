"""Let old scripts import `theano` and `theanolm`."""

import os
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

from seqlm.compat import blas, theano, theanolm  # noqa: F401  # `blas` before NumPy
from seqlm.compat.importing import add_libraries, add_project
from seqlm.compat.notebooks import OldCells
from seqlm.compat.python2.border import to_python2, to_python3
from seqlm.compat.python2.strings import Unicode
from seqlm.compat.theano.pickles import patch_pickle
from seqlm.core.errors import ArgumentError, SeqlmError, SeqlmWarning

__all__ = ["Unicode", "install", "load_ipython_extension", "to_python2", "to_python3"]


def install(
    *,
    project: str | os.PathLike[str] | None = None,
    python: int | None = None,
    replace: bool = False,
) -> None:
    """Make `import theano` and `import theanolm` work in this process.

    The modules in the folder `project`, and installed Theano libraries, load as under the runner.
    `python` is 2 or 3, for the project's files that parse as both. A real package of either name
    is left in place, with a warning, unless `replace` is true.
    """
    if project is not None:
        add_project(Path(project).expanduser().resolve(), python)
    elif python is not None:
        raise ArgumentError("python= needs project=, since the caller itself stays Python 3")
    _add_finders(replace)
    if theano.FINDER in sys.meta_path:
        add_libraries()
        patch_pickle()


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext seqlm.compat` does: later cells run as they did."""
    _add_finders(replace=False)
    OldCells(shell)


def _add_finders(replace: bool) -> None:
    for finder in (theano.FINDER, theanolm.FINDER):
        if finder in sys.meta_path:
            continue
        real = _real_package(finder.package)
        if real and not replace:
            warnings.warn(
                f"`import {finder.package}` gives the real package, {real}; for seqlm's, use "
                "install(replace=True) or `python -m seqlm.compat --replace`",
                SeqlmWarning,
                stacklevel=3,
            )
        elif finder.package in sys.modules:
            raise SeqlmError(f"{finder.package} is already imported; call install() before that")
        else:
            sys.meta_path.insert(0, finder)


def _real_package(name: str) -> str | None:
    """Where the package is. A mere folder of that name has no origin, and does not count."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None)
    spec = find_spec(name)
    return spec.origin if spec else None
