"""Sort the arrays that no recurrent layer owns into matrices and their biases."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqlm.migrate.cells.layer import Layer
from seqlm.migrate.checkpoint import Checkpoint, natural_order
from seqlm.migrate.keras_files import weight_groups
from seqlm.migrate.language_model.steps import definition_order

_SUFFIX = r"(?P<suffix>(_\d+)?(:0)?(/\.ATTRIBUTES/VARIABLE_VALUE)?)"
_MATRIX = re.compile(rf"(?i)(.*?)(?:^|[._/])(?P<role>w|weights?|kernel|matrix|embeddings){_SUFFIX}")
_BIAS = re.compile(rf"(?i)(.*?)(?:^|[._/])(?:b|bias|biases){_SUFFIX}")
TAIL_VECTORS = "tail_vectors"
_LISTED = re.compile(r"(.*/)?(arr_|param_)?\d+")


class Split(NamedTuple):
    """The first id of each group of a two-level softmax, and the first level's weights for it."""

    cutoffs: list[int]
    matrix: np.ndarray
    bias: np.ndarray


@dataclass(eq=False)
class Matrix:
    """`values` is as stored. With `transposed`, a dense layer's are (outputs, inputs)."""

    name: str
    sources: list[str]
    values: np.ndarray
    bias: np.ndarray | None = None
    transposed: bool = False
    split: "Split | None" = None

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
    adaptive = list(_adaptive_softmaxes(checkpoint.arrays))
    owned |= {source for matrix in adaptive for source in matrix.sources}
    owned |= {path for path in order if path.endswith(TAIL_VECTORS)}
    arrays = {p: checkpoint.arrays[p] for p in order if p not in owned}
    arrays = {path: array for path, array in arrays.items() if array.dtype.kind == "f"}
    vectors = [
        path for path, array in arrays.items() if array.ndim and array.size == max(array.shape)
    ]
    named = {(m[1], m["suffix"]): path for path in vectors if (m := _BIAS.fullmatch(path))}
    following = dict(itertools.pairwise(order))
    groups = {path: name for name, paths in weight_groups(checkpoint) for path in paths.values()}
    pieces: list[Piece] = [*layers, *adaptive]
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


def _adaptive_softmaxes(arrays: dict[str, np.ndarray]) -> Iterator[Matrix]:
    """PyTorch's has a `head`, and for each group a `tail` of two matrices."""
    for name in (
        path.removesuffix(".head.weight") for path in arrays if path.endswith(".head.weight")
    ):
        sources, tails = [f"{name}.head.weight"], list[np.ndarray]()
        for number in itertools.count():
            pair = [f"{name}.tail.{number}.{n}.weight" for n in "01"]
            if not all(path in arrays for path in pair):
                break
            sources += pair
            tails.append(arrays[pair[1]] @ arrays[pair[0]])
        if not tails:
            continue
        head, first = arrays[sources[0]], len(arrays[sources[0]]) - len(tails)
        bias = arrays.get(f"{name}.head.bias", np.zeros(len(head), head.dtype))
        cutoffs = list(itertools.accumulate(map(len, tails[:-1]), initial=first))
        values, split = (
            np.vstack([head[:first], *tails]),
            Split(cutoffs, head[first:].T, bias[first:]),
        )
        bias = np.pad(bias[:first], (0, len(values) - first))
        yield Matrix(name, [*sources, f"{name}.head.bias"], values, bias, True, split)


def split_by_criterion(output: Matrix, arrays: dict[str, np.ndarray]) -> None:
    """AWD-LSTM keeps the first level's weights in its loss, those of the last group first."""
    for path in (path for path in arrays if path.endswith(TAIL_VECTORS)):
        owner = path.removesuffix(TAIL_VECTORS)
        bias, splits = f"{owner}tail_bias", arrays.get(f"{owner[:-1]}/splits")
        if bias in arrays and splits is not None and len(splits) == len(arrays[path]) + 2:
            output.split = Split(splits[1:-1].tolist(), arrays[path][::-1].T, arrays[bias][::-1])
            output.sources += [path, bias]


def _order(checkpoint: Checkpoint) -> tuple[list[str], bool]:
    listed = [path for _, paths in weight_groups(checkpoint) for path in paths.values()]
    if listed and not any("/vars/" in path for path in listed):
        return list(dict.fromkeys([*listed, *checkpoint.arrays])), True
    paths = sorted(checkpoint.arrays, key=natural_order)
    if checkpoint.format.startswith("PyTorch"):
        key = definition_order(checkpoint) if checkpoint.modules else lambda _: []
        return sorted(checkpoint.arrays, key=key), True
    matrices = [path for path in paths if checkpoint.arrays[path].ndim == 2]
    return paths, all(_LISTED.fullmatch(path) or "layer_with_weights-" in path for path in matrices)
