"""An Op that reads numbers from Python, so that they can be set after compiling."""

from collections.abc import Callable, Sequence
from typing import Any

import aesara.tensor as at
import numpy as np
from aesara.graph import Apply, Op

from seqlm.engine.variables import Tensor


class CurrentValues(Op):
    """A scalar for each of `names`, which `read` gives from the Op's inputs at every call."""

    def __init__(
        self,
        names: Sequence[str],
        read: Callable[..., Sequence[float]],
        settle: Callable[..., Sequence[Tensor | float]],
    ) -> None:
        """`settle` gives from the symbolic inputs what they are if nothing is set any more."""
        self.names, self.read, self.settle = names, read, settle

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, inputs, [at.dscalar(name) for name in self.names])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        for cell, number in zip(outputs, self.read(*inputs), strict=True):
            cell[0] = np.array(number, "float64")

    def do_constant_folding(self, fgraph: Any, node: Apply) -> bool:
        return False
