"""Run an old script as Python itself would."""

import runpy
import shlex
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from seqlm.compat import install, python2
from seqlm.core.errors import InputError

_PYTHON2_METHODS = {"has_key", "iteritems", "iterkeys", "itervalues", "next", "xreadlines"}


def run_script(script: str, arguments: Sequence[str], *, replace: bool = False) -> int:
    """Run a script as `__main__`, and return its exit status."""
    if not Path(script).is_file():
        raise InputError(f"{script}: no such file")
    sys.argv = [script, *arguments]
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = str(Path(script).resolve().parent)
    install(replace=replace)
    python2.restore_names()
    try:
        runpy.run_path(script, run_name="__main__")
    except Exception as error:
        _report(error)
        return 1
    return 0


def _report(error: Exception) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals["__name__"] in (__name__, "runpy"):
        frames = frames.tb_next
    sys.excepthook(type(error), error.with_traceback(frames), frames)
    if isinstance(error, SyntaxError):
        source = error.filename
    elif isinstance(error, AttributeError) and error.name in _PYTHON2_METHODS:
        source = traceback.extract_tb(frames)[-1].filename
    else:
        return
    if source and Path(source).is_file():
        print(
            "seqlm.compat does not translate Python 2. If that is what this file is, convert it "
            f"with 2to3:\n    python -m lib2to3 -w {shlex.quote(source)}",
            file=sys.stderr,
        )
