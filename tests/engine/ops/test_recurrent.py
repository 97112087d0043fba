import aesara
import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm.engine import ops
from seqlm.engine.ops.recurrent import Recurrent, RecurrentGradient
from seqlm.engine.ops.zoneout import Hold
from seqlm.kernels.cells import LSTM, RNN
from tests import reference
from tests.engine.ops.layers import CELLS, floats_of, operands, symbols

SHAPES = [(5, 3, 7, 11), (1, 1, 1, 1), (4, 13, 37, 83), (2, 33, 5, 131), (0, 2, 3, 5), (2, 0, 3, 5)]
EVERYTHING = "padding dropout per_gate zoneout bias"


def both_ways(cell, given, recompute=False):
    """The results, and the gradients of the sum of their sines."""
    *results, tape = Recurrent(cell, recompute).compute(*given)
    return results, RecurrentGradient(cell, recompute).compute(*given, tape, *map(np.cos, results))


@pytest.mark.parametrize(
    ("extras", "recompute"), [("", False), ("padding dropout", False), (EVERYTHING, True)]
)
@pytest.mark.parametrize("name", CELLS)
def test_results_and_gradients_match_numpy(name, extras, recompute, dtype, tolerance):
    cell = CELLS[name]
    for shape in SHAPES:
        given = operands(cell, shape, dtype, extras)
        floats = floats_of(given)

        def expected(*arrays, given=given, names=floats):
            changed = given._replace(**dict(zip(names, arrays, strict=True)))
            outputs, final = reference.run_layer(cell, changed)
            return outputs, *final

        results, gradients = both_ways(cell, given, recompute)
        for result, wanted in zip(results, expected(*floats.values()), strict=True):
            np.testing.assert_allclose(result, wanted, atol=tolerance / 10)
        assert len(gradients) == len(floats)
        reference.assert_gradients(
            lambda *a: sum(np.sin(result).sum() for result in expected(*a)),
            floats.values(),
            gradients,
            tolerance,
        )


def test_a_graph_has_the_kernels_gradients():
    cell = CELLS["peepholes"]
    given = operands(cell, SHAPES[0], "float64", EVERYTHING)
    variables, inputs = symbols(given)
    outputs, final = ops.recur(cell, variables)
    cost = sum(at.sin(result).sum() for result in (outputs, *final))
    function = seqlm.function(inputs, aesara.grad(cost, [*floats_of(variables).values()]))
    for found, wanted in zip(function(*given), both_ways(cell, given)[1], strict=True):
        np.testing.assert_allclose(found, wanted)


def test_wrong_shapes_never_reach_the_kernel(dtype):
    given = operands(CELLS["peepholes"], (2, 3, 4, 5), dtype, EVERYTHING)
    for name, array in given._asdict().items():
        with pytest.raises(seqlm.InputError, match="expected shape"):
            both_ways(CELLS["peepholes"], given._replace(**{name: array[..., 1:]}))


def test_saturated_gates_stay_finite(dtype):
    given = operands(LSTM(), (3, 2, 4, 5), dtype)
    results, gradients = both_ways(LSTM(), [None if a is None else a * 1000 for a in given])
    assert all(np.isfinite(array).all() for array in results + gradients)


def test_tanh_is_exact_to_the_last_digits_at_every_scale(dtype):
    sizes = np.concatenate([np.geomspace(1e-30, 1e3, 2000), np.linspace(0, 10, 2000), [np.inf]])
    x = np.concatenate([sizes, -sizes]).astype(dtype)[None, :, None]
    one, zero = np.ones((1, 1), dtype), np.zeros((1, 1), dtype)
    given = operands(RNN(), (*x.shape, 1), dtype)
    given = given._replace(x=x, input_weights=one, bias=zero[0], step_weights=zero)
    found = Recurrent(RNN(), False).compute(*given)[0]
    np.testing.assert_allclose(found, np.tanh(x.astype("longdouble")), 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("shape", [(5, 3, 7), (40, 33, 67), (0, 2, 3), (2, 0, 3)])
def test_held_outputs_and_their_gradient(shape, dtype, tolerance):
    random = np.random.default_rng(0)
    x, changes = random.normal(size=shape).astype(dtype), random.integers(2, size=shape)
    mask = random.random(shape[:2]) < 0.7

    def expected(x):
        latest = np.maximum.accumulate(changes * mask[..., None] * np.indices(shape)[0], 0)
        started = np.cumsum(changes * mask[..., None], 0) > 0
        return np.take_along_axis(x, latest, 0) * started * mask[..., None]

    (held,) = Hold().compute(x, changes.astype(dtype), mask)
    np.testing.assert_array_equal(held, expected(x))
    gradients = Hold(adjoint=True).compute(np.cos(held), changes.astype(dtype), mask)
    reference.assert_gradients(lambda x: np.sin(expected(x)).sum(), [x], gradients, tolerance)
