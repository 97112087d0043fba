"""`--time-limit`, on a clock that only updates and validations advance."""

import json
import shutil

import pytest

import seqlm
from seqlm.commands import train as train_command
from seqlm.optim import schedules
from seqlm.text import Corpus
from seqlm.training import language_model, loop, timing
from seqlm.training.options import Options
from seqlm.training.recipes import Recipe
from seqlm.training.update import BatchUpdate
from tests.training.project import assert_same_run, history, record, sentences, write

LIMITED = ("--time-limit", "100s", "--sequence-length", 6)


class Clock:
    """An update takes `update_seconds(now)`, and a validation 2 seconds."""

    def __init__(self, monkeypatch):
        self.now, self.update_seconds = 0.0, lambda now: 0.5
        update, validate = BatchUpdate.__call__, language_model.shared_perplexity

        def timed_update(*arguments):
            self.now += self.update_seconds(self.now)
            return update(*arguments)

        def timed_validation(*arguments):
            self.now += 2
            return validate(*arguments)

        monkeypatch.setattr(BatchUpdate, "__call__", timed_update)
        monkeypatch.setattr(language_model, "shared_perplexity", timed_validation)
        monkeypatch.setattr(language_model, "_scoring_seconds", lambda *_: 2.0)
        for module in (train_command, loop, timing):
            monkeypatch.setattr(module, "working_time", lambda: self.now)


@pytest.fixture
def clock(monkeypatch, project):
    write(project.text, sentences(400))
    return Clock(monkeypatch)


@pytest.mark.parametrize("later", [0.5, 0.2, 1.5])
def test_it_ends_on_time_whatever_the_speed_does(project, clock, later):
    clock.update_seconds = lambda now: 0.5 if now < 40 else later
    log = project.train(*LIMITED, "--validation-frequency", 1).err
    assert 90 < clock.now < 110
    assert ("The speed has changed" in log) == (later != 0.5)
    run, curves = record(project.model), history(project.model)
    assert "time limit" in run.stopped and curves.validation["update"][-1] == run.updates
    assert curves.training["learning_rate"][-1] < 0.02 * curves.training["learning_rate"][0]


def test_a_resumed_run_keeps_to_the_plan_on_a_slower_machine(project, clock):
    project.train(*LIMITED, model=(whole := project.folder / "whole.h5"))
    project.train(*LIMITED, "--max-updates", 20)
    shutil.copy(project.model, copy := project.folder / "copy.h5")
    clock.update_seconds = lambda now: 3.0
    project.train(*LIMITED)
    project.train(model=copy)
    assert_same_run(project.model, whole)
    assert_same_run(copy, whole)


def test_measuring_the_speed_leaves_no_trace_in_the_weights(project, clock):
    project.train(*LIMITED, "--max-updates", 1)
    plain = project.folder / "plain.h5"
    options = "--recipe", "recommended", "--sequence-length", 6, "--max-updates", 1
    project.train(*options, model=plain)
    assert_same_run(project.model, plain)


def test_a_longer_limit_stretches_a_finished_run(project, clock):
    project.train(*LIMITED)
    before = record(project.model).updates
    project.train("--time-limit", "200s")
    run = record(project.model)
    assert run.updates > 1.5 * before
    assert run.settings["learning_rate"]["config"]["decay_steps"] == run.updates


def test_the_caller_s_own_schedule_is_left_alone(project, clock):
    schedule = json.dumps(schedules.serialize(schedules.PolynomialDecay(0.01, 5000, 0.0)))
    project.train(*LIMITED, "--learning-rate-schedule", schedule, "--max-updates", 5)
    project.train("--max-updates", 6)
    project.train("--time-limit", "50s", "--max-updates", 7)
    assert record(project.model).settings["learning_rate"] == json.loads(schedule)


def test_resetting_the_options_keeps_the_plan(project, clock):
    project.train(*LIMITED, "--clipnorm", 0.1, "--max-updates", 3)
    before = record(project.model).settings
    project.train(*LIMITED, "--reset-options", "--max-updates", 4)
    assert record(project.model).settings == before | {"clipnorm": None}


def test_updates_that_annealing_takes_back_use_time_and_not_epochs(project, clock):
    annealing = "--patience", 0, "--stopping-criterion", "epoch-count", "--learning-rate", 3
    project.train("--time-limit", "2h", "--max-epochs", 8, *annealing)
    run = record(project.model)
    assert run.annealings and "time limit" not in run.stopped


def test_it_ends_with_its_epochs_if_those_take_less(project, clock):
    log = project.train("--time-limit", "2h", "--max-epochs", 2, "--keep-epochs").err
    assert "before the time is up" in log and "last epoch" in record(project.model).stopped
    assert (project.folder / "model.epoch2.h5").exists()


def test_a_limit_that_leaves_no_time_is_refused(project, clock):
    assert "no time for an update" in project.attempt("--time-limit", "3s").err
    assert not project.model.exists()


def test_less_time_gets_fewer_units_and_less_dropout(project, clock):
    write(project.text, sentences(4000))
    found = []
    for limit in ("30s", "9h"):
        model = project.folder / f"{limit}.h5"
        options = "--training-set", project.text, "--time-limit", limit, "--max-updates", 0
        assert project.command("train", model, *options).status == 0
        with seqlm.open_state(model) as state:
            found.append(seqlm.Architecture.from_state(state).layers[1])
    assert [int(layer["size"]) for layer in found] == [32, Recipe(Corpus(project.text)).units]
    assert float(found[0]["drop_inputs"]) < float(found[1]["drop_inputs"]) == 0.45


@pytest.mark.parametrize(
    ("given", "seconds"), [("40s", 40), ("30m", 1800), ("1.5H", 5400), ("1d 2h30m", 95400), (7, 7)]
)
def test_a_time_has_units(given, seconds):
    assert Options("m.h5", training_set="t", time_limit=given).time_limit == seconds


@pytest.mark.parametrize("given", ["30", "", "h", "-5m", "0s", "2 hours", "1:30", 0])
def test_any_other_time_is_refused(given):
    with pytest.raises(seqlm.ArgumentError, match="--time-limit"):
        Options("m.h5", training_set="t", time_limit=given)
