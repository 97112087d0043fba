"""Loops that the kernels cannot take, beside Aesara's own Python loop."""

from functools import partial

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.scan.op import Scan
from aesara.scan.utils import until

import seqlm
from seqlm.engine.compilation import fast_mode

scan = partial(aesara.scan, mode=fast_mode())  # as under seqlm.compat


def counting(x):
    """Integer states with two taps, which trade places."""
    start = at.constant(np.array([0, 1]))
    outputs = [{"initial": start, "taps": [-2, -1]}, start[0], start[1], None]
    return scan(lambda row, f, g, a, b: (f + g, b, a, row.argmax() + f), x, outputs)


def stopping(x):
    def step(row, total):
        return (total + abs(row), row * 2), until(total.sum() > 5)

    return scan(step, x, [x[0].zeros_like(), None])


def drawing(x):
    draws = at.random.RandomStream(1)
    states, updates = scan(lambda row, h: h * draws.uniform(size=3) + row, x, [x[0]])
    return [states], updates


def sorting(x):
    """With its gradient."""
    states, _ = scan(lambda row, h: at.sort(at.tanh(row + h)), x, [x[0]])
    return [states, aesara.grad((states**2).sum(), x)], {}


@pytest.mark.parametrize("kept", [slice(None), slice(-2, None)])
@pytest.mark.parametrize("loop", [counting, stopping, drawing, sorting])
def test_results_are_those_of_aesaras_own_loop(loop, kept, monkeypatch):
    def results(mode):
        x = at.dmatrix()
        outputs, updates = loop(x)
        function = seqlm.function([x], [output[kept] for output in outputs], mode, updates)
        values = np.random.default_rng(0).normal(size=(9, 3))
        return [array for steps in (9, 2, 5) for array in function(values[:steps])]

    wanted = results(aesara.Mode("py", None))
    monkeypatch.setattr(Scan, "perform", lambda *_: pytest.fail("Aesara's loop ran"))
    for found, expected in zip(results(None), wanted, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)


def test_a_long_step_keeps_the_shapes_of_its_outputs():
    """Its shapes are measured, and not worked out from its inputs."""

    def step(row):
        for _ in range(80):
            row = at.tanh(row + 1)
        return at.outer(row, row[1:])

    x = at.dmatrix()
    assert list(seqlm.function([x], scan(step, x)[0].shape)(np.ones((4, 3)))) == [4, 3, 2]
