"""PyTorch's weights as the forward pass met them, where a module stores them in another form."""

import re

import numpy as np

from seqlm.core.errors import InputError
from seqlm.migrate.checkpoint import Checkpoint

_DIRECTION = re.compile(r"(.*weight\w*)_v|(.*)parametrizations\.(weight\w*)\.original1")
_DROPPED_EMBEDDING = re.compile(r"(.*encoder)(_dp\.emb|_with_dropout\.embed)\.weight")


def restore_weights(source: Checkpoint) -> None:
    arrays = source.arrays
    for path in list(arrays):
        if path not in arrays:
            continue
        if match := _DIRECTION.fullmatch(path):
            length = f"{match[1]}_g" if match[1] else f"{path[:-1]}0"
            if length in arrays:
                weights = _normalized(path, arrays[path], arrays[length])
                _replace(source, [path, length], match[1] or match[2] + match[3], weights)
        elif path.endswith("_orig") and (mask := f"{path[:-5]}_mask") in arrays:  # pruned
            if arrays[path].shape == arrays[mask].shape:
                _replace(source, [path, mask], path[:-5], arrays[path] * arrays[mask])
        elif path.endswith("_raw"):
            # Beside it lies what dropout last left of it. fastai keeps it one module higher up.
            owner, dot, name = path[:-4].rpartition(".")
            is_wrapper = any(other.startswith(f"{owner}.module.") for other in arrays)
            _replace(
                source, [path], f"{owner}{'.module.' if is_wrapper else dot}{name}", arrays[path]
            )
        elif (match := _DROPPED_EMBEDDING.fullmatch(path)) and np.array_equal(
            arrays[path], arrays.get(f"{match[1]}.weight", ())
        ):
            del arrays[path]
    for path, module in source.modules.items():
        if (most := module.settings.get("max_norm")) and f"{path}.weight" in arrays:
            _limit_rows(source, path, most)


def _normalized(path: str, direction: np.ndarray, length: np.ndarray) -> np.ndarray:
    shape = length.shape or (1,) * direction.ndim
    if len(shape) != direction.ndim or any(
        a not in (1, b) for a, b in zip(shape, direction.shape, strict=True)
    ):
        raise InputError(f"{path} has shape {direction.shape}, and its lengths {length.shape}")
    axes = tuple(axis for axis, size in enumerate(shape) if size == 1)
    squares = np.square(direction, dtype="float64").sum(axes, keepdims=True)
    return (direction * (length / np.sqrt(squares))).astype(np.result_type(direction, "float32"))


def _replace(source: Checkpoint, parts: list[str], path: str, weights: np.ndarray) -> None:
    """In the place of the first part, as the order of the arrays is that of the layers."""
    cached = "/".join(path.rsplit(".", 1))  # a pickled module also has its last result
    kept = [(p, a) for p, a in source.arrays.items() if p not in (*parts[1:], path, cached)]
    source.arrays.clear()
    source.arrays.update((path, weights) if p == parts[0] else (p, a) for p, a in kept)


def _limit_rows(source: Checkpoint, path: str, most: float) -> None:
    table, order = (
        source.arrays[f"{path}.weight"],
        source.modules[path].settings.get("norm_type", 2),
    )
    if sum(np.array_equal(table, array) for array in source.arrays.values()) > 1:
        raise InputError(
            f"{path} has max_norm and is tied, so each look-up changed the output layer"
        )
    norms = np.linalg.norm(table, order, axis=1, keepdims=True)
    source.arrays[f"{path}.weight"] = np.where(norms > most, table * (most / (norms + 1e-7)), table)
