"""`seqlm.export`: write a function for another runtime, prove it there, and put it in place."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Literal

from aesara.compile.function.types import Function
from numpy.typing import ArrayLike

from seqlm.core.atomic import StrPath, atomic_write
from seqlm.core.errors import ArgumentError
from seqlm.exporting.proving import proof
from seqlm.exporting.reading import read_program

Target = Literal["onnx", "torch", "jax"]

# Each has `has_module`, `write`, `run` and the name of its `RUNTIME`.
_WRITERS = {"onnx": "onnx.writer", "torch": "pytorch", "jax": "jax"}


@dataclass(frozen=True)
class Report:
    """What `export` wrote and checked. `print` it."""

    files: tuple[Path, ...]
    largest_difference: float | None
    """From the function's own results on the example, or None if nothing was compared."""
    notes: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join([f"Wrote {' and '.join(map(str, self.files))}.", *self.notes])


def export(
    function: Function,
    path: StrPath,
    to: Target | None = None,
    example: Sequence[ArrayLike] | None = None,
) -> Report:
    """Write a compiled function as an ONNX model, or as PyTorch or JAX source with its weights.

    Args:
        function: From `seqlm.function`, `aesara.function` or `theano.function`. Its variables are
            left as they are.
        path: A `.onnx` file, or a `.py` file. The source's weights go beside it, as `.weights.npz`.
        to: "onnx", "torch" or "jax". A `.py` file needs it.
        example: The arguments of one call. The export runs on them where its runtime is installed,
            and is put in place only if it gives the function's results.

    Raises:
        ExportError: An Op cannot be exported, or the results differ. Nothing is written then.
    """
    path = Path(path)
    writer = writer_for(path, to)
    program = read_program(function, writer.has_module)
    with TemporaryDirectory() as scratch:
        trial = Path(scratch, path.name)
        notes = writer.write(program, trial)
        largest, verdict = proof(function, program, writer, trial, example)
        written = sorted(Path(scratch).iterdir(), key=lambda file: file == trial)
        for file in written:
            with file.open("rb") as source, atomic_write(path.with_name(file.name)) as target:
                shutil.copyfileobj(source, target)
    if program.draws:
        notes.append("Any random draws that it uses are the target's own, so they will differ.")
    if any(value.made_by("argsort") for value in program.live):
        notes.append("It sorts equal elements in their own order, which Theano did not promise.")
    files = tuple(path.with_name(file.name) for file in reversed(written))
    return Report(files, largest, (verdict, *notes))


def writer_for(path: Path, to: str | None) -> ModuleType:
    if to is None and path.suffix != ".onnx":
        raise ArgumentError(f'{path}: name the target, as to="torch" or to="jax", or a .onnx file')
    if (to := to or "onnx") not in _WRITERS:
        raise ArgumentError(f'to must be "onnx", "torch" or "jax", not {to!r}')
    if path.suffix != (suffix := ".onnx" if to == "onnx" else ".py"):
        raise ArgumentError(f"{path}: an export to {to} is a {suffix} file")
    return import_module(f"seqlm.exporting.{_WRITERS[to]}")
