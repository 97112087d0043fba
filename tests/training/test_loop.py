"""The loop, on a counter whose validation results are scripted."""

import os
import signal
from itertools import chain, repeat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqlm
from seqlm import optim
from seqlm.model.groups import LATEST
from seqlm.training.checkpoints import Checkpoints, StateFile
from seqlm.training.history import Outcome
from seqlm.training.loop import TrainingLoop
from seqlm.training.stopping import DivergenceWatch, Stopping, Validation


class Counter:
    """Batches 1 to 4 in each epoch, and a weight that counts the updates."""

    def __init__(self, path, costs=None, rate=1.0, frequency=2, samples=1, **stopping):
        self.params, self.place, self.seen = seqlm.Parameters(), 0, []
        self.weight = self.params.add("layers/w", 0.0)
        self.optimizer, self.file = optim.SGD(rate), StateFile(path / "state.h5")
        self.outcomes = repeat(Outcome(1.0, 3, 0.5))
        measure = costs and chain(costs, repeat(1e3)).__next__
        self.loop = TrainingLoop(
            self.update,
            self,
            self.optimizer,
            stopping=Stopping(**stopping),
            watch=DivergenceWatch(self.params, loss_limit=10),
            checkpoints=Checkpoints(self.file, self.params, self.params, self.optimizer, [self]),
            validation=measure and Validation(measure, frequency, samples),
        )
        if self.file.exists():
            with self.file.reading() as state:
                self.loop.resume(state)

    def __len__(self):
        return 4

    def __next__(self):
        self.place = (self.place + 1) % 5
        if not self.place:
            raise StopIteration
        return self.place

    def get_state(self, state):
        state["place"] = self.place

    def set_state(self, state):
        self.place = int(state["place"][()])

    def update(self, batch):
        self.seen.append((batch, self.optimizer.current_learning_rate()))
        self.weight.set_value(self.weight.get_value() + np.float32(1))
        self.optimizer.iterations.set_value(self.optimizer.iterations.get_value() + 1)
        return next(self.outcomes)

    def stored(self):
        """The model's weight, and that of the resume point if there is one."""
        with self.file.reading() as state:
            return [state[f"{g}/layers/w"][()] for g in ("", LATEST) if f"{g}/layers" in state]


@given(st.integers(1, 60), st.integers(1, 70))
def test_validations_fall_where_theanolm_has_them(length, frequency):
    validation = Validation(float, frequency)
    for update in range(1, length + 1):
        expected = update * frequency % length < frequency
        assert (validation.updates_to_go(update, length) == 0) == expected


def test_the_model_is_the_best_and_the_resume_point_the_latest(tmp_path):
    run = Counter(tmp_path, [9, 5, 6, 4.999], max_epochs=2)
    run.loop.run()
    assert run.stored() == [4, 8]  # the last gain is below 0.1%
    assert run.loop.history.validation["cost"].tolist() == [9, 5, 6, 4.999]


def test_without_validation_the_latest_state_is_the_model(tmp_path):
    run = Counter(tmp_path, max_epochs=3)
    run.loop.run(max_updates=6)
    assert run.stored() == [6]
    Counter(tmp_path, max_epochs=3).loop.run()
    assert run.stored() == [12]


def test_annealing_rolls_back_the_weights_the_optimizer_and_the_place(tmp_path):
    run = Counter(tmp_path, [5, 6, 7, 4], patience=1, max_annealings=5)
    run.loop.run(max_updates=8)
    assert run.seen == [(n, 1.0) for n in (1, 2, 3, 4, 1, 2)] + [(3, 0.5), (4, 0.5)]
    assert run.stored() == [4]
    assert run.optimizer.iterations.get_value() == 4
    assert run.loop.position.costs == [5, 4]


