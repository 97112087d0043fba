"""Independent NumPy versions of the cells, and numerical gradients."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm_step(x, state, w, b, u, masks=(1, 1)):
    h, c = state
    i, f, o, g = np.split(x @ w + b + (h * masks[0]) @ u, 4, axis=-1)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g) * masks[1]
    return sigmoid(o) * np.tanh(c), c


def gru_step(x, state, w, b, u, masks=(1,)):
    (h,) = state
    xr, xz, xn = np.split(x @ w + b, 3, axis=-1)
    hr, hz, hn = np.split((h * masks[0]) @ u, 3, axis=-1)
    z = sigmoid(xz + hz)
    return ((1 - z) * h + z * np.tanh(xn + sigmoid(xr + hr) * hn),)


def rnn_step(x, state, w, b, u, masks=(1,)):
    return (np.tanh(x @ w + b + (state[0] * masks[0]) @ u),)


STEPS = {4: lstm_step, 3: gru_step, 1: rnn_step}


def run(step, xs, state, mask=None):
    """`step(x, state)` gives the next state, whose first part is the output."""
    outputs = np.zeros((*xs.shape[:2], state[0].shape[1]))
    for t, x in enumerate(xs):
        real = np.ones((len(x), 1), bool) if mask is None else mask[t][:, None] != 0
        new = step(x, state)
        state = tuple(
            np.where(real, after, before) for after, before in zip(new, state, strict=True)
        )
        outputs[t] = np.where(real, new[0], 0)
    return outputs, state


def weights_of(cell):
    names = ("layer_input/W", "layer_input/b", "step_input/W")
    return [cell.params[f"{cell.path}/{name}"].get_value() for name in names]


def run_cell(cell, xs, mask=None, state=None):
    state = state or tuple(np.zeros((xs.shape[1], size)) for size in cell.state_sizes)
    return run(lambda x, s: STEPS[cell.gates](x, s, *weights_of(cell)), xs, state, mask)


def log_softmax(logits):
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def randomize(params, seed=0, scale=0.4):
    random = np.random.default_rng(seed)
    for variable in params.values():
        value = variable.get_value()
        variable.set_value(random.normal(0, scale, value.shape).astype(value.dtype))


def assert_gradients(function, arrays, gradients, rtol=1e-6):
    """Compare each gradient with central differences of `function`, in a random direction."""
    random = np.random.default_rng(1)
    arrays = [np.array(array, "float64") for array in arrays]
    for index, gradient in enumerate(gradients):
        direction = random.normal(size=arrays[index].shape)
        ends = [
            function(*arrays[:index], arrays[index] + step * direction, *arrays[index + 1 :])
            for step in (1e-6, -1e-6)
        ]
        scale = np.sqrt(np.square(gradient, dtype="float64").sum()) + 1e-2
        assert gradient.shape == direction.shape
        assert abs((gradient * direction).sum() - (ends[0] - ends[1]) / 2e-6) < rtol * scale, index
