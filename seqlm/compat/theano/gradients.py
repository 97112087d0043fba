"""The gradients that old code counts on, where plain Aesara code has others."""

from typing import Any

import aesara.tensor as at
from aesara.gradient import DisconnectedType
from aesara.graph import Variable
from aesara.tensor.math import MaxAndArgmax, makeKeepDims

from seqlm.compat.theano.marks import is_old
from seqlm.engine.patches.gradients import is_largest
from seqlm.engine.patches.patching import MEANINGS, Original


@MEANINGS.around(MaxAndArgmax, "grad", test="test_only_old_code_gets_theanos_meanings")
def _give_each_tie_the_whole(
    gradient: Original, op: MaxAndArgmax, inputs: list[Variable], incoming: list[Variable]
) -> list[Variable]:
    """Each of several largest elements gets the whole gradient."""
    (x,), (passed, _) = inputs, incoming
    if not is_old(x.type) or isinstance(passed.type, DisconnectedType):
        return gradient(op, inputs, incoming)
    return [is_largest(x, op.axis) * makeKeepDims(x, passed, op.axis)]


@MEANINGS.on_load(
    "aesara.sandbox.rng_mrg",
    "MRG_RandomStreams",
    test="test_a_draw_has_the_gradients_that_it_had_before_theano_1",
)
def _pass_gradients_through_draws(rng_mrg: Any) -> None:
    """A gradient goes through a draw's parameters, as it did before Theano 1.0."""
    refuse = rng_mrg.undefined_grad
    rng_mrg.undefined_grad = lambda x: at.as_tensor_variable(x) if is_old() else refuse(x)
