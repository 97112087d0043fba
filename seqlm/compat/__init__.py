"""Let old scripts import `theano` and `theanolm`."""

import sys
import warnings
from importlib.util import find_spec

from seqlm.compat import blas, theano, theanolm  # noqa: F401  # `blas` before NumPy
from seqlm.compat.theano.pickles import patch_pickle
from seqlm.core.errors import SeqlmError, SeqlmWarning

__all__ = ["install"]


def install(*, replace: bool = False) -> None:
    """Make `import theano` and `import theanolm` work in this process.

    A real package of either name is left in place, with a warning, unless `replace` is true.
    """
    _add_finders(replace)
    if theano.FINDER in sys.meta_path:
        patch_pickle()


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
