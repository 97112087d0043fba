"""Cells that are made of other cells."""

from collections.abc import Iterable, Sequence
from itertools import islice, pairwise
from typing import Any

import aesara.tensor as at

from seqlm.core.errors import ArgumentError
from seqlm.engine.variables import Tensor
from seqlm.nn.cell import Cell
from seqlm.nn.runner import Masks, Runner, StepRunner
from seqlm.nn.states import State, flatten


class Composite(Cell):
    """A cell that defines `route` over its `cells`. Its state is a tuple of theirs."""

    def __init__(self, kind: str, cells: Sequence[Cell]) -> None:
        if not cells or not all(isinstance(cell, Cell) for cell in cells):
            raise ArgumentError(f"{type(self).__name__} is made of nn.Cell objects, not {cells!r}")
        if len({cell.params.dtype for cell in cells}) > 1:
            raise ArgumentError(f"the cells of a {type(self).__name__} must have one dtype")
        first, sizes = cells[0], tuple(cell.state_sizes for cell in cells)
        path = f"{first.path}/{kind}"  # it has no weights, but its path names its masks
        super().__init__(first.params, path, first.input_size, sizes, cells[-1].output_size)
        self.cells = tuple(cells)
        self.causal = all(cell.causal for cell in cells)

    def initial_state(self, batch: Any) -> State:
        return tuple(cell.initial_state(batch) for cell in self.cells)

    def layers(self) -> list[Cell]:
        return [layer for cell in self.cells for layer in cell.layers()]

    def step(self, x: Tensor, state: State, masks: Masks) -> tuple[Tensor, State]:
        self.require_causal("step")
        remaining = iter(flatten(masks))
        given = {layer: tuple(islice(remaining, len(layer.state_sizes))) for layer in self.layers()}
        random = self.params.random
        runner = StepRunner(batch=x.shape[0], training=False, random=random, given_masks=given)
        return self.route(x, state, runner)


class Modifier(Composite):
    """A cell round one `base_cell`, whose state is also its own."""

    def __init__(self, kind: str, base_cell: Cell) -> None:
        super().__init__(kind, [base_cell])
        self.base_cell, self.state_sizes = base_cell, base_cell.state_sizes

    def initial_state(self, batch: Any) -> State:
        return self.base_cell.initial_state(batch)


class StackedCell(Composite):
    """Each cell reads the output of the one before it."""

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
    """The outputs of two cells side by side. The second reads each row from its last real step."""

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

    def route(self, x: Tensor, state: State, runner: Runner) -> tuple[Tensor, State]:
        forward, forward_state = self.forward_cell.route(x, state[0], runner)
        backward, backward_state = runner.backwards(self.backward_cell, x, state[1])
        return at.concatenate([forward, backward], axis=2), (forward_state, backward_state)


class ResidualCell(Modifier):
    """Adds the input to the output."""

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
