"""A recurrent layer in seqlm's convention, still as NumPy arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from seqlm.model.cells import Setup
from seqlm.model.paths import (
    GATES,
    INITIAL_HIDDEN,
    INITIAL_MEMORY,
    INPUT_BIAS,
    INPUT_WEIGHTS,
    STEP_BIAS,
    STEP_WEIGHTS,
    reorder,
)

BACKWARDS = "ran backwards in time, and the cell runs forwards"


@dataclass
class Layer:
    """`weights` go by their paths within the cell, and `sources` are the file's own paths.

    `assumed` has the options that the file does not record, with the values taken for them.
    `doubts` has those that cannot be assumed, with the values that are in common use.
    A layer with a `problem` can be listed, but seqlm has no cell that computes the same.
    `setup` is what a file of seqlm's or TheanoLM's records.
    """

    name: str
    kind: str
    sources: list[str]
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    assumed: dict[str, Any] = field(default_factory=dict)
    doubts: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    problem: str = ""
    setup: Setup | None = None

    @property
    def input_size(self) -> int:
        return self.weights[INPUT_WEIGHTS].shape[0]

    @property
    def units(self) -> int:
        return self.weights[STEP_WEIGHTS].shape[0]

    def __str__(self) -> str:
        sizes = "" if self.problem else f", {self.input_size} to {self.units}"
        return f"{self.name!r} ({self.kind}{sizes})"

    def fill(
        self,
        order: str,
        input_weights: np.ndarray,
        step_weights: np.ndarray,
        bias: np.ndarray | None,
        step_bias: np.ndarray | None = None,
    ) -> "Layer":
        """Take weights whose gates lie along the last axis in `order`.

        "Z" is an update gate that keeps the state. It is negated, as seqlm's takes the candidate.
        """
        width = step_weights.shape[-1]
        bias = np.zeros(width, step_weights.dtype) if bias is None else bias
        given = {INPUT_WEIGHTS: input_weights, STEP_WEIGHTS: step_weights, INPUT_BIAS: bias}
        if step_bias is not None:
            given[STEP_BIAS] = step_bias
        shapes = [
            (*input_weights.shape[:1], width),
            (width // len(order), width),
            (width,),
            (width,),
        ]
        found = [array.shape for array in given.values()]
        if found != shapes[: len(found)] or input_weights.ndim != 2 or not input_weights.size:
            self.problem = f"the shapes of its weights, {found}, do not fit together"
            return self
        for path, array in given.items():
            self.weights[path] = reorder(array, order, GATES[self.kind])
        self.settings["negated_update"] = "Z" in order
        return self

    def start_from(self, hidden: np.ndarray | None, memory: np.ndarray | None = None) -> None:
        """A stored initial state matters only if it is not zero."""
        states = {INITIAL_HIDDEN: hidden} | (
            {INITIAL_MEMORY: memory} if self.kind == "lstm" else {}
        )
        if not self.problem and any(state is not None and state.any() for state in states.values()):
            zeros = np.zeros(self.units, self.weights[INPUT_BIAS].dtype)
            self.weights |= {k: zeros if v is None else v.reshape(-1) for k, v in states.items()}


def join(blocks: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate(blocks, axis=-1)


def kind_of(step_weights: np.ndarray) -> str | None:
    """A (units, gates * units) matrix tells the kind of its cell."""
    for kind, gates in GATES.items():
        if step_weights.ndim == 2 and 0 < len(step_weights) * len(gates) == step_weights.shape[1]:
            return kind
    return None


def is_gate(arrays: Sequence[np.ndarray]) -> bool:
    """Whether these are one gate's input matrix, square recurrent matrix and bias."""
    if len(arrays) != 3 or arrays[0].ndim != 2:
        return False
    units = arrays[0].shape[1]
    return (arrays[1].shape, arrays[2].shape) == ((units, units), (units,))


def count_gates(arrays: Sequence[np.ndarray]) -> int:
    """How many gates of one shape the list starts with."""
    count = 0
    while is_gate(gate := arrays[3 * count : 3 * count + 3]) and gate[0].shape == arrays[0].shape:
        count += 1
    return count


def join_gates(arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From (W, U, b) for each gate in turn to one W, U and b."""
    return join(arrays[0::3]), join(arrays[1::3]), join(arrays[2::3])
