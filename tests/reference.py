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


FUNCTIONS = {
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "hard_sigmoid": lambda x: np.clip(x / 5 + 0.5, 0, 1),
    "hard_sigmoid_sixth": lambda x: np.clip(x + 3, 0, 6) / 6,
    "relu": lambda x: np.maximum(x, 0),
    "leakyrelu": lambda x: np.maximum(x, 0.3 * x),
    "linear": lambda x: x,
}


def any_step(cell, given, x, state):
    """A step of a `Recurrence` with any options, on the weights and dropout masks of `Operands`."""
    h, units = state[0], state[0].shape[1]

    def term(gate, value, mask, weights, bias):
        block = slice(gate * units, (gate + 1) * units)
        mask = 1 if mask is None else mask[gate] if mask.ndim == 3 else mask
        return (value * mask) @ weights[:, block] + (0 if bias is None else bias[block])

    def direct(gate):
        return term(gate, x, given.input_mask, given.input_weights, given.bias)

    def back(gate, value=h):
        return term(gate, value, given.hidden_mask, given.step_weights, given.step_bias)

    act = FUNCTIONS[cell.activation]
    if cell.gates == 1:
        return (act(direct(0) + back(0)),)
    s = FUNCTIONS[cell.gate_activation]
    if cell.gates == 3:
        r, z = s(direct(0) + back(0)), s(direct(1) + back(1))
        n = act(direct(2) + (r * back(2) if cell.reset_after else back(2, r * h)))
        return ((1 - z) * h + z * n,)
    c, p = state[1], given.peepholes if cell.peepholes else np.zeros(3)
    i, f, o, g = (direct(gate) + back(gate) for gate in range(4))
    g = act(g) * (1 if given.memory_mask is None else given.memory_mask)
    c = s(f + p[1] * c) * c + s(i + p[0] * c) * g
    o = s(o) + p[2] * c if cell.peepholes == "outside" else s(o + p[2] * c)
    return o * FUNCTIONS[cell.output_activation](c), c


def run_layer(cell, given):
    """The outputs and the final states, from `Operands`."""
    state = (given.hidden, given.memory)[: len(cell.states)]
    changes = given.hidden_changes, given.memory_changes
    return run(lambda x, s: any_step(cell, given, x, s), given.x, state, given.mask, changes)


def run(step, xs, state, mask=None, changes=(None, None)):
    """`step(x, state)` gives the next state, whose first part is the output."""
    outputs = np.zeros((*xs.shape[:2], state[0].shape[1]))
    for t, x in enumerate(xs):
        real = np.ones((len(x), 1), bool) if mask is None else mask[t][:, None] != 0
        new = step(x, state)
        moves = [real if some is None else real & (some[t] != 0) for some in changes]
        state = tuple(map(np.where, moves, new, state))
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
