import aesara.tensor as at
import numpy as np
import pytest

import seqlm
from seqlm import nn


def normalized(x, scale, bias, epsilon=1e-5):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(x.var(-1, keepdims=True) + epsilon) * scale + bias


def test_layer_norm_normalizes_the_last_axis():
    params, normal = seqlm.Parameters(seed=1, dtype="float64"), nn.initializers.Normal(0, 1)
    layer = nn.LayerNorm(params, "n", 5, epsilon=0.1, initializer=normal, bias_initializer=normal)
    x, data = at.dtensor3(), np.random.default_rng(0).normal(3, 2, (4, 2, 5))
    expected = normalized(data, params["n/scale"].get_value(), params["n/bias"].get_value(), 0.1)
    np.testing.assert_allclose(seqlm.function([x], layer(x))(data), expected)
    with pytest.raises(seqlm.ArgumentError, match="n: expected 5 features, found 4"):
        layer(np.ones((2, 4)))
