"""The recorder's run under seqlm, which has its classes in other places than Theano."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import seqlm
from seqlm.compat import runner
from seqlm.compat.loading import private_view
from seqlm.compat.python2.dialect import version_of_project
from seqlm.core.errors import SeqlmError


def run(recorder: Any, job: dict[str, Any]) -> int:
    when_defined = recorder.imports.when_defined
    when_defined("aesara.compile.sharedvalue", "SharedVariable", recorder.watch_making)
    when_defined("seqlm.compat.theano.streams", "RandomStreams", recorder.watch_streams)
    when_defined("seqlm.engine.runtime.linker", "Function", lambda kind: _watch(recorder, kind))
    shown = None if job["is_module"] else version_of_project(Path(sys.argv[0]).resolve())
    recorder.describe(f"seqlm {seqlm.__version__}", job["version"] or shown)
    for version in (2, 3):
        modules = map(import_module, ("random", "numpy.random", "numpy.linalg"))
        recorder.make_repeatable(*(private_view(module, version) for module in modules))
    target, *arguments = sys.argv
    options = {"is_module": job["is_module"], "python": job["version"], "replace": job["replace"]}
    try:
        return runner.run(target, arguments, **options)
    except SeqlmError as error:
        sys.exit(f"error: {error}")


def _watch(recorder: Any, function: type) -> None:
    """The runtime's functions have a short cut past those of Aesara's other modes."""
    recorder.watch_functions(function)
    recorder.watch_functions(function.__base__)
