import io

import aesara.tensor as at
import h5py
import numpy as np
import pytest

import seqlm
from seqlm import optim
from seqlm.engine import ops


def test_the_rate_suits_theanolm_and_still_resumes_exactly():
    state, resumed = h5py.File(io.BytesIO(), "w"), optim.SGD(1.0)
    optim.SGD(0.1).get_state(state)
    assert state["optimizer"].attrs["learning_rate"].dtype == "float32"
    resumed.set_state(state)
    assert resumed.learning_rate == 0.1
    state["optimizer"].attrs["learning_rate"] = np.float32(0.25)  # as if TheanoLM had trained on
    resumed.set_state(state)
    assert resumed.learning_rate == 0.25


def test_looked_up_columns_and_their_slots_are_updated_in_place():
    params, ids = seqlm.Parameters(), at.lvector()
    weights = params.add("W", np.ones((2, 4)))
    optimizer = optim.Adagrad(0.5, initial_accumulator_value=0, epsilon=0)
    updates = optimizer.updates(ops.lookup(weights.T, ids).sum(), params)
    step = seqlm.function([ids], updates=updates)
    step([1, 1])
    arrays = weights, optimizer.get_slot(weights, "accumulator")
    before = [array.get_value(borrow=True) for array in arrays]
    step([3])
    assert [a.get_value().tolist() for a in arrays] == [[[1, 0.5, 1, 0.5]] * 2, [[0, 4, 0, 1]] * 2]
    assert all(map(np.shares_memory, before, (a.get_value(borrow=True) for a in arrays)))


@pytest.mark.parametrize("built_before", [0, 1, 2])
def test_two_functions_on_one_optimizer_both_resume(built_before):
    params = seqlm.Parameters(dtype="float64")
    variables = [params.add(name, [1.0]) for name in "ab"]

    def compiled(optimizer, chosen):
        return [seqlm.function([], updates=optimizer.updates(v.sum(), [v])) for v in chosen]

    state, first, second = h5py.File(io.BytesIO(), "w"), optim.SGD(1, 0.5), optim.SGD(1, 0.5)
    for step in compiled(first, variables):
        step()
    first.get_state(state)
    steps = compiled(second, variables[:built_before])
    second.set_state(state)
    for step in steps + compiled(second, variables[built_before:]):
        step()
    assert [variable.get_value().item() for variable in variables] == [-1.5, -1.5]


def test_loaded_averages_are_not_silently_passed_over():
    params, state = seqlm.Parameters(), h5py.File(io.BytesIO(), "w")
    weight, optimizer = params.add("w", 0.0), optim.SGD(1, average_from=0)
    step = seqlm.function([], updates=optimizer.updates(-weight, params))
    step(), step()
    optimizer.get_state(state)
    loaded = optim.load(state)
    with pytest.raises(seqlm.ArgumentError, match=r"build\(params\)"), loaded.averaged_weights():
        pass
    loaded.build(params)
    with loaded.averaged_weights():
        assert weight.get_value() == 1.5
