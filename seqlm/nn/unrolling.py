"""Run a cell over a whole sequence."""

from numpy.typing import ArrayLike

from seqlm.core.errors import ArgumentError
from seqlm.engine.variables import Tensor, as_mask, as_tensor
from seqlm.nn.cell import Cell
from seqlm.nn.runner import SequenceRunner, Source
from seqlm.nn.states import State


def unroll(
    cell: Cell,
    inputs: Tensor | ArrayLike,
    *,
    mask: Tensor | ArrayLike | None = None,
    initial_state: State | None = None,
    training: bool = False,
    recompute: bool = False,
    source: Source | Tensor | ArrayLike | None = None,
) -> tuple[Tensor, State]:
    """Run a cell over a batch of sequences.

    Args:
        cell: Any cell. The LSTM, GRU and plain cells run as one compiled kernel a layer. A cell
            with `layer_norm`, a `step` or a function of your own runs as a `scan`, which is slower.
        inputs: (time, batch, input_size).
        mask: (time, batch), zero at padding. There the output is zero and the state stays.
        initial_state: Nested as `cell.state_sizes`, with (batch, size) leaves. By default
            `cell.initial_state`.
        training: Whether dropout and zoneout apply. It is a Python flag, not an Aesara variable.
        recompute: Keep the state only every √time steps, and run the steps again for the gradient.
        source: What a cell with attention looks at: (source time, batch, size) or, if that is
            padded, `Source(values, mask)`.

    Returns:
        The outputs (time, batch, output_size), and each row's state after its last real step.

    >>> import numpy as np, seqlm
    >>> cell = seqlm.nn.GRUCell(seqlm.Parameters(seed=1), "gru", 3, 5)
    >>> outputs, (hidden,) = unroll(cell, np.ones((2, 1, 3)), mask=[[1], [0]])
    >>> outputs, hidden = seqlm.function([], [outputs, hidden])()
    >>> outputs.shape, bool(outputs[1].any()), bool((outputs[0] == hidden).all())
    ((2, 1, 5), False, True)
    """
    if not isinstance(cell, Cell):
        raise ArgumentError(f"cell must be an nn.Cell, not {cell!r}")
    x = as_tensor("inputs", inputs, cell.params.dtype, ndim=3)
    state = cell.initial_state(x.shape[1]) if initial_state is None else initial_state
    runner = SequenceRunner(
        batch=x.shape[1],
        training=training,
        random=cell.params.random,
        source=source,
        mask=as_mask(mask),
        recompute=recompute,
    )
    return cell.checked_route(x, "initial_state", state, runner)
