"""Configurations that real releases of Keras wrote, and where four of their updates led."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import seqlm
from seqlm import optim
from tests.optim.test_optimizers import Problem

START = [[0.5, -1.0], [2.0]]
GRADIENTS = [[[1.5, -0.25], [0.5]], [[-0.1, 0.2], [0.05]], [[3, 2], [-4]], [[0.5, -1], [1]]]
CASES = list(map(json.loads, Path(__file__).with_name("keras.jsonl").read_text().splitlines()))


def loaded(serialized):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        return optim.deserialize(serialized), " ".join(str(warning.message) for warning in said)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["keras"])
def test_a_configuration_means_what_it_did_in_its_release(case):
    first, said = loaded(case["serialized"])
    assert not said or case["keras"] < "2.3"
    optimizer, said = loaded(json.dumps(optim.serialize(first)))
    assert not said
    np.testing.assert_allclose(Problem(optimizer, START).run(GRADIENTS), case["weights"], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "config", "assumed"),
    [
        ("SGD", {"lr": 1, "clipnorm": 1}, "taken as global_clipnorm"),
        ("RMSprop", {"name": "RMSprop", "lr": 1}, "epsilon is added after the root"),
    ],
)
def test_what_the_keys_leave_open_is_said(name, config, assumed):
    assert assumed in loaded({"class_name": name, "config": config})[1]
    assert not loaded(name)[1]


def test_a_configuration_that_no_keras_wrote_is_the_constructors_arguments():
    optimizer, said = loaded({"class_name": "Adagrad", "config": {"clipnorm": 1}})
    assert (optimizer.get_config(), said) == (optim.Adagrad(clipnorm=1).get_config(), "")


def test_the_overwriting_of_averages_matters_only_if_there_are_any():
    config = {"name": "RMSprop", "use_ema": False, "ema_overwrite_frequency": 100}
    assert optim.RMSprop.from_config(config).epsilon_inside_root
    with pytest.raises(seqlm.ArgumentError, match="ema_overwrite_frequency=100"):
        optim.RMSprop.from_config(config | {"use_ema": True})


def test_the_adamw_of_tensorflow_addons_is_not_taken_for_that_of_keras():
    with pytest.raises(seqlm.ArgumentError, match="unknown optimizer 'Addons>AdamW'"):
        optim.deserialize({"class_name": "Addons>AdamW", "config": {"weight_decay": 0.1}})


def test_adamw_without_decay_stays_so():
    assert optim.deserialize(optim.serialize(optim.AdamW(weight_decay=None))).weight_decay == 0


@pytest.mark.parametrize("pace", [0.004, 1])
def test_nadam_is_right_late_in_training(pace):
    problem = Problem(optim.Nadam(1, 0.9999, 0, 0, schedule_decay=pace), [0.0])
    problem.optimizer.iterations.set_value(2999)
    momenta = 0.9999 * (1 - 0.96 ** (np.arange(1, 3002) * pace) / 2)
    shares = np.array([1 - momenta[-2], momenta[-1] * 0.0001]) / (1 - momenta.cumprod()[-2:])
    assert problem.run([[1.0]]) == pytest.approx(-shares.sum(), rel=1e-9)
