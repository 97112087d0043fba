"""Send work of any size to the kernels, and see what they were given."""

from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import aesara.tensor as at
import numpy as np

from seqlm.engine.plans import loops
from seqlm.kernels import plans


@contextmanager
def on_the_kernels():
    """Gives the number of calls for each kind of instruction, and for `steps`."""
    calls, run_once, run_steps = Counter(), plans.run_once, plans.run_steps

    def once(kind, *arguments):
        calls[kind] += 1
        run_once(kind, *arguments)

    def steps(*arguments):
        calls["steps"] += 1
        run_steps(*arguments)

    with (
        patch.multiple(plans, LEAST_WORK=0, THINNEST_PRODUCT=1, run_once=once, run_steps=steps),
        patch.object(loops, "FEWEST_STEPS", 1),
    ):
        yield calls


def like(*arrays):
    """A variable for each array, of which only the axes of length 1 are known."""
    shapes = ([1 if n == 1 else None for n in np.shape(array)] for array in arrays)
    return [at.tensor(a.dtype.name, shape) for a, shape in zip(arrays, shapes, strict=True)]


def assert_close(found, expected):
    """For lists of arrays, to the rounding of their dtype."""
    for ours, theirs in zip(found, map(np.asarray, expected), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        tolerance = 2e-5 if ours.dtype == "float32" else 1e-12
        scale = np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=0)
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance * scale)
