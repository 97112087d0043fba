import aesara
import aesara.tensor as at
import numpy as np
import pytest
from scipy.special import expit, softmax

import seqlm
from seqlm.engine.ops.sampled import SampledLosses


def nce(target, noise):
    odds = np.log(noise.shape[-1])
    return -np.log(expit(target - odds))[..., 0] - np.log(expit(odds - noise)).sum(-1)


def blackout(target, noise):
    shares = softmax(np.concatenate([target, noise], -1), -1)
    return -np.log(shares[..., 0]) - np.log(1 + 1e-3 - shares[..., 1:]).sum(-1)


@pytest.mark.parametrize("samples", [1, 5, 37])
@pytest.mark.parametrize(("reference", "epsilon"), [(nce, None), (blackout, 1e-3)])
def test_losses_and_gradients(reference, epsilon, samples, dtype, tolerance):
    random = np.random.default_rng(0)
    arrays = [random.normal(0, 2, (3, 2, width)).astype(dtype) for width in (1, samples)]
    weights, inputs = random.normal(size=(3, 2)), [at.tensor3(dtype=dtype) for _ in arrays]
    losses = SampledLosses(epsilon)(*inputs)[0]
    outputs = [losses, *aesara.grad((losses * weights).sum(), inputs)]
    found, *gradients = seqlm.function(inputs, outputs)(*arrays)
    np.testing.assert_allclose(found, reference(*arrays), tolerance)

    directions = [random.normal(size=array.shape) for array in arrays]
    before, after = (
        np.sum(reference(*(a + t * d for a, d in zip(arrays, directions, strict=True))) * weights)
        for t in (-1e-6, 1e-6)
    )
    slope = sum(map(np.vdot, gradients, directions))
    assert slope == pytest.approx((after - before) / 2e-6, rel=10 * tolerance)
