import io

import aesara.tensor as at
import h5py
import numpy as np

import seqlm
from seqlm import ops, optim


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
