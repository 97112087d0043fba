"""`seqlm.train`, and the options that it shares with the command."""

import inspect
import os
import re
import signal
import warnings
from typing import get_type_hints

import pytest

import seqlm
from seqlm import optim
from seqlm.training.options import Options
from seqlm.training.unused import check_combination
from seqlm.training.update import BatchUpdate
from tests.training.project import assert_same_run, record


def test_the_function_trains_as_the_command_does(project, capsys):
    schedule = optim.schedules.CosineDecay(1.0, 20)
    config = (
        '{"class_name": "CosineDecay", "config": {"initial_learning_rate": 1, "decay_steps": 20}}'
    )
    project.train("--max-epochs", 1, "--learning-rate-schedule", config, "--weights", 2)
    model = seqlm.train(
        project.folder / "python.h5",
        training_set=project.text,
        validation_file=project.valid,
        architecture=seqlm.Architecture.load(project.architecture),
        batch_size=4,
        weights=[2],
        learning_rate_schedule=schedule,
        validation_frequency=2,
        max_epochs=1,
        random_seed=1,
    )
    assert_same_run(project.model, project.folder / "python.h5")
    assert model.score("the cat purrs") == seqlm.load(project.model).score("the cat purrs")
    assert capsys.readouterr().out == ""


def test_every_flag_is_a_typed_and_described_keyword(command):
    flags = set(re.findall(r"^  --([\w-]+)", command("train", "--help").out, re.MULTILINE))
    parameters = inspect.signature(seqlm.train).parameters
    for name in flags - {"log-file", "log-level", "debug"}:
        parameter = parameters[name.replace("-", "_")]
        assert parameter.annotation is not parameter.empty
        assert f" {parameter.name}: " in seqlm.train.__doc__
    declared = get_type_hints(Options)
    assert parameters.keys() == declared.keys()
    for name, parameter in parameters.items():
        is_required = parameter.default is parameter.empty
        assert parameter.annotation == (declared[name] if is_required else declared[name] | None)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"batch_size": "16"}, "--batch-size must be an integer"),
        ({"optimization_method": "sgd", "momentum": 0.9}, "--momentum has no effect.*nesterov"),
        ({"vocabulary": "words", "num_classes": 3}, "--num-classes has no effect"),
        ({"vocabulary_format": "classes"}, "has no effect without --vocabulary"),
        ({"stream": "no"}, "--stream must be True or False"),
        ({"cost": "mse"}, "one of cross-entropy, nce, blackout"),
        ({"validation_file": ["a sentence"]}, "--validation-file must be a path"),
        ({"weights": [-1]}, "--weights must be at least 0"),
    ],
)
def test_bad_keywords_are_named(project, keywords, message):
    with pytest.raises(seqlm.ArgumentError, match=message):
        seqlm.train(project.model, training_set=project.text, **keywords)


def test_ctrl_c_saves_and_then_interrupts(project, monkeypatch):
    monkeypatch.setattr(BatchUpdate, "reset", lambda _: os.kill(os.getpid(), signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        seqlm.train(project.model, training_set=project.text, architecture=project.architecture)
    signal.signal(signal.SIGINT, before)
    assert record(project.model).updates == 1


def warned(**keywords):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        check_combination(
            Options(
                "m",
                **{"training_set": "t", "validation_file": "v"} | keywords,
                allow_unused_options=True,
            )
        )
    return [str(warning.message) for warning in said]


@pytest.mark.parametrize(
    ("option", "unused", "used"),
    [
        ({"momentum": 0.5}, {}, {"optimization_method": "nesterov"}),
        ({"gradient_decay_rate": 0.5}, {}, {"optimization_method": "adadelta"}),
        ({"noise_sharing": "seq"}, {}, {"cost": "nce"}),
        ({"noise_dampening": 1}, {"cost": "nce"}, {"cost": "nce", "noise_distribution": "unigram"}),
        ({"numerical_stability_term": 0.1}, {"optimization_method": "sgd"}, {}),
        (
            {"numerical_stability_term": 0.1},
            {"optimization_method": "nesterov"},
            {"optimization_method": "sgd", "cost": "blackout"},
        ),
        ({"min_epochs": 3}, {"stopping_criterion": "epoch-count"}, {}),
        ({"min_epochs": 3}, {"max_epochs": 2}, {"max_epochs": 3}),
        ({"max_annealing_count": 3}, {"patience": -1}, {"patience": 0}),
        ({"patience": 0}, {"validation_file": None}, {}),
        ({"validation_frequency": 1}, {"validation_file": None}, {}),
        ({"vocabulary_format": "classes"}, {}, {"vocabulary": "words"}),
        ({"num_classes": 3}, {"vocabulary": "words"}, {}),
    ],
)
def test_an_option_that_the_others_leave_unused_is_named(option, unused, used):
    [message], [name] = warned(**option, **unused), option
    assert message.startswith(f"--{name.replace('_', '-')} has no effect")
    assert warned(**option, **used) == []


@pytest.mark.parametrize(
    ("option", "cause", "value"),
    [
        ({"num_noise_samples": 100}, "cost", "cross-entropy"),
        ({"sqr_gradient_decay_rate": 0.9}, "optimization_method", "adagrad"),
        ({"cost": "nce", "noise_dampening": 0.75}, "noise_distribution", "uniform"),
        ({"min_epochs": 200}, "max_epochs", 100),
    ],
)
def test_an_option_that_a_default_leaves_unused_is_an_error(option, cause, value):
    options = Options("m", training_set="t", validation_file="v", **option)
    with pytest.raises(seqlm.ArgumentError, match=f"set --{cause.replace('_', '-')}"):
        check_combination(options)
    chosen = Options("m", training_set="t", validation_file="v", **option, **{cause: value})
    for settled in (chosen, options.with_stored({cause: value})):
        with pytest.warns(seqlm.SeqlmWarning, match="has no effect"):
            check_combination(settled)


@pytest.mark.parametrize("option", [{"patience": 0}, {"stopping_criterion": "no-improvement"}])
def test_annealing_and_early_stopping_need_a_validation_text(option):
    with pytest.raises(seqlm.ArgumentError, match="set --validation-file"):
        check_combination(Options("m", training_set="t", **option))


def test_the_command_names_an_unused_option_unless_it_has_its_default(project):
    options = "--optimization-method=adagrad", "--gradient-decay-rate=0.5", "--noise-dampening=0.5"
    log = project.train(*options, "--max-updates", 0).err
    assert "--gradient-decay-rate has no effect with --optimization-method adagrad" in log
    assert "dampening" not in log
    assert "Threads: " in log
