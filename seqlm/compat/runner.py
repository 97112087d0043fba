"""Run an old script as the Python of its time would."""

import os
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType, TracebackType

from seqlm.compat import _add_finders
from seqlm.compat.libraries import standard
from seqlm.compat.loading import OldCodeFinder, OldCodeLoader
from seqlm.compat.origins import Origins
from seqlm.compat.python2.dialect import version_of_project
from seqlm.core.errors import InputError

# Modules that only stand between the user's lines. A traceback leaves their frames out.
_GO_BETWEENS = (
    *(f"seqlm.compat.{name}" for name in "libraries loading python2 runner translation".split()),
    "importlib._bootstrap",
    "runpy",
    "seqlm_recorder",
)


def run(
    target: str,
    arguments: Sequence[str],
    *,
    is_module: bool = False,
    python: int | None = None,
    replace: bool = False,
) -> int:
    """Run a script or a module as `__main__`, and return its exit status.

    `python` is 2 or 3, for the project's files that parse as both.
    """
    if not is_module and not Path(target).is_file():
        raise InputError(f"{target}: no such file")
    sys.argv = [target, *arguments]
    home = Path.cwd() if is_module else Path(target).resolve().parent
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = str(home)
    guessed = python or (None if is_module else version_of_project(Path(target).resolve()))
    finder = OldCodeFinder(Origins([home, Path.cwd()]), python, guessed)
    _add_finders(replace)  # and not `install`: old code has a `pickle` of its own here
    standard.restore(finder.run)
    standard.fork_workers()
    finder.install()
    # To explain an `assert`, pytest would load the project's tests itself.
    os.environ["PYTEST_ADDOPTS"] = f"--assert=plain {os.environ.get('PYTEST_ADDOPTS', '')}"
    try:
        _run_module(target) if is_module else _run_script(target, finder)
    except Exception as error:
        frames = _users_frames(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 1
    return 0


def _run_script(path: str, finder: OldCodeFinder) -> None:
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = path
    finder.run(str(Path(path).absolute()), vars(main))


def _run_module(name: str) -> None:
    spec: ModuleSpec | None = find_spec(name)
    if spec and spec.submodule_search_locations is not None:
        spec = find_spec(f"{name}.__main__")
    if spec is None or not isinstance(spec.loader, OldCodeLoader):
        runpy.run_module(name, run_name="__main__", alter_sys=True)
        return
    main = sys.modules["__main__"] = module_from_spec(spec)
    main.__name__, sys.argv[0] = "__main__", spec.loader.path
    spec.loader.exec_module(main)


def _users_frames(frames: TracebackType | None) -> TracebackType | None:
    kept = []
    while frames:
        if not str(frames.tb_frame.f_globals.get("__name__")).startswith(_GO_BETWEENS):
            kept.append(frames)
        frames = frames.tb_next
    for frame in reversed(kept):
        frames = TracebackType(frames, frame.tb_frame, frame.tb_lasti, frame.tb_lineno)
    return frames
