"""Let a program write each update over the old value, so that no variable is held twice."""

from collections.abc import Callable, Mapping, Sequence
from itertools import starmap
from typing import NamedTuple

import jax
import jax.numpy as jnp

from seqlm.engine.xla.padding import Array, Size

Outcome = tuple[Array, list[tuple[Array, list[Size | None]]]]
"""Whether every requirement held, and each result with the true sizes of its padded axes."""


class Update(NamedTuple):
    """The output that replaces an input of a program, and the cell that holds the variable."""

    output: int
    cell: list[object]


class DonatingProgram:
    """Compiles `compute(arrays, sizes)`.

    A donated array is gone after the call. So where a requirement fails, which means that the call
    must be repeated, the program gives the old values back.
    """

    def __init__(
        self,
        compute: Callable[..., Outcome],
        updates: Mapping[int, Update],
        arrays: Sequence[Array],
        sizes: Array,
    ) -> None:
        self._compute = jax.jit(compute)  # it remembers its trace, so the shapes cost nothing
        _, results = jax.eval_shape(self._compute, arrays, sizes)
        self._updates = {
            index: update
            for index, update in updates.items()
            if _can_overwrite(arrays[index], *results[update.output])
        }
        self._program = jax.jit(self._run, donate_argnums=0)

    def __call__(self, arrays: Sequence[Array], sizes: Array) -> Outcome:
        donated = {index: arrays[index] for index in self._updates}
        others = {index: array for index, array in enumerate(arrays) if index not in donated}
        outcome: list[Outcome] = []
        try:
            # Unlike an assignment, this cannot lose the only copy of the weights to Ctrl-C.
            outcome.extend(starmap(self._program, [(donated, others, sizes)]))
        finally:
            for _, results in outcome:
                for output, cell in self._updates.values():
                    cell[0] = results[output][0]
        return outcome[0]

    def _run(self, donated: dict[int, Array], others: dict[int, Array], sizes: Array) -> Outcome:
        arrays = [array for _, array in sorted((donated | others).items())]
        valid, results = self._compute(arrays, sizes)
        for index, (output, _) in self._updates.items():
            new, lengths = results[output]
            results[output] = jnp.where(valid, new, donated[index]), lengths
        # JAX may hand an input on as it is, and two variables must never share a buffer.
        return valid, [(jnp.copy(array), lengths) for array, lengths in results]


def _can_overwrite(old: Array, new: Array, lengths: Sequence[Size | None]) -> bool:
    is_whole = all(length is None for length in lengths)
    return is_whole and (old.shape, old.dtype) == (new.shape, new.dtype)
