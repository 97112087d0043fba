"""`--compare`: run a script under the real Theano and under seqlm, and compare every call."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import seqlm
from seqlm.compat.comparing import recorder
from seqlm.compat.comparing.records import Record, is_record
from seqlm.compat.comparing.verdict import Verdict, judge
from seqlm.core.errors import InputError


def compare(
    old: str,
    command: Sequence[str],
    *,
    calls: int | None = None,
    seed: int | None = None,
    tolerance: float | None = None,
    is_module: bool = False,
    python: int | None = None,
    replace: bool = False,
) -> Verdict:
    """`old` is a Python with the real Theano, or a record. The last three options are `run`'s."""
    with TemporaryDirectory() as scratch, recorder.repeatable_input() as stdin:

        def record(program: str, name: str, **job: object) -> Record:
            return _record(program, command, Path(scratch, name), stdin, is_module=is_module, **job)

        if Path(old).is_file() and is_record(Path(old)):
            theirs = Record(Path(old))
            if seed not in (None, theirs.seed):
                raise InputError(f"{old} was recorded with --seed {theirs.seed}, not {seed}")
        elif program := shutil.which(old):
            theirs = record(str(Path(program).absolute()), "theano", calls=calls, seed=seed or 0)
        else:
            raise InputError(f"{old} is neither a Python that can be run nor a record")
        if theirs.status and not theirs.count:
            failure = f"Under {old} the script failed with status {theirs.status} before any call."
            return Verdict(False, f"{failure} Nothing was compared.")
        if theirs.was_stopped:
            calls = min(calls or theirs.count, theirs.count)
        ours = record(
            sys.executable,
            "seqlm",
            calls=min(calls or sys.maxsize, theirs.count + 1),
            seed=theirs.seed,
            runner=f"{__name__}.watching",
            runners_folder=str(Path(seqlm.__file__).parents[1]),
            version=python,
            replace=replace,
        )
        return judge(theirs, ours, calls, tolerance)


def _record(
    program: str, command: Sequence[str], path: Path, stdin: IO[bytes], **job: object
) -> Record:
    stdin.seek(0)
    try:
        recorder.record(program, list(command), str(path), stdin=stdin, **job)
    except recorder.RecordingError as error:
        raise InputError(str(error)) from None
    return Record(path)
