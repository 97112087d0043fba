"""Compile graphs for the interpreter and for its oracles, and compare their results."""

import aesara
import aesara.tensor as at
import numpy as np

import seqlm
from seqlm.engine.runtime import REFERENCE
from seqlm.engine.runtime.cpu.encoding import handler_for

AESARAS_PYTHON = aesara.Mode("py", None)


def like(*arrays):
    """A variable for each array, of which only the axes of length 1 are known."""
    shapes = ([1 if n == 1 else None for n in np.shape(array)] for array in arrays)
    return [at.tensor(a.dtype.name, shape) for a, shape in zip(arrays, shapes, strict=True)]


def assert_close(found, expected):
    """For lists of arrays, to the rounding of their dtype."""
    for ours, theirs in zip(found, map(np.asarray, expected), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        tolerance = 2e-5 if ours.dtype == "float32" else 1e-12
        scale = np.abs(theirs[np.isfinite(theirs)] * 1.0).max(initial=0)
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance * scale)


def compiled(build, *arrays, mode=None):
    variables = like(*arrays)
    outputs = build(*variables)
    outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    return seqlm.function(variables, outputs, mode, on_unused_input="ignore")


def agree(build, *calls, oracle=AESARAS_PYTHON):
    """For each call's arrays, both back ends give what the oracle does, and change no input."""
    *ours, theirs = (compiled(build, *calls[0], mode=mode) for mode in (None, REFERENCE, oracle))
    for arrays in calls:
        before = [array.copy() for array in arrays]
        with np.errstate(all="ignore"):
            expected = theirs(*before)
        for function in ours:
            assert_close(function(*arrays), expected)
        assert all(map(np.array_equal, arrays, before))
    return ours[0]


def calls_into_python(function):
    """The names of the Ops, or the primitives, that the interpreter has no instruction for."""
    steps = filter(None, function.vm.back_end()._steps)
    nodes = (step.node for step in steps if not handler_for(step.node))
    return {type(n["host"].op).__name__ if n.name == "call" else n.name for n in nodes}


def layouts(array):
    """The same elements: contiguous, transposed, with gaps, and backwards."""
    gapped = np.repeat(array, 2, -1)[..., ::2]
    return [array, np.asfortranarray(array), gapped, np.flip(np.flip(array).copy())]
