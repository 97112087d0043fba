import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import seqlm


def filled(**values):
    params = seqlm.Parameters(seed=1)
    for path, value in values.items():
        params.add(path, value)
    return params


def test_it_is_a_read_only_mapping_of_copies():
    source = np.ones((2, 3))
    params = filled(a=source, b=0.5)
    source[:] = 7
    assert list(params) == list(params.get_variables()) == ["a", "b"]
    assert params.total_size == 7
    assert (params["a"].name, params["a"].dtype, params["b"].dtype) == ("a", "float64", "float32")
    assert params["a"].get_value().max() == 1
    with pytest.raises(TypeError):
        params["c"] = params["a"]


@pytest.mark.parametrize("path", ["a/b", "a", "a/b/c", "", "x//y", 3])
def test_paths_that_could_not_be_saved_are_refused(path):
    with pytest.raises(ValueError, match=r"path|already|cannot both"):
        filled(**{"a/b": 1.0}).add(path, 1.0)


@given(arrays(st.sampled_from(["f4", "f8", "i8", "?"]), array_shapes(min_dims=0, min_side=0)))
def test_any_array_survives_two_saves_bit_for_bit(array):
    other = filled(**{"x/y": np.zeros_like(array)})
    with h5py.File("state", "w", driver="core", backing_store=False) as h5:
        other.get_state(h5)
        filled(**{"x/y": array}).get_state(h5)
        other.set_state(h5)
    assert other["x/y"].get_value().tobytes() == array.tobytes()


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({}, "b is missing"),
        ({"b": np.ones(3)}, r"b: expected shape \(2,\), found \(3,\)"),
        ({"b": np.ones(2, "int32")}, "b: expected dtype float32, found int32"),
        ({"b": np.full(2, 1e300)}, "too large for float32"),
    ],
)
def test_a_misfit_changes_nothing(state, message):
    params = filled(a=[1.0], b=[2.0, 3.0])
    with pytest.raises(seqlm.IncompatibleStateError, match=message):
        params.set_state({"a": np.zeros(1), **state})
    assert params["a"].get_value() == 1


def test_floats_of_another_width_are_cast():
    params = filled(a=[1.0])
    params.set_state({"a": np.array([0.1])})
    assert params["a"].get_value().tobytes() == np.float32(0.1).tobytes()


def test_the_random_state_is_saved_but_is_no_variable(tmp_path):
    params, other = filled(), seqlm.Parameters(seed=2)
    draw, redraw = (seqlm.function([], p.random.uniform("u", 1, [0, 1])) for p in (params, other))
    first = draw()
    with seqlm.open_state(tmp_path / "state.h5", "w") as h5:
        params.get_state(h5)
        other.set_state(h5)
    assert len(other) == 0
    assert (redraw() == (second := draw())).all()
    assert (first != second).all()


def test_a_dict_of_plain_numbers_and_lists_loads():
    params = seqlm.Parameters()
    params.add("scale", 1.0), params.add("bias", [0.0, 0.0])
    params.set_state({"scale": 2.0, "bias": [3.0, 4.0]})
    assert [variable.get_value().tolist() for variable in params.values()] == [2, [3, 4]]
