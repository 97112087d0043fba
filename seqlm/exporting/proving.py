"""Run an export in its own runtime, beside the function that it came from."""

import copy
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import numpy as np
from aesara.compile.function.types import Function
from numpy.typing import ArrayLike

from seqlm.core.errors import ArgumentError, ExportError
from seqlm.engine.runtime.arithmetic import broadcast, function_of, is_zero
from seqlm.engine.runtime.program import Node, Shape, rewritten, scalar
from seqlm.engine.runtime.trimming import live_values
from seqlm.exporting.reading import Program, read_by

_TOLERANCES = {"float16": 3e-2, "float32": 1e-3, "float64": 1e-7}
_SMALLEST_SCALE = 1e-2  # a sum that cancels to less has only its terms' rounding left


def proof(
    function: Function,
    program: Program,
    writer: ModuleType,
    path: Path,
    example: Sequence[ArrayLike] | None,
) -> tuple[float | None, str]:
    """The largest difference, if there is one to give, and a sentence on what was compared."""
    runtime = writer.RUNTIME
    if example is None:
        return None, "Nothing was compared, as there was no example."
    if not isinstance(example, list | tuple):
        raise ArgumentError("example must be a list with one call's arguments")
    arguments, expected = _own_results(function, program, example)
    if not find_spec(runtime):
        return None, f"Nothing was compared, as {runtime} is not installed."
    try:
        found = writer.run(program, path, arguments)
    except Exception as error:  # of a runtime, each of which has its own kinds
        raise ExportError(f"{runtime} cannot run the export: {error}") from error
    dtypes = {value.dtype for value in program.live}
    tolerance = max((_TOLERANCES[dtype] for dtype in dtypes & _TOLERANCES.keys()), default=0)
    names = [*program.outputs, *(f"the new value of {name}" for name in program.updates)]
    results = zip(names, _are_drawn(program, arguments), expected, found, strict=True)
    gaps = [
        _difference(f"in {runtime}, {name}", ours, theirs, tolerance)
        for name, is_drawn, ours, theirs in results
        if not is_drawn
    ]
    if not gaps:
        return None, f"It runs in {runtime}, but nothing was compared, as every result is random."
    some = "" if len(gaps) == len(names) else " of the results that are not random"
    return max(gaps), f"In {runtime}, the largest difference{some} is {max(gaps):.2g}."


def _are_drawn(program: Program, arguments: Sequence[np.ndarray]) -> list[bool]:
    """Which results a draw reaches in this call. Scripts turn their noise off with a scalar."""
    if not program.draws:
        return [False] * len(program.results)
    arrays = dict(zip(program.inputs.values(), arguments, strict=True))
    arrays |= {x: program.arrays[name] for name, x in program.weights.items()}
    switches = {
        x: broadcast(scalar(array.item(), x.dtype), *x.shape)
        for x, array in arrays.items()
        if array.size == 1
    }

    def times_zero(node: Node, inputs: Shape) -> Shape | None:
        is_gone = function_of(node.outputs[0]) == "multiply" and any(map(is_zero, inputs))
        return (broadcast(scalar(0, inputs[0].dtype), *node.outputs[0].shape),) if is_gone else None

    def values_read_by(node: Node) -> Shape:
        return () if node.name == "size" else read_by(node)

    return [
        any(x.made_by("random") for x in live_values([result], values_read_by))
        for result in rewritten(program.results, times_zero, switches)
    ]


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
