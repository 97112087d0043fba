"""Zoneout (Krueger et al., 2017, arXiv:1606.01305)."""

import aesara.tensor as at

from seqlm.core.checks import check_rate
from seqlm.engine.variables import Tensor
from seqlm.nn.cell import Cell
from seqlm.nn.composite import Modifier
from seqlm.nn.runner import Runner, StepRunner
from seqlm.nn.states import State, flatten, unflatten


class ZoneoutCell(Modifier):
    """When training, each unit keeps its previous value at the given rate, drawn at every step.

    Otherwise this is the base cell, as in MXNet. The output before the first step is zero.
    """

    def __init__(
        self, base_cell: Cell, *, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        super().__init__("zoneout", base_cell)
        self.require_causal("zoneout")
        self.zoneout_outputs = check_rate("zoneout_outputs", zoneout_outputs)
        self.zoneout_states = check_rate("zoneout_states", zoneout_states)

    def route(self, x: Tensor, state: State, runner: Runner) -> tuple[Tensor, State]:
        if not runner.training or self.zoneout_outputs == self.zoneout_states == 0:
            return self.base_cell.route(x, state, runner)
        # Cells within are stepped too, so their previous outputs travel with this one's.
        cells = _zoneout_cells(self)
        previous = tuple(
            runner.previous_outputs.get(cell, at.zeros((runner.batch, cell.output_size), x.dtype))
            for cell in cells
        )

        def body(x: Tensor, carry: State, step: StepRunner) -> tuple[Tensor, State]:
            step.previous_outputs.update(zip(cells, carry[1], strict=True))
            output, new = self.base_cell.route(x, carry[0], step)
            output = self._mix(step, "outputs", self.zoneout_outputs, output, carry[1][0])
            step.previous_outputs[self] = output
            mixed = [
                self._mix(step, f"state_{index}", self.zoneout_states, *pair)
                for index, pair in enumerate(zip(flatten(new), flatten(carry[0]), strict=True))
            ]
            return output, (unflatten(new, mixed), tuple(map(step.previous_outputs.get, cells)))

        output, (state, _) = runner.loop(body, x, (state, previous))
        return output, state

    def _mix(self, step: StepRunner, role: str, rate: float, new: Tensor, old: Tensor) -> Tensor:
        if rate == 0:
            return new
        width = new.shape[1]
        positions = step.time * width + at.arange(width)
        name = f"{self.path}/{role}/{step.sequence}"
        changes = self.params.random.mask(name, step.batch, positions, new.dtype, rate)
        return at.switch(changes > 0, new, old)


def _zoneout_cells(cell: Cell) -> list[Cell]:
    within = [found for part in getattr(cell, "cells", ()) for found in _zoneout_cells(part)]
    return [cell, *within] if isinstance(cell, ZoneoutCell) else within
