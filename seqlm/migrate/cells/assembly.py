"""A recurrent layer in a layout of the user's own."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from seqlm.core.errors import ArgumentError
from seqlm.core.messages import guess
from seqlm.migrate.cells.layer import Layer, join
from seqlm.model.paths import GATES, PEEPHOLES

Names = str | Sequence[str]


def joined(arrays: Mapping[str, ArrayLike], names: Names, transposed: bool = False) -> np.ndarray:
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        if name not in arrays:
            raise ArgumentError(f"there is no array {name!r}{guess(name, arrays)}")
    blocks = [np.asarray(arrays[name]) for name in listed]
    blocks = [block.T if transposed else block for block in blocks]
    try:
        return join(blocks)
    except ValueError:
        shapes = [block.shape for block in blocks]
        raise ArgumentError(f"{listed} cannot be joined: their shapes are {shapes}") from None


def matrices(
    arrays: Mapping[str, ArrayLike],
    inputs: Names,
    steps: Names | None,
    gates: int,
    transposed: bool,
) -> list[np.ndarray]:
    """The input weights and the step weights, which may be the last rows of the first."""
    first = joined(arrays, inputs, transposed)
    if steps is None:
        return np.split(first, [len(first) - first.shape[-1] // gates])
    return [first, joined(arrays, steps, transposed)]


def assemble(
    arrays: Mapping[str, ArrayLike],
    order: str,
    *,
    input_weights: Names,
    step_weights: Names | None,
    bias: Names | None,
    step_bias: Names | None,
    peepholes: Sequence[str],
    transposed: bool,
) -> Layer:
    kind = next(kind for kind, gates in GATES.items() if len(gates) == len(order))
    inputs, steps = matrices(arrays, input_weights, step_weights, len(order), transposed)
    biases = (
        None if n is None else joined(arrays, n, transposed).ravel() for n in (bias, step_bias)
    )
    layer = Layer(kind, kind, []).fill(order, inputs, steps, *biases)
    if layer.problem:
        raise ArgumentError(
            f"{layer.problem}; for matrices of (outputs, inputs), give transposed=True"
        )
    if peepholes:
        vectors = [joined(arrays, name).ravel() for name in peepholes]
        if kind != "lstm" or [len(vector) for vector in vectors] != [layer.units] * 3:
            raise ArgumentError("peepholes are an LSTM's three vectors: input, forget and output")
        layer.weights |= dict(zip(PEEPHOLES, vectors, strict=True))
    return layer


def gate_order(gates: str, update_keeps_state: bool | None) -> str:
    """In seqlm's letters, with a capital for a gate that is one minus seqlm's."""
    order = gates.replace("c", "g").replace("h", "n") if len(gates) > 1 else gates
    if sorted(order) not in map(sorted, (*GATES.values(), "iog", "fog")):
        raise ArgumentError(
            f"gates must be 'ifog' or 'rzn' in some order, or 'h', not {gates!r}; "
            "an LSTM with coupled gates lacks the i or the f"
        )
    if ("r" in order) == (update_keeps_state is None):
        raise ArgumentError(
            "a GRU, and no other cell, needs update_keeps_state: "
            "True for h = z * h + (1 - z) * n, and False for h = (1 - z) * h + z * n"
        )
    if "i" not in order:
        order = order.replace("f", "I")
    return order.replace("z", "Z") if update_keeps_state else order
