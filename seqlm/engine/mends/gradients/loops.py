"""The gradient of `scan`."""

from dataclasses import replace
from typing import Any

import aesara.tensor as at
from aesara.scan.op import Scan

from seqlm.engine.mends.patching import Original, around


@around(Scan, "L_op")
def _after_stopping_early(
    L_op: Original, op: Scan, inputs: Any, outputs: Any, incoming: Any
) -> Any:
    """With `until`, Aesara counts the initial states as steps, and every gradient is shifted.

    The gradient is that of a plain loop over the steps that were taken.
    """
    info = op.info
    if not info.as_while:
        return L_op(op, inputs, outputs, incoming)
    states = info.n_mit_sot + info.n_sit_sot
    steps = outputs[0].shape[0] + (op.mintaps[0] if states else 0)
    plain = Scan(
        op.inner_inputs,
        op.inner_outputs[:-1],
        replace(info, as_while=False),
        op.mode,
        truncate_gradient=op.truncate_gradient,
        name=op.name,
    )
    sequences = [x[:steps] for x in op.outer_seqs(inputs)]
    found = L_op(plain, [steps, *sequences, *inputs[1 + info.n_seqs :]], outputs, incoming)
    for index in range(1, 1 + info.n_seqs + states):
        if isinstance((part := found[index]).type, at.TensorType):
            whole = inputs[index].zeros_like(part.dtype)
            found[index] = at.set_subtensor(whole[: part.shape[0]], part)
    return found
