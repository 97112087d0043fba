"""An update whose gradient is not finite is skipped. That warns once, and a run of them stops."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce

import aesara
import aesara.tensor as at
import numpy as np
from aesara.graph import Apply, FunctionGraph, Op

from seqlm.core.errors import NumberError
from seqlm.core.messages import warn
from seqlm.engine.runtime.arithmetic import apply
from seqlm.engine.runtime.arrays import call
from seqlm.engine.runtime.control import cond
from seqlm.engine.runtime.host import HostCall
from seqlm.engine.runtime.lowering import lowers
from seqlm.engine.runtime.program import Value
from seqlm.engine.variables import Shared, Tensor

MOST_SKIPPED_UPDATES = 20
"""So many in a row are an error."""

_MOST_NAMES = 5


class SkipReporter:
    """Speaks up about the skipped updates of one optimizer."""

    def __init__(self) -> None:
        self._has_warned = self._is_muted = False

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Report nothing within the block, for a caller that watches the gradient's norm itself."""
        was_muted, self._is_muted = self._is_muted, True
        try:
            yield
        finally:
            self._is_muted = was_muted

    def update(self, is_finite: Tensor, squares: Mapping[str, Tensor]) -> tuple[Shared, Tensor]:
        """The update of a new count of the skips in a row. Computing it makes the reports.

        `squares` has the sum of the squares of each variable's gradient, by path.
        """
        streak = aesara.shared(np.array(0), "skipped_in_a_row")
        longer = CountSkip(self, list(squares))(streak, *squares.values())
        return streak, at.switch(is_finite, at.zeros_like(streak), longer)

    def report(self, paths: Sequence[str], streak: int) -> None:
        if self._is_muted:
            return
        names = ", ".join(paths[:_MOST_NAMES])
        if len(paths) > _MOST_NAMES:
            names += f" and {len(paths) - _MOST_NAMES} more"
        cause = f"the gradient of {names} is not finite"
        if streak >= MOST_SKIPPED_UPDATES:
            raise NumberError(
                f"{streak} updates in a row were skipped: {cause}. Look for a NaN in the data and "
                "for a log or a root of zero in the cost, or lower the learning rate"
            )
        if not self._has_warned:
            self._has_warned = True
            warn(
                f"an update was skipped: {cause}. optimizer.skipped_steps counts any more, and "
                f"{MOST_SKIPPED_UPDATES} in a row are an error"
            )


class CountSkip(Op):
    """One more than its first input. The others are the squared norms of the gradients of `paths`.

    It reports only if their sum is not finite, so it may also run when its result is not needed.
    """

    runs_on_host = True

    def __init__(self, reporter: SkipReporter, paths: Sequence[str]) -> None:
        self.reporter, self.paths = reporter, paths

    def make_node(self, streak: Tensor, *squares: Tensor) -> Apply:
        return Apply(self, [streak, *squares], [streak.type()])

    def perform(
        self, node: Apply, inputs: list[np.ndarray], outputs: list[list[np.ndarray | None]]
    ) -> None:
        streak, squares = int(inputs[0]) + 1, [float(square) for square in inputs[1:]]
        if not sum(squares) < np.inf:
            # Squares that are all finite can still have a sum that is not.
            limit = np.finfo("float64").max / len(squares)
            pairs = zip(self.paths, squares, strict=True)
            self.reporter.report([path for path, square in pairs if not square < limit], streak)
        outputs[0][0] = np.array(streak, "int64")

    def do_constant_folding(self, fgraph: FunctionGraph, node: Apply) -> bool:
        return False


@lowers(CountSkip)
def _call_only_to_report(node: Apply, streak: Value, *squares: Value) -> Value:
    is_finite = apply("less", reduce(partial(apply, "add"), squares), np.inf)
    return cond(is_finite, apply("add", streak, 1), call(streak, *squares, host=HostCall(node))[0])
