"""Run a `scan` that the kernels cannot, with less work between its steps than Aesara's loop does.

As in Aesara, a state or an output is a ring, of which the graph may keep only the latest entries.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from aesara.scan.op import Scan
from aesara.tensor import TensorType


def unrolled(ring: np.ndarray, written: int) -> np.ndarray:
    """A ring from its oldest entry on, after `written` entries. The unused ones are zero."""
    ring[written:] = 0
    return np.roll(ring, -written, 0) if written > len(ring) and written % len(ring) else ring


class SteppedLoop:
    """Gives None for a call that Aesara's own loop should take, such as one of no steps."""

    def __init__(self, op: Scan) -> None:
        self._op, self._info = op, op.info
        self._inputs = [container.storage for container in op.fn.input_storage]
        self._outputs = [container.storage for container in op.fn.output_storage]
        cells = iter(self._inputs[op.info.n_seqs :])
        taps = [{tap: next(cells) for tap in taps} for taps in op.info.tap_array]
        # Each of these is a cell, the index of a ring, and the entry for the first step.
        self._reads = [
            (cell, index, tap - op.mintaps[index])
            for index, cell_of in enumerate(taps)
            for tap, cell in cell_of.items()
        ]
        self._writes = list(self._places_of_results(taps))
        self._carried = [next(cells) for _ in range(op.info.n_shared_outs)]
        self._carried_results = self._outputs[len(self._writes) :][: len(self._carried)]
        self._others = list(cells)
        # An Op might otherwise write over its last result, which a state may still be.
        self._cleared = self._outputs[op.info.n_mit_mot_outs :]

    @staticmethod
    def can_run(op: Scan) -> bool:
        kinds = op.output_types[: op.n_outs + op.info.n_nit_sot]
        return not op.fn.profile and all(isinstance(kind, TensorType) for kind in kinds)

    def _places_of_results(self, taps: Sequence[dict[int, Any]]) -> Iterator[tuple[Any, int, int]]:
        op, written = self._op, self._info.mit_mot_out_slices
        cells, are_updates = iter(self._outputs), iter(op.mitmots_preallocated)
        for index in range(op.n_outs + self._info.n_nit_sot):
            for tap in written[index] if index < len(written) else [0]:
                cell = next(cells)
                is_update = next(are_updates, False)
                yield taps[index][tap] if is_update else cell, index, tap - op.mintaps[index]

    def __call__(self, inputs: Sequence[Any]) -> list[Any] | None:
        op, steps = self._op, int(inputs[0])
        sequences, starts = op.outer_seqs(inputs), inputs[op.seqs_arg_offset : op.shared_arg_offset]
        lengths = [*map(len, starts), *map(int, op.outer_nitsot(inputs))]
        if min([steps, *lengths]) < 1 or any(len(sequence) < steps for sequence in sequences):
            return None
        rings = [x if index in op.destroy_map else x.copy() for index, x in enumerate(starts)]
        given = *op.outer_shared(inputs), *op.outer_non_seqs(inputs)
        for cell, value in zip([*self._carried, *self._others], given, strict=True):
            cell[0] = value
        try:
            taken = self._run(steps, sequences, rings, lengths)
            carried = [cell[0] for cell in self._carried]
        finally:
            for cell in (*self._inputs, *self._outputs):
                cell[0] = None
        for index in range(self._info.n_mit_mot, len(rings)):
            written = taken - op.mintaps[index]
            unused = steps - taken if written < lengths[index] else 0
            rings[index] = unrolled(rings[index], written)[: -unused or None]
        return [*rings, *carried]

    def _run(
        self, steps: int, sequences: Sequence[Any], rings: list[Any], lengths: list[int]
    ) -> int:
        """Gives the number of steps that were taken."""
        run_step, can_stop = self._op.fn.vm, self._info.as_while
        read_sequences = list(zip(self._inputs, sequences, strict=False))
        for step in range(steps):
            for cell, sequence in read_sequences:
                cell[0] = sequence[step, ...]
            for cell, index, first in self._reads:
                cell[0] = rings[index][(first + step) % lengths[index], ...]
            for cell in self._cleared:
                cell[0] = None
            run_step()
            for cell, index, first in self._writes:
                if index == len(rings):
                    dtype = self._op.output_types[index].dtype
                    rings.append(np.empty((lengths[index], *cell[0].shape), dtype))
                rings[index][(first + step) % lengths[index]] = cell[0]
            for cell, result in zip(self._carried, self._carried_results, strict=True):
                cell[0] = result[0]
            if can_stop and self._outputs[-1][0]:
                return step + 1
        return steps
