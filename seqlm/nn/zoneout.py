"""Zoneout (Krueger et al., 2017, arXiv:1606.01305)."""

from seqlm.core.checks import check_rate
from seqlm.engine.variables import Tensor
from seqlm.model.cells import Setup
from seqlm.nn.cell import Cell
from seqlm.nn.composite import Modifier
from seqlm.nn.runner import Runner
from seqlm.nn.states import State, flatten


class ZoneoutCell(Modifier):
    """When training, each unit keeps its previous value at some rate, drawn anew at every step.

    Otherwise this is the base cell, as in MXNet. When you step by hand, the first step of each
    graph or `scan` has a previous output of zero.

    Args:
        base_cell: Any cell but a bidirectional one.
        zoneout_outputs: The rate for the output, which is zero before the first step.
        zoneout_states: The rate for every state.
    """

    def __init__(
        self, base_cell: Cell, *, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        self.zoneout_outputs = check_rate("zoneout_outputs", zoneout_outputs)
        self.zoneout_states = check_rate("zoneout_states", zoneout_states)
        super().__init__("zoneout", base_cell)
        self.require_causal("zoneout")

    def setup(self) -> Setup:
        rates = {"zoneout_outputs": self.zoneout_outputs, "zoneout_states": self.zoneout_states}
        return super().setup()._replace(options=rates)

    def route(self, x: Tensor, state: State, runner: Runner) -> tuple[Tensor, State]:
        def changes(role: str, size: int, rate: float) -> Tensor:
            name = f"{self.path}/{role}/{runner.sequence}"
            return self.params.random.fresh_mask(name, x, size, self.params.dtype, rate)

        if runner.training and self.zoneout_states:
            sizes = enumerate(flatten(self.state_sizes))
            masks = [changes(f"state_{i}", size, self.zoneout_states) for i, size in sizes]
            runner = runner.zoning(self.by_layer(masks))
        output, state = self.base_cell.route(x, state, runner)
        if runner.training and self.zoneout_outputs:
            mask = changes("outputs", self.output_size, self.zoneout_outputs)
            output = runner.hold(self, output, mask)
        return output, state
