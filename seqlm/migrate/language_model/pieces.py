"""Sort the arrays that no recurrent layer owns into matrices and their biases."""

import itertools
import re
from dataclasses import dataclass

import numpy as np

from seqlm.migrate.cells.layer import Layer
from seqlm.migrate.checkpoint import Checkpoint, natural_order
from seqlm.migrate.keras_files import weight_groups

_SUFFIX = r"(?P<suffix>(_\d+)?(:0)?(/\.ATTRIBUTES/VARIABLE_VALUE)?)"
_MATRIX = re.compile(rf"(?i)(.*?)(?:^|[._/])(?P<role>w|weights?|kernel|matrix|embeddings){_SUFFIX}")
_BIAS = re.compile(rf"(?i)(.*?)(?:^|[._/])(?:b|bias|biases){_SUFFIX}")
_LISTED = re.compile(r"(.*/)?(arr_|param_)?\d+")


@dataclass(eq=False)
class Matrix:
    """`values` is as stored. With `transposed`, a dense layer's are (outputs, inputs)."""

    name: str
    sources: list[str]
    values: np.ndarray
    bias: np.ndarray | None = None
    transposed: bool = False

    @property
    def product(self) -> np.ndarray:
        """As a dense layer, (inputs, outputs)."""
        fitting = [
            m
            for m in (self.values, self.values.T)
            if self.bias is None or m.shape[1] == len(self.bias)
        ]
        return fitting[-1 if self.transposed else 0]


Piece = Layer | Matrix


def find_pieces(checkpoint: Checkpoint, layers: list[Layer]) -> tuple[list[Piece], bool]:
    """All layers and matrices, and whether the original made them in this order."""
    order, is_ordered = _order(checkpoint)
    owned = {source for layer in layers for source in layer.sources}
    arrays = {p: checkpoint.arrays[p] for p in order if p not in owned}
    arrays = {path: array for path, array in arrays.items() if array.dtype.kind == "f"}
    vectors = [
        path for path, array in arrays.items() if array.ndim and array.size == max(array.shape)
    ]
    named = {(m[1], m["suffix"]): path for path in vectors if (m := _BIAS.fullmatch(path))}
    following = dict(itertools.pairwise(order))
    groups = {path: name for name, paths in weight_groups(checkpoint) for path in paths.values()}
    pieces: list[Piece] = list(layers)
    for path, values in arrays.items():
        if values.ndim != 2 or min(values.shape) < 2:
            continue
        matrix, bias = Matrix(path, [path], values), None
        if match := _MATRIX.fullmatch(path):
            matrix.name, matrix.transposed = (
                groups.get(path) or match[1] or path,
                path.endswith("weight"),
            )
            bias = named.get((match[1], match["suffix"]))
        elif _LISTED.fullmatch(path):
            bias = following.get(path)
        if bias in vectors and arrays[bias].size in values.shape:
            matrix.bias, matrix.sources = arrays[bias].ravel(), [path, bias]
        pieces.append(matrix)
    place = {path: number for number, path in enumerate(order)}
    return sorted(pieces, key=lambda piece: place[piece.sources[0]]), is_ordered


def _order(checkpoint: Checkpoint) -> tuple[list[str], bool]:
    listed = [path for _, paths in weight_groups(checkpoint) for path in paths.values()]
    if listed and not any("/vars/" in path for path in listed):
        return list(dict.fromkeys([*listed, *checkpoint.arrays])), True
    paths = sorted(checkpoint.arrays, key=natural_order)
    if checkpoint.format.startswith("PyTorch"):
        return list(checkpoint.arrays), True
    matrices = [path for path in paths if checkpoint.arrays[path].ndim == 2]
    return paths, all(_LISTED.fullmatch(path) or "layer_with_weights-" in path for path in matrices)
