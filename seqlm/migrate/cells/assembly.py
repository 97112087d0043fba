"""A recurrent layer in a layout of the user's own."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from seqlm.core.errors import ArgumentError
from seqlm.core.messages import guess
from seqlm.migrate.cells.layer import Layer, join
from seqlm.model.paths import GATES, PEEPHOLES

Names = str | Sequence[str]


def assemble(
    arrays: Mapping[str, ArrayLike],
    gates: str,
    parts: tuple[Names, Names | None, Names | None, Names | None],
    peepholes: Sequence[str],
    transposed: bool,
    update_keeps_state: bool | None,
) -> Layer:
    """`parts` names the input weights, the step weights and the bias of each."""

    def joined(names: Names) -> np.ndarray:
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

    kind, order = _kind_and_order(gates, update_keeps_state)
    inputs = joined(parts[0])
    if parts[1] is None:
        inputs, steps = np.split(inputs, [len(inputs) - inputs.shape[-1] // len(order)])
    else:
        steps = joined(parts[1])
    biases = (None if names is None else joined(names).ravel() for names in parts[2:])
    layer = Layer(kind, kind, []).fill(order, inputs, steps, *biases)
    if layer.problem:
        raise ArgumentError(
            f"{layer.problem}; for matrices of (outputs, inputs), give transposed=True"
        )
    if peepholes:
        vectors = [joined(name).ravel() for name in peepholes]
        if kind != "lstm" or [len(vector) for vector in vectors] != [layer.units] * 3:
            raise ArgumentError("peepholes are an LSTM's three vectors: input, forget and output")
        layer.weights |= dict(zip(PEEPHOLES, vectors, strict=True))
    return layer


def _kind_and_order(gates: str, update_keeps_state: bool | None) -> tuple[str, str]:
    order = gates.replace("c", "g").replace("h", "n") if len(gates) > 1 else gates
    kind = next((kind for kind, own in GATES.items() if sorted(own) == sorted(order)), None)
    if kind is None:
        raise ArgumentError(f"gates must be 'ifog' or 'rzn' in some order, or 'h', not {gates!r}")
    if (kind == "gru") == (update_keeps_state is None):
        raise ArgumentError(
            "a GRU, and no other cell, needs update_keeps_state: "
            "True for h = z * h + (1 - z) * n, and False for h = (1 - z) * h + z * n"
        )
    return kind, order.replace("z", "Z") if update_keeps_state else order