def test_annealing_scales_a_schedule_and_is_remembered(tmp_path):
    def counter(costs):
        schedule = optim.schedules.PiecewiseConstantDecay([2], [8.0, 2.0])
        return Counter(tmp_path, costs, schedule, patience=0, max_annealings=5)

    counter([5, 6]).loop.run(max_updates=4)
    resumed = counter([4])
    resumed.loop.run(max_updates=6)
    assert resumed.seen == [(3, 4.0), (4, 1.0)]


def test_a_plateau_schedule_hears_of_the_results(tmp_path):
    schedule = optim.schedules.ReduceOnPlateau(1.0, factor=0.1, patience=1)
    run = Counter(tmp_path, [5, 6], schedule, patience=-1)
    run.loop.run(max_updates=5)
    assert [rate for _, rate in run.seen] == [1, 1, 1, 1, 0.1]


@pytest.mark.parametrize(
    ("stopping", "costs", "updates", "annealings"),
    [
        ({"criterion": "annealing-count"}, [5, 4, 6], 6, 1),
        ({"criterion": "annealing-count", "max_annealings": 1}, [5, 4, 6, 3, 6], 10, 2),
        ({"criterion": "annealing-count", "min_epochs": 2}, [5, 6, 4, 3, 2], 10, 1),
        ({"criterion": "no-improvement"}, [5, 4, 6, 3, 6, 6], 12, 3),
        ({"criterion": "epoch-count", "max_epochs": 2}, [5, 6, 4, 6, 3, 2], 12, 2),
        ({"criterion": "epoch-count"}, [5], 22, 10),  # TheanoLM would never end
    ],
)
def test_stopping_criteria(tmp_path, stopping, costs, updates, annealings):
    run = Counter(tmp_path, costs, patience=0, **stopping)
    run.loop.run()
    assert (len(run.seen), run.loop.record.annealings) == (updates, annealings)
    before = run.file.path.read_bytes()
    again = Counter(tmp_path, costs, patience=0, **stopping)
    again.loop.run()
    assert not again.seen
    assert run.file.path.read_bytes() == before


def test_several_samples_make_a_median_across_a_pause(tmp_path):
    Counter(tmp_path, [1], frequency=1, samples=3).loop.run(max_updates=2)
    run = Counter(tmp_path, [9, 7], frequency=1, samples=3)
    run.loop.run(max_updates=4)
    assert run.loop.position.costs == [7]


def test_a_good_median_does_not_save_bad_weights(tmp_path):
    run = Counter(tmp_path, [5, 5, 5, 4, 4, 50], frequency=1, samples=3, max_epochs=2)
    run.loop.run()
    assert run.stored() == [4, 8]


def run_with_a_signal(run, number, handler):
    def outcomes():
        yield from [Outcome(1.0, 3, 0.5)] * 2
        os.kill(os.getpid(), number)
        yield from repeat(Outcome(1.0, 3, 0.5))

    run.outcomes, before = outcomes(), signal.signal(number, handler)
    try:
        return run.loop.run(max_updates=5)
    finally:
        assert signal.signal(number, before) == handler


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"])
def test_a_signal_saves_but_never_replaces_the_best_model(tmp_path, name):
    run = Counter(tmp_path, [5])
    assert run_with_a_signal(run, signal.Signals[name], signal.SIG_DFL) == signal.Signals[name]
    assert run.stored() == [2, 3]


def test_a_hangup_is_ignored_under_nohup(tmp_path):
    run = Counter(tmp_path)
    assert run_with_a_signal(run, signal.SIGHUP, signal.SIG_IGN) == 0
    assert run.stored() == [5]


@pytest.mark.parametrize("bad", [Outcome(np.nan, 3, 1), Outcome(1, 3, np.inf), Outcome(11, 3, 1)])
def test_one_bad_update_passes_and_a_run_of_them_stops_training(tmp_path, bad):
    run, good = Counter(tmp_path), Outcome(1.0, 3, 0.5)
    run.outcomes = chain([good, bad, good, good], repeat(bad))
    with pytest.raises(seqlm.NumberError, match="diverged.*Lower the learning rate"):
        run.loop.run(save_updates=1)
    assert run.stored() == [4]
