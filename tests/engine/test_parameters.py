import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import seqlm
from seqlm import nn, optim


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
        params = filled(**{"x/y": np.zeros_like(array)})
        params.get_state(h5)
        params["x/y"].set_value(array)
        params.get_state(h5)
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
    draw, redraw = (seqlm.function([], p.random.uniform("u", 2)) for p in (params, other))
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


def saved(path, *parts, mode="w"):
    with seqlm.open_state(path, mode) as h5:
        for part in parts:
            part.get_state(h5)
    return path


def with_layer(layer, *sizes, path="layer", **options):
    return layer(seqlm.Parameters(), path, *sizes, **options).params


def test_one_error_names_all_that_does_not_fit(tmp_path):
    old = with_layer(nn.LSTMCell, 3, 4, peepholes=True, gate_activation="hard_sigmoid")
    new = with_layer(nn.LSTMCell, 2, 4, recurrent_bias=True)
    with pytest.raises(seqlm.IncompatibleStateError) as raised:
        new.set_state(saved(tmp_path / "state.h5", old))
    for part in (
        "layer/layer_input/W: expected shape (2, 16), found (3, 16)",
        "layer/step_input/b is missing",
        "gate_activation='hard_sigmoid', and the cell has 'sigmoid'",
        "no place for layer/peepholes/forget, layer/peepholes/input, layer/peepholes/output",
    ):
        assert part in str(raised.value)


@pytest.mark.parametrize("layer", [nn.GRUCell, nn.Dense, nn.Embedding, nn.Softmax])
def test_surplus_weights_are_refused_only_within_a_layer(layer, tmp_path):
    old, new = with_layer(layer, 3, 4, device=["cpu"]), with_layer(layer, 3, 4)
    old.add("layer_2/W", [1.0]), old.add("layer/count", 3)
    (optimizer := optim.Adam()).build(old)
    new.set_state(str(saved(tmp_path / "state.h5", old, optimizer)))
    arrays = {path: variable.get_value() for path, variable in new.items()}
    assert all((old[path].get_value() == array).all() for path, array in arrays.items())
    with pytest.raises(seqlm.IncompatibleStateError, match="no place for layer/gain$"):
        new.set_state(arrays | {"layer/gain": [1.0]})


def test_a_tied_softmax_refuses_weights_of_its_own(tmp_path):
    untied, tied = (nn.Embedding(seqlm.Parameters(), "words", 4, 3) for _ in range(2))
    nn.Softmax(untied.params, "out", 3, 4), nn.Softmax(tied.params, "out", 3, 4, tied_to=tied)
    with pytest.raises(seqlm.IncompatibleStateError, match="no place for out/input/W"):
        tied.params.set_state(saved(tmp_path / "state.h5", untied.params))


def test_saving_a_layer_again_leaves_nothing_of_the_old_one(tmp_path):
    path = saved(tmp_path / "state.h5", with_layer(nn.LSTMCell, 3, 4, peepholes=True))
    (new := with_layer(nn.LSTMCell, 3, 4)).set_state(saved(path, new, mode="a"))
    assert not seqlm.migrate.load_cell(path).peepholes


@pytest.mark.parametrize("second", ["other", "layer/head"])
def test_two_in_one_file_keep_their_own_seeds_and_counters(second, tmp_path):
    def pair():
        return [with_layer(nn.Dense, 1, 1, path=path) for path in ("layer", second)]

    path, parts = tmp_path / "state.h5", pair()
    for order, mode in ((parts[:1], "w"), (parts[::-1], "a"), (parts * 2, "a")):
        for number, params in enumerate(parts, 1):
            params.random.counter += number
        saved(path, *order, mode=mode)
    for old, new in zip(parts[::-1], pair()[::-1], strict=True):
        new.set_state(path)
        assert (new.random.seed, new.random.counter) == (old.random.seed, old.random.counter)


def test_two_with_the_same_paths_need_groups(tmp_path):
    teacher, student, path = filled(w=1.0), filled(w=2.0), tmp_path / "state.h5"
    with pytest.raises(seqlm.ArgumentError, match="just saved w there; give each a group"):
        saved(path, teacher, student)
    with seqlm.open_state(path, "w") as h5:
        teacher.get_state(h5)
        student.get_state(h5.require_group("student"))
        student.set_state(h5)
        student.get_state(h5)  # it has taken the teacher's place
        teacher.set_state(h5["student"])
    assert (teacher["w"].get_value(), student["w"].get_value()) == (2, 1)


def test_a_composite_has_the_variables_of_all_its_cells(tmp_path):
    def stack(*paths):
        return nn.StackedCell(nn.GRUCell(seqlm.Parameters(), path, 2, 2) for path in paths)

    old, new = nn.ResidualCell(stack("a", "b")), stack("a", "b")
    assert len(optim.SGD().build(old.params)) == 6
    new.params.set_state(saved(tmp_path / "state.h5", old.params))
    outputs = [nn.unroll(cell, np.ones((2, 1, 2)))[0] for cell in (old.base_cell, new)]
    np.testing.assert_array_equal(*seqlm.function([], outputs)())
    nn.unroll(alike := stack("a", "a"), np.ones((2, 1, 2)))
    with pytest.raises(seqlm.ArgumentError, match="different paths"):
        optim.SGD().build(alike.params)
