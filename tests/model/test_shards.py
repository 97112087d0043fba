import io

import aesara.tensor as at
import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqlm
from seqlm import nn, optim
from seqlm.engine.devices import Preferred
from seqlm.model import shards

pytestmark = pytest.mark.filterwarnings("ignore:device 'right' is absent")
LISTED = Preferred(("right", "left"))


def memory_file():
    return h5py.File(io.BytesIO(), "w")


def model(device, seed):
    params, optimizer = seqlm.Parameters(seed=seed), optim.SGD(0.1, momentum=0.9)
    cell = nn.GRUCell(params, "layers/h", 2, 3, device=device)
    return params, optimizer, nn.unroll(cell, at.ones((2, 1, 2)))[0].sum()


@given(
    st.integers(1, 9), st.lists(st.text("ab_0", min_size=1), min_size=1, max_size=4, unique=True)
)
def test_any_split_is_read_back_without_being_told_the_order(width, devices):
    array, state = np.arange(2.0 * width).reshape(2, width), memory_file()
    shards.write(state, "W", array, shards.Layout(tuple(devices)))
    widths = [state["W"][device].shape[1] for device in devices]
    assert widths == [len(range(i, width, len(devices))) for i in range(len(devices))]
    found = shards.read(state, "W", shards.datasets(state, "W"), array.shape, "float64")
    np.testing.assert_array_equal(found, array)


@pytest.mark.parametrize("slots_first", [False, True])
@pytest.mark.parametrize(
    ("saved_on", "read_on"), [(LISTED, LISTED), (LISTED, None), (None, LISTED)]
)
def test_weights_and_slots_move_between_layouts(saved_on, read_on, slots_first):
    (params, optimizer, cost), state = model(saved_on, 1), memory_file()
    seqlm.function([], updates=optimizer.updates(cost, params))()
    params.get_state(state)
    optimizer.get_state(state)
    if saved_on:
        parts = {name: part.shape for name, part in state["layers/h/layer_input/W"].items()}
        assert parts == {
            "right": (2, 5),
            "right_velocity": (2, 5),
            "left": (2, 4),
            "left_velocity": (2, 4),
        }
        assert set(state["layers/h/step_input"]) == {"W", "W_velocity"}
    twin, resumed, cost = model(read_on, 2)
    twin.set_state(state)
    steps = [lambda: resumed.updates(cost, twin), lambda: resumed.set_state(state)]
    for step in steps[::-1] if slots_first else steps:
        step()
    for path, variable in params.items():
        np.testing.assert_array_equal(twin[path].get_value(), variable.get_value())
        slots = optimizer.get_slot(variable, "momentum"), resumed.get_slot(twin[path], "momentum")
        np.testing.assert_array_equal(*(slot.get_value() for slot in slots))


def read_vector(state):
    params = seqlm.Parameters()
    params.add("layers/h/b", [0.0] * 3)
    params.set_state(state)
    return params["layers/h/b"].get_value().tolist()


def test_the_order_comes_from_the_architecture():
    state = memory_file()
    state["layers/h/b/b"], state["layers/h/b/a"] = [1.0, 2.0], [3.0]
    with pytest.raises(seqlm.IncompatibleStateError, match="does not give the order"):
        read_vector(state)
    state.create_group("architecture/layers/0/devices").attrs.update({"0": "b", "1": "a"})
    state["architecture/layers/0"].attrs["name"] = "h"
    assert read_vector(state) == [1, 2, 3]
    del state["layers/h/b/a"]
    with pytest.raises(seqlm.IncompatibleStateError, match=r"layers/h/b/b: expected shape \(3,\)"):
        read_vector(state)
    state["layers/h/b/a"] = [3.0, 4.0]
    with pytest.raises(seqlm.IncompatibleStateError, match=r"found \(4,\) in 2 parts"):
        read_vector(state)


def test_a_single_part_needs_no_order():
    """TheanoLM writes this when it trains with --default-device."""
    assert (
        read_vector({"layers/h/b/dev0": np.ones(3), "layers/h/b/dev0_velocity": np.zeros(3)})
        == [1] * 3
    )
