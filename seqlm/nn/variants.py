"""The LSTMs that have no kernel: coupled gates, full peepholes, and a normalized memory."""

from dataclasses import dataclass
from typing import Any, ClassVar

from seqlm.kernels.activations import Function
from seqlm.kernels.cells import LSTM, Inputs, Step, masked


@dataclass(frozen=True)
class FullPeepholeLSTM(LSTM):
    """Every unit's gates see the whole memory, through matrices."""

    has_kernel = False

    def _step(self, given: Inputs, activation: Function, gate: Function, squash: Function) -> Step:
        hidden, previous = given.state
        *gates, o, g = (a + b for a, b in zip(given.direct, given.recurrent(hidden), strict=True))
        i, *f = (gate(x + self._peep(given, k, previous)) for k, x in enumerate(gates))
        kept = f[0] if f else 1 - i
        memory = kept * previous + i * masked(activation(g), given.memory_mask)
        o = gate(o + self._peep(given, len(gates), memory))
        return Step([o * squash(memory), memory], [])

    def _peep(self, given: Inputs, index: int, memory: Any) -> Any:
        if not self.peepholes:
            return 0
        weights = given.peepholes[index]
        return memory @ weights if weights.ndim == 2 else memory * weights


@dataclass(frozen=True)
class CoupledLSTM(FullPeepholeLSTM):
    """Gates i and o and the candidate g, with `f = 1 - i`. It may have peepholes of either kind."""

    gates: ClassVar[int] = 3
