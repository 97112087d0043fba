import json
import math

import aesara.tensor as at
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqlm
from seqlm.optim import schedules as s

HALVING = s.ExponentialDecay(8, 49, 0.5, staircase=True)
WORKED_BY_HAND = [
    (s.ExponentialDecay(1, 10, 0.25), {0: 1, 5: 0.5, 20: 1 / 16}),
    (HALVING, {48: 8, 49: 4, 97: 4, 98: 2}),
    (s.InverseTimeDecay(6, 10, 0.5), {0: 6, 20: 3}),
    (s.InverseTimeDecay(6, 10, 0.5, True), {9: 6, 19: 4}),
    (s.PiecewiseConstantDecay([2, 5], [1, 0.5, 0.1]), {2: 1, 3: 0.5, 5: 0.5, 6: 0.1}),
    (s.PolynomialDecay(5, 10, 1, power=2), {0: 5, 5: 2, 99: 1}),
    (s.PolynomialDecay(5, 49, 1, cycle=True), {0: 5, 49: 1, 98: 1, 105: 1 + 4 * 42 / 147}),
    (s.CosineDecay(2, 10, alpha=0.5), {0: 2, 5: 1.5, 99: 1}),
    (s.CosineDecay(1, 10, warmup_target=3, warmup_steps=4), {0: 1, 2: 2, 4: 3, 9: 1.5, 14: 0}),
    (s.CosineDecayRestarts(1, 100, t_mul=3, m_mul=0.5), {50: 0.5, 100: 0.5, 12_100: 1 / 32}),
    (s.CosineDecayRestarts(1, 49, t_mul=1), {49: 1, 147: 1}),
    (s.CosineDecayRestarts(1, 100, t_mul=0.5, alpha=0.1), {125: 0.55, 150: 1, 900: 0.1}),
    (s.LinearCosineDecay(2, 10, beta=0.1), {0: 2.2, 5: 0.7, 11: 0.2}),
    (s.NoisyLinearCosineDecay(2, 10, initial_variance=0, beta=0.1), {5: 0.7}),
    (s.JoinSchedules([3, HALVING], [10]), {9: 3, 10: 8, 59: 4}),
    (s.ReduceOnPlateau(3), {7: 3}),
]


@pytest.mark.parametrize(("schedule", "values"), WORKED_BY_HAND)
def test_numbers_graphs_and_json_agree(schedule, values):
    restored = s.deserialize(json.dumps(s.serialize(schedule)))
    step = at.lscalar()
    graph = seqlm.function([step], restored(step), on_unused_input="ignore")
    for rate in (schedule, restored, graph):
        np.testing.assert_allclose([rate(t) for t in values], list(values.values()), atol=1e-12)
    assert type(schedule(0)) is float


@given(st.integers(1, 500), st.integers(2, 5), st.integers(0, 9))
def test_every_restart_begins_on_its_step(first, factor, period):
    start = first * (factor**period - 1) // (factor - 1)
    schedule = s.CosineDecayRestarts(1, first, factor, m_mul=0.5)
    assert schedule(start) == pytest.approx(0.5**period)
    if first * factor ** max(period - 1, 0) > 9 and start:
        assert schedule(start - 1) < 0.1 * 0.5**period


def test_noise_has_the_stated_variance_and_repeats():
    noisy = s.NoisyLinearCosineDecay(1, 10**9, initial_variance=4, variance_decay=0.5, seed=3)
    noise = np.array([(noisy(t) - 1.001) * (1 + t) ** 0.25 for t in range(1000)])
    assert abs(noise.mean()) < 0.2
    assert abs(noise.std() - 2) < 0.15
    step = at.lscalar()
    assert seqlm.function([step], noisy(step))(7) == pytest.approx(noisy(7))


def test_a_plateau_lowers_the_rate_and_is_remembered(tmp_path):
    def make():
        return s.ReduceOnPlateau(8, factor=0.5, patience=2, cooldown=1, min_learning_rate=1.5)

    rates, schedule = [], make()
    for metric in [5, 4, 4, math.nan, 4, 4, 4, 3, 3, 3]:
        schedule.report(metric)
        with seqlm.open_state(tmp_path / "s.h5", "w") as h5:
            schedule.get_state(h5)
            schedule = make()
            schedule.set_state(h5)
        rates.append(schedule(0))
    assert rates == [8, 8, 8, 4, 4, 4, 2, 2, 2, 1.5]


class Harmonic(s.LearningRateSchedule):
    def __init__(self, top):
        self.top = top

    def __call__(self, step):
        return self.top / (step + 1)


def test_own_schedules_are_found_only_when_offered(monkeypatch):
    config = s.serialize(s.JoinSchedules([1, Harmonic(np.float32(6))], [2]))
    with pytest.raises(seqlm.ArgumentError, match="unknown schedule 'Harmonic'"):
        s.deserialize(json.dumps(config))
    assert s.deserialize(config, custom_objects={"Harmonic": Harmonic})(4) == 2
    monkeypatch.setattr(s.base._registry, "classes", dict(s.base._registry.classes))
    assert s.register(Harmonic) is Harmonic
    assert s.deserialize(config)(4) == 2


def test_newer_keras_forms_are_read_and_left_unchanged():
    boundaries = {"class_name": "__tuple__", "config": {"value": [2]}}
    values = {"class_name": "__numpy__", "config": {"value": [3.0, 1.0], "dtype": "float64"}}
    config = {
        "module": "antigravity",
        "class_name": "PiecewiseConstantDecay",
        "config": {"boundaries": boundaries, "values": values, "name": "steps"},
        "registered_name": None,
    }
    before = json.dumps(config)
    assert s.deserialize(config)(3) == 1
    assert json.dumps(config) == before


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: s.ExponentialDecay(1, 0, 0.5), "decay_steps must be above 0"),
        (lambda: s.ExponentialDecay(-1, 1, 0.5), "initial_learning_rate"),
        (lambda: s.ExponentialDecay(1, 1, 0.5, "false"), "staircase"),
        (lambda: s.PiecewiseConstantDecay([2, 1], [1, 2, 3]), "must increase"),
        (lambda: s.PiecewiseConstantDecay([1], [1]), "need 2 values"),
        (lambda: s.CosineDecay(1, math.nan), "finite"),
        (lambda: s.ReduceOnPlateau(1, factor=1), "factor"),
        (lambda: s.deserialize({"class_name": "CosineDecay", "config": {"x": 1}}), "'x'"),
        (lambda: s.deserialize("[" * 100_000), "nests too deeply"),
        (lambda: s.deserialize("{"), "bad schedule"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises(seqlm.ArgumentError, match=message):
        make()


def test_several_steps_give_an_array():
    assert s.PiecewiseConstantDecay([1], [2, 3])(range(3)).tolist() == [2, 2, 3]
