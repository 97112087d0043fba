import aesara
import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm.engine import ops
from tests import reference

SHAPES = [(5, 3, 7, 11), (1, 1, 1, 1), (9, 13, 37, 83), (3, 33, 5, 131), (0, 2, 3, 5), (2, 0, 3, 5)]


def compiled(gates, dtype, recompute):
    states = 2 if gates == 4 else 1
    floats = [at.TensorType(dtype, (None,) * n)() for n in (3, 2, 1, 2, *[2] * states)]
    mask, drops = at.bmatrix(), [at.matrix(dtype=dtype) for _ in range(states)]
    outputs, final = ops.recur(
        gates,
        floats[0],
        floats[1:4],
        floats[4:],
        mask=mask,
        dropout_masks=drops,
        recompute=recompute,
    )
    cost = sum(at.sin(result).sum() for result in (outputs, *final))
    return seqlm.function([*floats, mask, *drops], [outputs, *final, *aesara.grad(cost, floats)])


@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("gates", [4, 3, 1])
def test_results_and_gradients_match_numpy(gates, recompute, dtype, tolerance):
    function, random = compiled(gates, dtype, recompute), np.random.default_rng(0)
    states = 2 if gates == 4 else 1
    for time, batch, features, units in SHAPES:
        width = gates * units
        shapes = [(time, batch, features), (features, width), (width,), (units, width)]
        arrays = [random.normal(0, units**-0.5, s).astype(dtype) for s in shapes]
        arrays += [random.normal(size=(batch, units)).astype(dtype) for _ in range(states)]
        mask = (random.random((time, batch)) < 0.7).astype("int8")
        drops = [(random.random((batch, units)) < 0.8).astype(dtype) * 1.25 for _ in range(states)]

        def expected(x, w, b, u, *state, mask=mask, drops=drops):
            step = reference.STEPS[gates]
            outputs, final = reference.run(
                lambda *at_t: step(*at_t, w, b, u, drops), x, state, mask
            )
            return outputs, *final

        found = function(*arrays, mask, *drops)
        for result, wanted in zip(found, expected(*arrays), strict=False):
            np.testing.assert_allclose(result, wanted, atol=tolerance / 10)
        reference.assert_gradients(
            lambda *a: sum(np.sin(result).sum() for result in expected(*a)),
            arrays,
            found[1 + states :],
            tolerance,
        )


def test_wrong_shapes_never_reach_the_kernel(dtype):
    function = compiled(3, dtype, False)
    shapes = [(2, 3, 4), (4, 15), (15,), (5, 15), (3, 5), (2, 3), (3, 5)]
    for index in range(len(shapes)):
        arrays = [np.ones((*s[:-1], s[-1] + (i == index)), "int8") for i, s in enumerate(shapes)]
        with pytest.raises(seqlm.InputError, match="expected shape"):
            function(*arrays)


def test_saturated_gates_stay_finite(dtype):
    shapes = [(3, 2, 4), (4, 20), (20,), (5, 20), (2, 5), (2, 5)]
    random = np.random.default_rng(0)
    arrays = [random.normal(0, 1e3, shape).astype(dtype) for shape in shapes]
    ones = np.ones((2, 5), dtype)
    found = compiled(4, dtype, False)(*arrays, np.ones((3, 2), "int8"), ones, ones)
    assert all(np.isfinite(result).all() for result in found)


def test_tanh_is_exact_to_the_last_digits_at_every_scale(dtype):
    sizes = np.concatenate([np.geomspace(1e-30, 1e3, 2000), np.linspace(0, 10, 2000), [np.inf]])
    x = np.concatenate([sizes, -sizes]).astype(dtype)[None, :, None]
    one, zero, states = np.ones((1, 1), dtype), np.zeros((1, 1), dtype), np.zeros_like(x[0])
    mask = np.ones(x.shape[:2], "int8")
    found = compiled(1, dtype, False)(x, one, zero[0], zero, states, mask, states + 1)
    np.testing.assert_allclose(found[0], np.tanh(x.astype("longdouble")), 4 * np.finfo(dtype).eps)
