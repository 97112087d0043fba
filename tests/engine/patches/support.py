"""Aesara's own route, with all of its rewrites and no compiler."""

import aesara
import aesara.tensor as at
import numpy as np
from aesara.compile.mode import Mode

ALL_REWRITES = Mode("py", "fast_run")


def inputs_for(*arrays):
    return [at.tensor(np.asarray(a).dtype.name, (None,) * np.ndim(a)) for a in arrays]


def computed(build, *arrays, mode=ALL_REWRITES):
    """The value of the graph that `build` makes of inputs like these."""
    inputs = inputs_for(*arrays)
    with aesara.config.change_flags(cxx=""):  # or the step of a loop would be compiled
        return aesara.function(inputs, build(*inputs), mode, on_unused_input="ignore")(*arrays)


def assert_as_numpy(build, *arrays):
    """`build` takes `aesara.tensor` or `numpy`, and then the arrays."""
    found = computed(lambda *inputs: build(at, *inputs), *arrays)
    expected = np.asarray(build(np, *arrays))
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, 1e-12)
