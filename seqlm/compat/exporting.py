"""`--export`: run a script, and export each compiled function that it called."""

import multiprocessing
import os
import re
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing.util import Finalize
from pathlib import Path
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

import seqlm
from seqlm.core.errors import ExportError, SeqlmError
from seqlm.engine.patches.patching import around, when_loaded

if TYPE_CHECKING:
    from seqlm.exporting.function import Target


def export_script(
    run: Callable[[], int], folder: Path, to: "Target" = "onnx", calls: int | None = None
) -> int:
    """`run` runs the script. Gives the exit status, or ends the process after so many `calls`."""
    folder.mkdir(parents=True, exist_ok=True)
    watcher = _Watcher(folder.resolve(), to, calls)
    when_loaded("seqlm.engine.runtime.linker", watcher.watch)
    try:
        status: object = run()
    except SystemExit as request:
        status = request.code
    if status:
        _say(status if isinstance(status, str) else f"The script ended with status {status}.")
    for worker in multiprocessing.active_children():
        if not worker.daemon:
            worker.join()
    return watcher.finish() or int(bool(status))


def _say(text: object) -> None:
    print(text, file=sys.__stderr__, flush=True)


class _Watcher:
    """A forked worker exports what it called when it ends. It shares the counts."""

    def __init__(self, folder: Path, to: "Target", limit: int | None) -> None:
        self._folder, self._to, self._limit = folder, to, limit
        self._examples: dict[Any, list[Any]] = {}  # the arguments of each function's last call
        self._calls, self._written, self._failed = (multiprocessing.Value("q") for _ in range(3))
        self._first_process = self._process = os.getpid()
        if limit:
            signal.signal(signal.SIGUSR2, self._stop)

    def watch(self, linker: ModuleType) -> None:
        for kind in (linker.Function, linker.Function.__base__):
            around(kind, "__call__")(self._call)

    def _call(self, call: Callable[..., Any], function: Any, /, *given: Any, **named: Any) -> Any:
        result = call(function, *given, **named)
        if not _is_the_scripts(sys._getframe(1)):
            return result
        if self._process != os.getpid():
            self._process, self._examples = os.getpid(), {}
            Finalize(None, self._export_all, exitpriority=0)
        self._examples[function] = [*given, *_by_place(function, named)[len(given) :]]
        if self._limit and _count(self._calls) == self._limit:
            self._stop()
        return result

    def _stop(self, *_: object) -> NoReturn:
        """No exception is raised, since the script could catch it, or save a model on its way."""
        if os.getpid() != self._first_process:
            self._export_all()
            os.kill(self._first_process, signal.SIGUSR2)
            os._exit(0)
        for worker in multiprocessing.active_children():
            worker.kill()
        status = self.finish()
        sys.stdout.flush()
        os._exit(status)

    def finish(self) -> int:
        self._export_all()
        written, failed = self._written.value, self._failed.value
        if not written + failed:
            _say("Nothing was exported: no compiled function was called in a process that ended.")
        elif failed:
            _say(f"{failed} of {written + failed} functions could not be exported.")
        return int(failed > 0 or written == 0)

    def _export_all(self) -> None:
        from seqlm.exporting.reading import distinct_names

        examples, self._examples, self._limit = self._examples, {}, None
        names = distinct_names([_file_name(function.name) for function in examples])
        for name, (function, example) in zip(names, examples.items(), strict=True):
            path = self._folder / f"{name}.{'onnx' if self._to == 'onnx' else 'py'}"
            try:
                _check_is_free(path)
                _say(seqlm.export(function, path, self._to, example))
                _count(self._written)
            except Exception as error:  # the other functions are still worth having
                reason = error if isinstance(error, SeqlmError) else traceback.format_exc()
                _say(f"{function.name} was not exported: {reason}")
                _count(self._failed)


def _count(counter: Any) -> int:
    with counter.get_lock():
        counter.value += 1
        return counter.value


def _is_the_scripts(frame: FrameType | None) -> bool:
    """Whether a call came from the script, and not from within Aesara or seqlm."""
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if not module.startswith(("seqlm.compat.", "seqlm.engine.patches.patching")):
            return not module.startswith(("aesara.", "seqlm.engine.", "seqlm.exporting."))
        frame = frame.f_back
    return False


def _by_place(function: Any, named: dict[str, Any]) -> list[Any]:
    """The arguments that were given by name, with the defaults of the others."""
    pairs = zip(function.maker.inputs, function.input_storage, strict=True) if named else ()
    return [named.get(spec.name, stored.data) for spec, stored in pairs if not spec.shared]


def _file_name(name: object) -> str:
    """`train.py:12` becomes `train_12`."""
    words = re.sub(r"^.*/|\.py(?=:\d+$)", "", str(name or ""))
    return re.sub(r"\W+", "_", words).strip("_")[:60] or "function"


def _check_is_free(path: Path) -> None:
    """A function may have the name of one of the project's own modules."""
    from seqlm.exporting.source import HEADING

    if (
        path.suffix == ".py"
        and path.exists()
        and not path.read_bytes().startswith(HEADING.encode())
    ):
        raise ExportError(f"{path} exists, and is not an earlier export; give another folder")
