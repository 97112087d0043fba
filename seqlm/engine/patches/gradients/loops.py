"""The gradient of `scan`."""

from dataclasses import replace
from typing import Any

import aesara.tensor as at
from aesara.scan.op import Scan

from seqlm.engine.patches.patching import Original, around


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


@around(Scan, "L_op")
def _of_a_backward_loop(L_op: Original, op: Scan, inputs: Any, outputs: Any, incoming: Any) -> Any:
    """A second derivative is the gradient of the first one's loop, which Aesara gets wrong.

    It takes a row that a step overwrites for one that is added to, so it is shown a step that
    gives the increments. It also miscounts outputs that are no states, so they become states.
    """
    info = op.info
    if not info.n_mit_mot:
        return L_op(op, inputs, outputs, incoming)
    olds, news = iter(op.inner_mitmot(op.inner_inputs)), iter(op.inner_outputs)
    increments = []
    for read, written in zip(info.mit_mot_in_slices, info.mit_mot_out_slices, strict=True):
        old = {tap: next(olds) for tap in read}
        increments += [next(news) - old[tap] if tap in old else next(news) for tap in written]
    states = [y.type() for y in op.inner_nitsot_outs(op.inner_outputs)]
    constants = op.inner_non_seqs(op.inner_inputs)
    shown = Scan(
        [*op.inner_inputs[: len(op.inner_inputs) - len(constants)], *states, *constants],
        [*increments, *news],
        replace(info, n_nit_sot=0, sit_sot_in_slices=((-1,),) * (info.n_sit_sot + len(states))),
        op.mode,
        truncate_gradient=op.truncate_gradient,
        name=op.name,
    )
    first = len(outputs) - len(states)
    outputs, incoming = (
        [*ys[:first], *map(_with_a_start, ys[first:])] for ys in (outputs, incoming)
    )
    return L_op(shown, inputs, outputs, incoming)


def _with_a_start(rows: Any) -> Any:
    if not isinstance(rows.type, at.TensorType):
        return rows
    return at.concatenate([rows[:1].zeros_like(), rows])
