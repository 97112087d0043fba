"""`seqlm.export`: write a function for another runtime, prove it there, and put it in place."""

import copy
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Literal

import numpy as np
from aesara.compile.function.types import Function
from numpy.typing import ArrayLike

from seqlm.core.atomic import StrPath, atomic_write
from seqlm.core.errors import ArgumentError, ExportError
from seqlm.engine.runtime.trimming import live_values
from seqlm.exporting.reading import Program, read_by, read_program

Target = Literal["onnx", "torch", "jax"]

# Each has `has_module`, `write`, `run` and the name of its `RUNTIME`.
_WRITERS = {"onnx": "onnx.writer", "torch": "pytorch", "jax": "jax"}
_TOLERANCES = {"float16": 3e-2, "float32": 1e-3, "float64": 1e-7}
_SMALLEST_SCALE = 1e-2  # a sum that cancels to less has only its terms' rounding left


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
        largest, verdict = _proof(function, program, writer, trial, example)
        written = sorted(Path(scratch).iterdir(), key=lambda file: file == trial)
        for file in written:
            with file.open("rb") as source, atomic_write(path.with_name(file.name)) as target:
                shutil.copyfileobj(source, target)
    if any(value.made_by("random") for value in program.live):
        notes.append("Its random draws are the target's own, so their numbers will differ.")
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


def _proof(
    function: Function,
    program: Program,
    writer: ModuleType,
    path: Path,
    example: Sequence[ArrayLike] | None,
) -> tuple[float | None, str]:
    if example is None:
        return None, "Nothing was compared, as there was no example."
    if not isinstance(example, list | tuple):
        raise ArgumentError("example must be a list with one call's arguments")
    arguments, expected = _own_results(function, program, example)
    if not find_spec(writer.RUNTIME):
        return None, f"Nothing was compared, as {writer.RUNTIME} is not installed."
    try:
        found = writer.run(program, path, arguments)
    except Exception as error:  # of a runtime, each of which has its own kinds
        raise ExportError(f"{writer.RUNTIME} cannot run the export: {error}") from error
    dtypes = {value.dtype for value in program.live}
    tolerance = max((_TOLERANCES[dtype] for dtype in dtypes & _TOLERANCES.keys()), default=0)
    names = [*program.outputs, *(f"the new value of {name}" for name in program.updates)]
    differences = []
    for name, value, ours, theirs in zip(names, program.results, expected, found, strict=True):
        is_drawn = any(x.made_by("random") for x in live_values([value], read_by))
        if not is_drawn:
            differences.append(_difference(f"in {writer.RUNTIME}, {name}", ours, theirs, tolerance))
    if not differences:
        return (
            None,
            f"It runs in {writer.RUNTIME}, but nothing was compared, as every result is random.",
        )
    some = "" if len(differences) == len(names) else " of the results that are not random"
    return max(
        differences
    ), f"In {writer.RUNTIME}, the largest difference{some} is {max(differences):.2g}."


def _own_results(
    function: Function, program: Program, example: Sequence[ArrayLike]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The arguments as arrays, and the outputs and updates. The function works on copies."""
    containers, specs = function.input_storage, function.maker.inputs
    updated = [
        c.storage for c, spec in zip(containers, specs, strict=True) if spec.update is not None
    ]
    before = [cell[0] for cell in updated]
    try:
        for cell in updated:
            cell[0] = copy.deepcopy(cell[0])
        outputs = program.listed(function(*copy.deepcopy(example)))
        news = [containers[program.places[name]].data for name in program.updates]
        results = [np.array(result) for result in (*outputs, *news)]
    finally:
        for cell, value in reversed([*zip(updated, before, strict=True)]):
            cell[0] = value
    given = {name: program.places[name] for name in program.inputs}
    values = (
        example[place] if place < len(example) else containers[place].data
        for place in given.values()
    )
    return [
        np.asarray(v, program.inputs[name].dtype) for name, v in zip(given, values, strict=True)
    ], results


def _difference(name: str, ours: np.ndarray, theirs: np.ndarray, tolerance: float) -> float:
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        raise ExportError(
            f"{name} is {theirs.dtype} {theirs.shape}, and not {ours.dtype} {ours.shape}"
        )
    is_same = (ours == theirs) | ((ours != ours) & (theirs != theirs))
    with np.errstate(invalid="ignore"):
        gaps = np.abs(ours.astype("float64") - theirs)[~is_same]
    scale = np.abs(ours[np.isfinite(ours)].astype("float64")).max(initial=_SMALLEST_SCALE)
    allowed = tolerance * scale if ours.dtype.kind == "f" else -1
    if not (gaps <= allowed).all():
        raise ExportError(
            f"{name} differs from the function's by {gaps.max():.3g}, so nothing was written"
        )
    return float(gaps.max(initial=0))
