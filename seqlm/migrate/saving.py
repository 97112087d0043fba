"""Write a checkpoint in the format of the target's extension, and prove that it arrived."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from seqlm.core.atomic import atomic_write
from seqlm.core.errors import ArgumentError, SeqlmError
from seqlm.migrate.checkpoint import Checkpoint
from seqlm.migrate.readers import read_stream
from seqlm.migrate.writers.containers import encode_hdf5, encode_npz, encode_safetensors
from seqlm.migrate.writers.onnx import encode_onnx

FORMATS = {
    **dict.fromkeys([".h5", ".hdf5", ".hdf"], "hdf5"),
    ".npz": "npz",
    ".safetensors": "safetensors",
    ".onnx": "onnx",
}


def format_of(target: Path) -> str:
    if target.suffix.lower() not in FORMATS:
        raise ArgumentError(f"{target}: the name must end in one of {', '.join(FORMATS)}")
    return FORMATS[target.suffix.lower()]


def files_of(target: Path) -> list[Path]:
    """The target, and any file that goes beside it."""
    beside = [target.with_suffix(".vocabulary.json")] if format_of(target) == "onnx" else []
    return [target, *beside]


def check_target(source: Path, target: Path, force: bool) -> None:
    check_files(source, files_of(target), force)


def check_files(source: Path, files: list[Path], force: bool) -> None:
    for path in filter(Path.exists, files):
        if source.exists() and path.samefile(source):
            raise ArgumentError(f"{path} is the source, which is never changed")
        if not path.is_file():
            raise ArgumentError(f"{path} is not a file, so it cannot be replaced")
        if not force:
            raise ArgumentError(f"{path} exists; --force replaces it")


def encode(checkpoint: Checkpoint, target: Path, layout: str | None = None) -> list[bytes]:
    """The contents of `files_of(target)`, for a `layout` of "theanolm", "torch" or none."""
    match format_of(target):
        case "onnx":
            return encode_onnx(checkpoint)
        case "npz":
            return [encode_npz(checkpoint)]
        case "safetensors":
            return [encode_safetensors(checkpoint, weights_only=layout == "torch")]
    return [encode_hdf5(checkpoint, stamped=layout != "theanolm")]


def save(checkpoint: Checkpoint, target: Path, contents: list[bytes]) -> None:
    """No file takes its place until all have been read back."""
    with ExitStack() as stack:
        for path, data in zip(files_of(target), contents, strict=True):
            file = stack.enter_context(atomic_write(path))
            file.write(data)
            file.seek(0)
            if format_of(target) == "onnx":
                difference = None if file.read() == data else "its bytes"
            else:
                difference = _first_difference(checkpoint, read_stream(file))
            if difference is not None:
                raise SeqlmError(f"{path} is not written: {difference} read back differently")


def _first_difference(wanted: Checkpoint, found: Checkpoint) -> str | None:
    wanted_values, found_values = _values(wanted), _values(found)
    for path in wanted_values | found_values:
        both = path in wanted_values and path in found_values
        if not both or _content(wanted_values[path]) != _content(found_values[path]):
            return path
    return None


def _values(checkpoint: Checkpoint) -> dict[str, Any]:
    groups = checkpoint.attributes.items()
    attributes = {f"{path}@{k}": value for path, group in groups for k, value in group.items()}
    return checkpoint.arrays | attributes


def _content(value: Any) -> tuple[Any, ...]:
    """Formats differ in byte order and in how they keep text, but in nothing else."""
    array = np.asarray(value)
    if array.dtype.kind in "OU":
        return array.shape, array.tolist()
    dtype = array.dtype.newbyteorder("<")
    return array.shape, dtype, array.astype(dtype, copy=False).tobytes()
