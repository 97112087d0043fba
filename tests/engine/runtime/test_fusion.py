"""Element-wise passes outside loops, beside NumPy."""

import pickle

import aesara
import aesara.tensor as at
import numpy as np
import pytest
from aesara.ifelse import ifelse
from scipy.special import erf, expit

import seqlm
from seqlm.kernels import buffers, plans
from tests.engine.plans.watching import assert_close, like, on_the_kernels

TWINS = {
    "copy": np.copy,
    "less": np.less,
    "at most": np.less_equal,
    "select": lambda test, x: np.where(test, x, test),
    "sigmoid": expit,
    "single": lambda x: x.astype("float32"),
    "erf": erf,
}


@pytest.mark.parametrize("operation", plans.OPERATIONS)
def test_each_operation_at_the_ends_of_its_range(operation, dtype):
    info = np.finfo(dtype)
    edges = [0, info.tiny / 4, 1e-5, 0.3, 1, 7, 30, 86.5, 88.5, 89, 95, 707.5, 709.5, 720, info.max]
    x = np.array([*edges, np.inf, *np.negative(edges), -np.inf, np.nan], dtype)
    twin = TWINS.get(operation) or getattr(np, operation)
    is_binary = operation == "select" or getattr(twin, "nin", 1) == 2
    operands = np.broadcast_arrays(x[:, None], x) if is_binary else [x]
    found = plans.apply(operation, *operands, out=np.empty(operands[0].shape, dtype))
    with np.errstate(all="ignore"):
        expected = twin(*operands).astype(dtype)
    np.testing.assert_allclose(found, expected, 4 * info.eps, info.tiny * (operation == "sigmoid"))
    if operation == "exp":
        np.testing.assert_array_equal(found == 0, expected == 0)


@pytest.mark.parametrize("shape", [(1,), (777,), (5, 3), (300, 515), (2, 70, 9), (3, 2, 4, 64)])
def test_any_strides_and_broadcasting(shape, draw):
    random = np.random.default_rng(1)
    for _ in range(12):
        steps = random.choice([1, 1, 2, -1], (3, len(shape)))
        x, y, out = (
            draw(*(shape * abs(step)))[tuple(slice(None, None, n) for n in step)] for step in steps
        )
        y = y[tuple(slice(None if random.random() < 0.6 else 1) for _ in shape)]
        whole, before = out.base, out.base.copy()
        np.testing.assert_array_equal(plans.apply("subtract", x, y, out=out), x - y)
        assert (whole != before).sum() <= out.size


EXPRESSIONS = [
    lambda x, y, m, xp: xp.where(m, xp.clip(x, -0.5, y * y), -xp.sqrt(abs(y))) / (2 + x),
    lambda x, y, m, xp: x * ((x >= y) & ~(y < 0) | (x <= -y)) + xp.maximum(x, y) * m,
    lambda x, y, m, xp: xp.tanh(xp.exp(x) * y) ** 2 - xp.minimum(x, y) + xp.isnan(xp.sqrt(x * m)),
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expressions_with_masks(expression, draw):
    arrays = draw(9, 21), draw(1, 21), (draw(9, 1) > 0).astype("int8")
    variables = like(*arrays)
    function = seqlm.function(variables, [expression(*variables, at)])
    with on_the_kernels() as calls, np.errstate(all="ignore"):
        assert_close(function(*arrays), [expression(*arrays, np)])
    assert calls["pass"]


def momentum(draw):
    """A step, and its two large shared variables."""
    value, speed = (aesara.shared(draw(300, 200)) for _ in range(2))
    gradient = value.type()
    new = speed / 2 + gradient
    return seqlm.function([gradient], updates={speed: new, value: value - new}), value, speed


def address(shared):
    return shared.get_value(borrow=True).ctypes.data


def test_an_update_is_one_pass_in_place(draw):
    (step, value, speed), gradient = momentum(draw), draw(300, 200)
    new = speed.get_value() / 2 + gradient
    expected, places = [value.get_value() - new, new], [address(value), address(speed)]
    with on_the_kernels() as calls:
        step(gradient)
    assert_close([value.get_value(), speed.get_value()], expected)
    assert calls == {"pass": 1}
    assert [address(value), address(speed)] == places
    pickle.loads(pickle.dumps(step))(gradient)


def test_an_array_that_someone_holds_is_not_overwritten(draw):
    step, value, speed = momentum(draw)
    for _ in range(2):  # the second time the arrays are the pool's
        held = [value.get_value(borrow=True), speed.get_value(borrow=True)[5:], draw(300, 200)]
        before = [array.copy() for array in held]
        step(held[-1])
        assert all(map(np.array_equal, held, before))


def test_only_unshared_memory_is_reused():
    for make in (np.empty, buffers.empty):
        cell = [make((300, 200), "float32").reshape(-1)]
        assert buffers.is_unshared(cell)
        view = cell[0][3:]
        assert not buffers.is_unshared(cell)
        del view
        cell[0].flags.writeable = False
        assert not buffers.is_unshared(cell)
    assert not buffers.is_unshared([np.frombuffer(bytearray(1 << 20))])


def test_a_failed_call_updates_nothing(draw):
    value, ids = aesara.shared(draw(300, 200)), at.lvector()
    step = seqlm.function([ids], value[ids].sum(), updates={value: value * 2 + 1})
    before = value.get_value()
    with pytest.raises(IndexError):
        step([300])
    np.testing.assert_array_equal(value.get_value(), before)


def test_results_of_different_shapes_and_shapes_that_clash(draw):
    x, y = like(draw(2, 2), draw(2, 2))
    function = seqlm.function([x, y], [at.exp(x), at.exp(x) + y])
    row, matrix = draw(1, 5), draw(4, 5)
    with on_the_kernels():
        assert_close(function(row, matrix), [np.exp(row), np.exp(row) + matrix])
        assert function(row[:0], matrix[:0])[1].shape == (0, 5)
        with pytest.raises(ValueError, match="broadcast"):
            function(matrix[:3], matrix)


def test_a_branch_that_is_not_taken_is_not_computed(draw):
    (x,), values = like(draw(4, 5)), draw(4, 5)
    function = seqlm.function([x], [ifelse(x.shape[0] > 1, at.exp(x) + x, at.tanh(x) * x)])
    with on_the_kernels() as calls:
        assert_close(function(values), [np.exp(values) + values])
    assert calls == {"pass": 1}
