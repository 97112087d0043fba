"""The state of a network between two words."""

from collections.abc import Sequence
from typing import overload

import numpy as np

from seqlm.core.errors import ArgumentError


class RecurrentState:
    """An array of (1, num_sequences, size) for each of a network's `recurrent_state_size`."""

    def __init__(
        self,
        sizes: Sequence[int],
        num_sequences: int = 1,
        state_variables: Sequence[np.ndarray] | None = None,
    ) -> None:
        self.sizes, self.num_sequences = list(sizes), num_sequences
        if state_variables is None:
            self.reset()
        else:
            self.set(state_variables)

    @classmethod
    def combine_sequences(cls, states: Sequence["RecurrentState"]) -> "RecurrentState":
        """One state with the sequences of all `states`."""
        if not states or any(state.sizes != states[0].sizes for state in states):
            raise ArgumentError("expected one or more states of the same sizes")
        layers = zip(*(state.get() for state in states), strict=True)
        count = sum(state.num_sequences for state in states)
        return cls(states[0].sizes, count, [np.concatenate(layer, axis=1) for layer in layers])

    def reset(self) -> None:
        """Return to zeros. They are float32, which a graph of either precision accepts."""
        self.set([np.zeros((1, self.num_sequences, size), "float32") for size in self.sizes])

    def set(self, state_variables: Sequence[np.ndarray]) -> None:
        expected = [(1, self.num_sequences, size) for size in self.sizes]
        found = [np.shape(array) for array in state_variables]
        if found != expected:
            raise ArgumentError(f"expected a state of shapes {expected}, found {found}")
        self._arrays = list(state_variables)

    @overload
    def get(self, index: None = None) -> list[np.ndarray]: ...

    @overload
    def get(self, index: int) -> np.ndarray: ...

    def get(self, index: int | None = None) -> list[np.ndarray] | np.ndarray:
        """All the arrays, or one."""
        return self._arrays if index is None else self._arrays[index]
