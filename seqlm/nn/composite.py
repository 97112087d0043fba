"""Cells that are made of other cells."""

from collections.abc import Iterable, Sequence
from itertools import islice, pairwise

import aesara.tensor as at
import numpy as np

from seqlm.core.errors import ArgumentError
from seqlm.engine.ops.stepping import Masks
from seqlm.engine.parameters import JointParameters
from seqlm.engine.variables import Tensor
from seqlm.model.cells import Setup
from seqlm.nn.cell import Cell
from seqlm.nn.runner import Runnable, Runner, StepRunner
from seqlm.nn.states import State, flatten


class Composite(Cell):
    """A cell that defines `route` over its `cells`. Its state is a tuple of theirs."""

    def __init__(self, kind: str, cells: Sequence[Cell]) -> None:
        if not cells or not all(isinstance(cell, Cell) for cell in cells):
            raise ArgumentError(f"{type(self).__name__} is made of nn.Cell objects, not {cells!r}")
        if len({cell.params.dtype for cell in cells}) > 1:
            raise ArgumentError(f"the cells of a {type(self).__name__} must have one dtype")
        first, sizes = cells[0], tuple(cell.state_sizes for cell in cells)
        is_apart = any(cell.params is not first.params for cell in cells)
        params = JointParameters(cell.params for cell in cells) if is_apart else first.params
        path = f"{first.path}/{kind}"  # it has no weights, but its path names its masks
        self.cells = tuple(cells)
        super().__init__(params, path, first.input_size, sizes, cells[-1].output_size)
        self.causal = all(cell.causal for cell in cells)
        self.attends = any(cell.attends for cell in cells)

    def initial_state(self, batch: int | Tensor) -> State:
        return tuple(cell.initial_state(batch) for cell in self.cells)

    def layers(self) -> list[Cell]:
        return [layer for cell in self.cells for layer in cell.layers()]

    def backward_outputs(self) -> np.ndarray:
        return self.cells[-1].backward_outputs()

    def setup(self) -> Setup:
        cells = tuple(cell.setup() for cell in self.cells)
        return Setup(self.path, type(self).__name__, cells=cells)

    def step(self, x: Tensor, state: State, masks: Masks) -> tuple[Tensor, State]:
        self.require_causal("step")
        random, given = self.params.random, self.by_layer(flatten(masks))
        runner = StepRunner(batch=x.shape[0], training=False, random=random, given_masks=given)
        return self.route(x, state, runner)

    def by_layer(self, masks: Iterable[Tensor | None]) -> dict[Runnable, Masks]:
        """Share a mask for each state out among the innermost cells."""
        remaining = iter(masks)
        return {c: tuple(islice(remaining, len(flatten(c.state_sizes)))) for c in self.layers()}

    def _declare(self) -> None:
        self.params.declare_cell(self.setup())


class Modifier(Composite):
    """A cell that wraps one `base_cell`, whose state is also its own."""

    def __init__(self, kind: str, base_cell: Cell) -> None:
        super().__init__(kind, [base_cell])
        self.base_cell, self.state_sizes = base_cell, base_cell.state_sizes

    def initial_state(self, batch: int | Tensor) -> State:
        return self.base_cell.initial_state(batch)


class StackedCell(Composite):
    """Several layers, each of which reads the output of the one before it.

    The state is a tuple of the cells' states.

    Args:
        cells: From the lowest up. If they have several `Parameters`, `params` joins them.

    >>> import seqlm
    >>> params = seqlm.Parameters()
    >>> lower, upper = seqlm.nn.LSTMCell(params, "a", 3, 5), seqlm.nn.GRUCell(params, "b", 5, 2)
    >>> StackedCell([lower, upper]).state_sizes
    ((5, 5), (2,))
    """

    def __init__(self, cells: Iterable[Cell]) -> None:
        super().__init__("stack", list(cells))
        for lower, upper in pairwise(self.cells):
            if lower.output_size != upper.input_size:
                raise ArgumentError(
                    f"{upper.path} takes {upper.input_size} features, "
                    f"but {lower.path} gives {lower.output_size}"
                )

    def route(self, x: Tensor, state: State, runner: Runner) -> tuple[Tensor, State]:
        final = []
        for cell, cell_state in zip(self.cells, state, strict=True):
            x, cell_state = cell.route(x, cell_state, runner)
            final.append(cell_state)
        return x, tuple(final)


class BidirectionalCell(Composite):
    """The outputs of two cells side by side, one for each direction of time.

    It needs the whole sequence, so it works only in `unroll`. The state is a pair of the cells'.

    Args:
        forward_cell: Reads each row from its first step.
        backward_cell: Reads each row from its last real step. It has the same input size.
    """

    def __init__(self, forward_cell: Cell, backward_cell: Cell) -> None:
        super().__init__("bidirectional", [forward_cell, backward_cell])
        if forward_cell.input_size != backward_cell.input_size:
            raise ArgumentError(
                f"{forward_cell.path} takes {forward_cell.input_size} features, "
                f"but {backward_cell.path} takes {backward_cell.input_size}"
            )
        self.forward_cell, self.backward_cell = forward_cell, backward_cell
        self.output_size = forward_cell.output_size + backward_cell.output_size
        self.causal = False

    def backward_outputs(self) -> np.ndarray:
        forward, backward = (cell.backward_outputs() for cell in self.cells)
        return np.concatenate([forward, ~backward])

    def route(self, x: Tensor, state: State, runner: Runner) -> tuple[Tensor, State]:
        forward, forward_state = self.forward_cell.route(x, state[0], runner)
        backward, backward_state = self.backward_cell.route(x[::-1], state[1], runner.backwards())
        return at.concatenate([forward, backward[::-1]], axis=2), (forward_state, backward_state)


class ResidualCell(Modifier):
    """Adds a cell's input to its output.

    Args:
        base_cell: A cell whose input and output are equally wide.
    """

    def __init__(self, base_cell: Cell) -> None:
        super().__init__("residual", base_cell)
        if self.input_size != self.output_size:
            raise ArgumentError(
                f"{base_cell.path}: a residual cell's input and output must be equally wide, "
                f"not {self.input_size} and {self.output_size}"
            )

    def route(self, x: Tensor, state: State, runner: Runner) -> tuple[Tensor, State]:
        output, state = self.base_cell.route(x, state, runner)
        return output + runner.without_padding(x), state
