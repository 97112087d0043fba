import json

import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm import optim

GRADIENTS = [[1.5, -0.25, 0.5], [-0.1, 0.2, 0.05], [3, 2, -4], [0.5, -1, 1]] * 2


class Run:
    def __init__(self, optimizer, before=None, after=None):
        self.params, self.optimizer, given = seqlm.Parameters(seed=1), optimizer, at.dvector()
        kernel, bias = self.params.add("kernel", [0.5, -1.0]), self.params.add("bias", [2.0])
        if before:
            optimizer.set_state(before)
        cost = (at.concatenate([kernel, bias]) * given).sum()
        self.step = seqlm.function([given], updates=optimizer.updates(cost, self.params))
        if after:
            optimizer.set_state(after)
        if before or after:
            self.params.set_state(before or after)

    def take(self, gradients=()):
        for gradient in gradients:
            self.step(gradient)
        return np.concatenate([variable.get_value() for variable in self.params.values()])

    def save(self, path):
        with seqlm.open_state(path, "w") as h5:
            self.params.get_state(h5)
            self.optimizer.get_state(h5)
        return path


def accumulating(**options):
    rate = optim.schedules.ExponentialDecay(0.1, 2, 0.5)
    settings = {"global_clipnorm": 1, "use_ema": True, "ema_momentum": 0.8}
    optimizer = optim.AdamW(rate, 0.5, gradient_accumulation_steps=3, **settings, **options)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    return optimizer


def test_accumulation_and_exclusion_give_the_numbers_of_keras_3_16():
    run = Run(optim.deserialize(json.dumps(optim.serialize(accumulating()))))
    with pytest.warns(seqlm.SeqlmWarning, match="skipped"):  # and counts for nothing
        found = run.take([*GRADIENTS[:4], [np.nan, 0, 0], *GRADIENTS[4:]])
    np.testing.assert_allclose(found, [0.416085, -1.014471, 2.050129], atol=2e-6)
    with run.optimizer.averaged_weights():
        np.testing.assert_allclose(run.take(), [0.42705, -1.019862, 2.050063], atol=2e-6)
    assert run.optimizer.iterations.get_value() == 2


def test_a_run_resumes_between_two_updates(tmp_path):
    run = Run(accumulating(rate_scales={"^k": 0.5}))
    run.take(GRADIENTS[:4])
    path = run.save(tmp_path / "run.h5")
    resumed = Run(optim.load(path), after=path)
    np.testing.assert_array_equal(resumed.take(GRADIENTS[4:]), run.take(GRADIENTS[4:]))
    with seqlm.open_state(path) as h5:
        assert h5.attrs["seqlm_format_version"] == 3


def test_scaled_rates_share_one_clip():
    optimizer = optim.SGD(1, global_clipnorm=1, weight_decay=0.5, rate_scales={"ern": 0.1, "l$": 9})
    expected = [0.5 * 0.95 - 0.06, -0.95, 2 * 0.5 - 0.8]
    np.testing.assert_allclose(Run(optimizer).take([[3, 0, 4]]), expected, 1e-6)
    with pytest.raises(seqlm.ArgumentError, match="cannot change"):
        optimizer.rate_scales = {}


@pytest.mark.parametrize("option", [{"rate_scales": {"x": 1}}, {"exclude_from_weight_decay": "x"}])
def test_a_pattern_that_matches_nothing_is_an_error(option):
    with pytest.raises(seqlm.ArgumentError, match="'x' matches none of kernel, bias"):
        Run(optim.AdamW(**option))


@pytest.mark.parametrize("when", ["before", "after"])
def test_frozen_layers_thaw_on_resuming(when, tmp_path):
    run = Run(optim.Adagrad(0.1, frozen="kernel", use_ema=True))
    run.take(GRADIENTS[:2])
    resumed = Run(optim.Adagrad(0.1, use_ema=True), **{when: run.save(tmp_path / "run.h5")})
    found = resumed.take(GRADIENTS[2:3])
    assert found[2] == run.take(GRADIENTS[2:3])[2]
    np.testing.assert_allclose(found[:2], Run(optim.Adagrad(0.1)).take(GRADIENTS[2:3])[:2])
    with resumed.optimizer.averaged_weights():
        np.testing.assert_allclose(resumed.take()[:2], [0.5, -1], atol=0.002)
    with pytest.raises(seqlm.IncompatibleStateError, match="bias_mean_gradient is missing"):
        Run(optim.Adam(name="Adagrad", frozen="kernel"), **{when: tmp_path / "run.h5"})
