import io
import shutil

import aesara.tensor as at
import h5py
import numpy as np
import pytest

import seqlm
from seqlm import optim
from seqlm.engine import ops
from seqlm.optim.schedules import ReduceOnPlateau
from tests.fixtures import scripts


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


def test_an_added_slot_is_made_once_and_stored():
    weights = seqlm.Parameters().add("W", [1.0, 2.0])
    state, first, second = h5py.File(io.BytesIO(), "w"), optim.SGD(1.0), optim.SGD(1.0)
    slot = first.add_slot(weights, "trace", 0.5)
    assert first.add_slot(weights, "trace") is first.get_slot(weights, "trace") is slot
    first.get_state(state)
    resumed = second.add_slot(weights, "trace")
    second.set_state(state)
    assert resumed.get_value().tolist() == [0.5, 0.5]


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


PAIRS = {
    "variables": lambda: [(optim.Adam(0.1), "a"), (optim.Adam(0.1), "b")],
    "overlapping": lambda: [(optim.SGD(0.1, 0.5), "ab"), (optim.SGD(0.1, 0.5), "a")],
    "classes": lambda: [(optim.RMSprop(0.1), "ab"), (optim.Adam(0.1), "ab")],
    "rates": lambda: [(optim.Adam(0.1), "ab"), (optim.Adam(0.2), "ab")],
    "names": lambda: [(optim.SGD(0.1, name=name), "ab") for name in "xy"],
    "schedules": lambda: [(optim.Adam(ReduceOnPlateau(0.1, 0.5, 1)), path) for path in "ab"],
}


class Players:
    """Two optimizers, each with a function of its own."""

    def __init__(self, pair):
        self.params, self.optimizers = seqlm.Parameters(dtype="float64"), [o for o, _ in pair]
        cost = (self.params.add("a", 1.0) * self.params.add("b", 2.0)) ** 2
        chosen = [(o, {path: self.params[path] for path in paths}) for o, paths in pair]
        self.steps = [seqlm.function([], updates=o.updates(cost, some)) for o, some in chosen]

    def play(self):
        for number in (0, 1, 1):
            self.steps[number]()
            if isinstance(rate := (optimizer := self.optimizers[number]).learning_rate, float):
                optimizer.learning_rate /= 2
            else:
                rate.report(1)
        counts = [optimizer.iterations.get_value() for optimizer in self.optimizers]
        return [*counts, *(variable.get_value() for variable in self.params.values())]

    def save(self, path, order, mode="a"):
        with seqlm.open_state(path, mode) as h5:
            for part in (self.params, *(self.optimizers[number] for number in order)):
                part.get_state(h5)


@pytest.mark.parametrize("kind", PAIRS)
def test_two_optimizers_in_one_file_each_get_their_own_state(kind, tmp_path):
    path, unbroken, resumed = tmp_path / "state.h5", Players(PAIRS[kind]()), Players(PAIRS[kind]())
    for order in ([1], [0, 1, 0]):
        unbroken.play()
        unbroken.save(path, order)
    for _ in range(2):
        for part in (resumed.params, *resumed.optimizers):
            part.set_state(path)
        assert resumed.play() == unbroken.play()
        resumed.save(path, [1, 0])
    with seqlm.open_state(path) as h5:
        assert (list(h5["seqlm/sections"]), h5.attrs["seqlm_format_version"]) == (["2"], 3)


@pytest.mark.parametrize("kind", ["classes", "rates", "names"])
def test_optimizers_that_differ_can_load_before_they_are_built(kind, tmp_path):
    (unbroken := Players(PAIRS[kind]())).play()
    unbroken.save(path := tmp_path / "state.h5", [1, 0])
    for optimizer, _ in (pair := PAIRS[kind]()):
        optimizer.set_state(path)
    (resumed := Players(pair)).params.set_state(path)
    assert resumed.play() == unbroken.play()


def test_load_and_set_state_never_guess_whose_state_it_is(tmp_path):
    (unbroken := Players(PAIRS["variables"]())).play()
    unbroken.save(path := tmp_path / "state.h5", [0, 1])
    with pytest.raises(seqlm.IncompatibleStateError, match=r"for a and .* for b.*name= or params="):
        optim.load(path)
    with pytest.raises(seqlm.IncompatibleStateError, match=r"updates\(\) or build"):
        optim.Adam(0.1).set_state(path)
    with pytest.raises(seqlm.IncompatibleStateError, match="no state of SGD"):
        optim.SGD().set_state(path)
    resumed = Players([(optim.load(path, params=[unbroken.params[p]]), p) for p in "ab"])
    resumed.params.set_state(path)
    assert resumed.play() == unbroken.play()
    resumed.save(path, [1, 0])
    assert optim.load(path, params=[unbroken.params["b"]]).iterations.get_value() == 4
    unbroken.save(path, [0], "w")
    with pytest.raises(seqlm.IncompatibleStateError, match="no state of Adam.* for b"):
        unbroken.optimizers[1].set_state(path)
    with pytest.raises(seqlm.IncompatibleStateError, match="is to train b"):
        optim.load(path).build([unbroken.params["b"]])


def test_optimizers_that_nothing_tells_apart_need_names():
    state = h5py.File(io.BytesIO(), "w")
    (first := optim.SGD(1)).get_state(state)
    with pytest.raises(seqlm.ArgumentError, match="name= of its own"):
        optim.SGD(1).get_state(state)
    optim.SGD(2, name="second").get_state(state)
    assert [optim.load(state, name=name).lr for name in (first.name, "second")] == [1, 2]


@pytest.mark.parametrize("data_parallel", [False, True])
def test_a_loaded_optimizer_joins_the_ranks_as_before(data_parallel):
    optim.SGD(data_parallel=data_parallel).get_state(state := h5py.File(io.BytesIO(), "w"))
    assert optim.load(state).data_parallel is data_parallel


def test_two_schedules_in_one_file():
    state = h5py.File(io.BytesIO(), "w")
    for reports, name in enumerate("ab", 2):
        schedule = ReduceOnPlateau(1, 0.5, 1, name=name)
        for _ in range(reports):
            schedule.report(1)
        schedule.get_state(state)
    for name, wanted in (("b", 0.25), ("a", 0.5)):
        (schedule := ReduceOnPlateau(1, 0.5, 1, name=name)).set_state(state)
        assert schedule(0) == wanted


@pytest.mark.parametrize("version", [1, 3])
def test_a_scripts_file_of_each_version_resumes(version, tmp_path):
    """The costs are those that the release which wrote the file went on to."""
    path = shutil.copy(scripts.FOLDER / f"script-v{version}.h5", tmp_path)
    parts, step = scripts.two_models(seed=0 if version == 1 else 7)
    if version == 1:  # it has the first model, and now gets the second
        step(), step()
        with seqlm.open_state(path, "a") as h5:
            parts[2].get_state(h5), parts[3].get_state(h5)
        step()
    for part in parts:
        part.set_state(path)
    wanted = [[1.7989668784071844, 3.609012056261137], [0.9154901766758354, 1.6498021245496641]]
    np.testing.assert_allclose([step(), step()], wanted, rtol=1e-9)
