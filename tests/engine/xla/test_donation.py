import copy

import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm import nn, optim
from tests.engine.xla.support import strict

pytestmark = [strict, pytest.mark.filterwarnings("error:Some donated buffers")]


def on_device(variable):
    return variable.get_value(borrow=True, return_internal_type=True)


@pytest.fixture
def params():
    return seqlm.Parameters(default_device="xla:1", seed=0)


@pytest.mark.parametrize("device", ["xla:1", ["xla:0", "xla:1"]])
def test_a_step_overwrites_the_weights_and_the_optimizers_state(device):
    params = seqlm.Parameters(default_device=device, seed=0)
    embed, ids = nn.Embedding(params, "e", 6, 4), at.lvector()
    updates = optim.Adam().updates(nn.Dense(params, "d", 4, 2)(embed(ids)).sum(), params)
    step = seqlm.function([ids], updates=updates)
    step([0, 1])
    held = [on_device(variable) for variable in dict(updates) if variable.ndim]
    step([2, 3])
    assert len(held) == 9 and all(array.is_deleted() for array in held)


def test_no_copy_of_a_value_is_lost_with_the_original(params):
    first, second, third = (params.add(name, np.ones(3)) for name in "abc")
    double = seqlm.function([], updates={first: first * 2})
    double()
    seqlm.function([], updates={second: first})()
    third.set_value(on_device(first))
    view, own = first.get_value(borrow=True), first.get_value(return_internal_type=True)
    twin = copy.deepcopy(first)
    double(), double()
    for kept in (view, own, second.get_value(), third.get_value(), twin.get_value()):
        assert kept.tolist() == [2, 2, 2]
    assert first.get_value().tolist() == [8, 8, 8]


def test_two_variables_that_get_one_value_stay_apart(params):
    first, second = params.add("a", np.ones(3)), params.add("b", np.ones(3))
    total = first + second
    step = seqlm.function([], first, updates={first: total, second: total})
    assert [step()[0] for _ in range(3)] == [1, 2, 4]


def test_an_update_may_change_the_shape(params):
    history = params.add("history", np.ones(2))
    grow = seqlm.function([], updates={history: at.concatenate([history, history])})
    grow(), grow()
    assert history.get_value().tolist() == [1] * 8
