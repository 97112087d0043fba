"""One update from the mean gradient of several batches."""

from collections.abc import Callable, Sequence

import aesara.tensor as at

from seqlm.engine.variables import Shared, Tensor
from seqlm.optim.clipping import Gradient
from seqlm.optim.slots import Slot

NAME, SLOT = "accumulated", Slot("_accumulated_gradient")


class Accumulation:
    """`pending` counts the batches whose gradients are in the slots that `slot_of` gives."""

    def __init__(
        self,
        steps: int,
        pending: Shared,
        gradients: Sequence[Gradient],
        slot_of: Callable[[Shared, str], Shared],
    ) -> None:
        self._pending, self.is_due = pending, pending + 1 >= steps
        self._sums = [(g, slot_of(g.variable, NAME)) for g in gradients]

    def means(self) -> list[Gradient]:
        """Over the batches so far, the present one included."""
        count = self._pending + 1
        return [g._replace(values=(g.values + s) / count.astype(s.dtype)) for g, s in self._sums]

    def updates(self, is_finite: Tensor) -> list[tuple[Shared, Tensor]]:
        """A batch whose gradient is not finite counts for nothing."""
        new = [(s, at.switch(g.is_trained, g.values + s, 0)) for g, s in self._sums]
        return [
            (old, at.switch(is_finite, at.switch(self.is_due, 0, value), old))
            for old, value in (*new, (self._pending, self._pending + 1))
        ]
