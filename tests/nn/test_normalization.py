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


def randomized(params):
    random = np.random.default_rng(1)
    for variable in params.values():
        variable.set_value(random.normal(0, 0.7, variable.get_value().shape))
    return {path.partition("/")[2]: variable.get_value() for path, variable in params.items()}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def norm(w, name, x, part=slice(None)):
    return normalized(x[:, part], w[f"{name}/norm/scale"][part], w[f"{name}/norm/bias"][part])


def products(w, x, h):
    return x @ w["layer_input/W"] + w["layer_input/b"], h @ w["step_input/W"]


def normalized_lstm(w, x, h, c):
    direct, recurrent = products(w, x, h)
    total = norm(w, "layer_input", direct) + norm(w, "step_input", recurrent)
    i, f, o, g = np.split(total, 4, axis=1)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(norm(w, "memory", c)), c


def normalized_gru(w, x, h, c):
    (direct, recurrent), gates, last = products(w, x, h), slice(10), slice(10, None)
    total = norm(w, "layer_input", direct, gates) + norm(w, "step_input", recurrent, gates)
    r, z = np.split(sigmoid(total), 2, axis=1)
    n = np.tanh(norm(w, "layer_input", direct, last) + r * norm(w, "step_input", recurrent, last))
    return (1 - z) * h + z * n, c


def coupled_lstm(w, x, h, c):
    i, o, g = np.split(sum(products(w, x, h)), 3, axis=1)
    i = sigmoid(i + c * w["peepholes/input"])
    c = (1 - i) * c + i * np.tanh(g)
    return sigmoid(o + c * w["peepholes/output"]) * np.tanh(c), c


def lstm_with_full_peepholes(w, x, h, c):
    i, f, o, g = np.split(sum(products(w, x, h)), 4, axis=1)
    i, f = sigmoid(i + c @ w["peepholes/input"]), sigmoid(f + c @ w["peepholes/forget"])
    c = f * c + i * np.tanh(g)
    return sigmoid(o + c @ w["peepholes/output"]) * np.tanh(c), c


@pytest.mark.parametrize(
    ("kind", "options", "step"),
    [
        (nn.LSTMCell, {"layer_norm": True}, normalized_lstm),
        (nn.GRUCell, {"layer_norm": True}, normalized_gru),
        (nn.LSTMCell, {"coupled": True, "peepholes": True}, coupled_lstm),
        (nn.LSTMCell, {"peepholes": "full"}, lstm_with_full_peepholes),
    ],
)
def test_cells_without_kernels_follow_their_equations(kind, options, step, params, xs, mask):
    outputs, _ = nn.unroll(kind(params, "cell", 3, 5, **options), xs, mask=mask)
    weights, state = randomized(params), np.zeros((2, 4, 5))
    for x, real, found in zip(xs, mask[..., None], seqlm.function([], outputs)(), strict=True):
        state = np.where(real, step(weights, x, *state), state)
        np.testing.assert_allclose(found, state[0] * real, atol=1e-10)


def test_the_forget_bias_comes_after_the_normalization(params):
    nn.LSTMCell(params, "a", 1, 1, layer_norm=True, forget_bias=2)
    assert params["a/layer_input/norm/bias"].get_value().tolist() == [0, 2, 0, 0]
    assert not params["a/layer_input/b"].get_value().any()
