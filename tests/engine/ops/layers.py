"""Recurrent layers with every option of the kernels, and random operands for them."""

import aesara.tensor as at
import numpy as np

from seqlm.kernels.cells import GRU, LSTM, RNN
from seqlm.kernels.layer import DIFFERENTIABLE, Operands

CELLS = {
    "lstm": LSTM(),
    "gru": GRU(),
    "rnn": RNN(),
    "peepholes": LSTM(gate_activation="hard_sigmoid", peepholes=True),
    "outside": LSTM("leakyrelu", "hard_sigmoid_sixth", "sigmoid", peepholes="outside"),
    "reset_before": GRU(gate_activation="hard_sigmoid", reset_after=False),
    "linear_gru": GRU("linear", "hard_sigmoid_sixth"),
    "relu": RNN("relu"),
}


def operands(cell, shape, dtype, extras="", seed=0):
    """`extras` may name "padding", "dropout", "per_gate", "zoneout" and "bias"."""
    (time, batch, features, units), random = shape, np.random.default_rng(seed)
    width, is_lstm = cell.gates * units, len(cell.states) == 2
    gates = (cell.gates,) if "per_gate" in extras and cell.gates > 1 else ()

    def normal(*shape, scale=0.7 * units**-0.5, wanted=True):
        return random.normal(0, scale, shape).astype(dtype) if wanted else None

    def mask(extra, *shape, wanted=True):
        kept = (random.random(shape) < 0.8).astype(dtype) * 1.25
        return kept if wanted and extra in extras else None

    return Operands(
        x=normal(time, batch, features, scale=1),
        input_weights=normal(features, width, scale=1.5 * features**-0.5),
        bias=normal(width),
        step_weights=normal(units, width),
        step_bias=normal(width, wanted="bias" in extras),
        peepholes=normal(3, units, scale=0.3, wanted=is_lstm and cell.peepholes),
        hidden=normal(batch, units, scale=1),
        memory=normal(batch, units, scale=1, wanted=is_lstm),
        mask=random.random((time, batch)) < 0.7 if "padding" in extras else None,
        input_mask=mask("dropout", *gates, batch, features),
        hidden_mask=mask("dropout", *gates, batch, units),
        memory_mask=mask("dropout", batch, units, wanted=is_lstm),
        hidden_changes=mask("zoneout", time, batch, units),
        memory_changes=mask("zoneout", time, batch, units, wanted=is_lstm),
    )


def floats_of(given):
    """The operands that have gradients, by name."""
    pairs = zip(given._fields[:DIFFERENTIABLE], given, strict=False)
    return {name: array for name, array in pairs if array is not None}


def symbols(given):
    """Operands that are variables, and a list of those."""
    found = [None if a is None else at.TensorType(a.dtype, (None,) * a.ndim)() for a in given]
    return Operands(*found), [variable for variable in found if variable is not None]
