"""A built-in cell as one of ONNX's own recurrent nodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqlm.exporting.onnx.graph import ACTIVATIONS, Graph, Operand
from seqlm.kernels.cells import GRU, LSTM, Recurrence
from seqlm.model.paths import GATES, reorder

_GATE_ORDERS = {"lstm": "iofg", "gru": "Zrn", "rnn": "h"}
# ONNX's update gate keeps the state. Ours is its negative only where f(-x) = 1 - f(x).
_SYMMETRIC = ("sigmoid", "hard_sigmoid", "hard_sigmoid_sixth")


def has_node(cell: Recurrence) -> bool:
    """Whether one of them computes the same."""
    if isinstance(cell, GRU):
        return cell.gate_activation in _SYMMETRIC
    return not (isinstance(cell, LSTM) and cell.peepholes == "outside")


class CellArrays(NamedTuple):
    input_weights: np.ndarray
    bias: np.ndarray
    step_weights: np.ndarray
    step_bias: np.ndarray | None
    peepholes: Sequence[np.ndarray] | None


def cell_node(
    graph: Graph, cell: Recurrence, x: str, initial: Sequence[str], arrays: CellArrays
) -> list[str]:
    """The outputs, and then the final state."""
    kind = cell.kernel.partition("_")[0]
    input_weights, bias, step_weights, step_bias, peepholes = arrays
    step_bias = np.zeros_like(bias) if step_bias is None else step_bias
    parts = input_weights, step_weights, bias, step_bias
    *matrices, first, second = (reorder(a, GATES[kind], _GATE_ORDERS[kind]).T[None] for a in parts)
    operands: list[Operand] = [x, *matrices, np.concatenate([first, second], axis=1), ""]
    operands += [graph("Unsqueeze", state, [0]) for state in initial]
    if peepholes is not None and len(peepholes):
        operands.append(reorder(np.concatenate(peepholes), "ifo", "iof")[None])
    names = [*cell.functions[1:2], cell.functions[0], *cell.functions[2:]]  # the gates' comes first
    functions = [ACTIVATIONS[str(name)] for name in names]
    attributes: dict[str, object] = {"activations": [name for name, _ in functions]}
    for coefficient in ("alpha", "beta"):  # only the functions that take one consume one
        if values := [own[coefficient] for _, own in functions if coefficient in own]:
            attributes[f"activation_{coefficient}"] = values
    if isinstance(cell, GRU):
        attributes["linear_before_reset"] = int(cell.reset_after)
    outputs, *final = graph.several(
        1 + len(initial), kind.upper(), *operands, hidden_size=len(step_weights), **attributes
    )
    return [graph("Squeeze", outputs, [1]), *(graph("Squeeze", state, [0]) for state in final)]
