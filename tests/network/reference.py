"""A language model in NumPy, for one sentence at a time."""

import numpy as np

from tests.reference import gru_step, log_softmax, run, sigmoid

ACTIVATIONS = {"tanh": np.tanh, "relu": lambda x: np.maximum(x, 0)}


def class_logprobs(network, word_ids, weights=None):
    """The distribution of the next class after each word."""
    weights = weights or {
        path: v.get_value().astype("float64") for path, v in network.params.items()
    }
    ids = {"word": network.vocabulary.to_shortlist, "class": network.vocabulary.to_classes}
    outputs = {e["name"]: ids[e["type"]](word_ids) for e in network.architecture.inputs}
    for layer in network.architecture.layers:
        prefix = f"layers/{layer['name']}/"
        own = {path.removeprefix(prefix): value for path, value in weights.items()}
        if "tied_to" in layer:
            own["input/W"] = weights[f"layers/{layer['tied_to']}/W"].T
        outputs[layer["name"]] = _layer(layer, own, [outputs[name] for name in layer["inputs"]])
    return outputs[layer["name"]][:, : network.vocabulary.num_classes()]


def word_logprobs(network, word_ids, weights=None):
    classes, memberships = network.vocabulary.get_class_memberships(word_ids[1:])
    logprobs = class_logprobs(network, word_ids[:-1], weights)
    return logprobs[np.arange(len(classes)), classes] + np.log(memberships)


def _layer(layer, w, inputs):
    kind, activation = layer["type"], ACTIVATIONS[layer.get("activation", "tanh")]
    if kind == "add":
        return sum(x @ w.get(f"input{i}/W", np.eye(x.shape[1])) for i, x in enumerate(inputs))
    x = np.concatenate(inputs, axis=-1)
    if kind == "projection":
        return w["W"][x]
    if kind == "dropout":
        return x
    if kind in ("lstm", "gru"):
        return _recur(kind, w, "", x, activation)
    if kind in ("blstm", "bgru"):
        backward = _recur(kind[1:], w, "backward/", x[2:][::-1], activation)[::-1]
        backward = np.pad(backward, [(0, len(x) - len(backward)), (0, 0)])
        return np.hstack([_recur(kind[1:], w, "forward/", x, activation), backward])
    if kind == "glu":
        padded = np.pad(x, [(len(w["input/W"]) - 1, 0), (0, 0)])
        both = sum(padded[tap : tap + len(x)] @ matrix for tap, matrix in enumerate(w["input/W"]))
        linear, gate = np.hsplit(both + w["input/b"], 2)
        return linear * sigmoid(gate)
    affine = x @ w["input/W"] + w["input/b"]
    if kind == "highway":
        transform, gate = np.hsplit(affine, 2)
        return activation(transform) * sigmoid(gate) + x * (1 - sigmoid(gate))
    if kind == "hsoftmax":
        members = log_softmax(np.einsum("ti,aib->tab", x, w["level1/W"]) + w["level1/b"])
        return (log_softmax(affine)[:, :, None] + members).reshape(len(x), -1)
    return log_softmax(affine) if kind == "softmax" else activation(affine)


def _recur(kind, weights, prefix, x, activation):
    w, b, u = (
        weights[prefix + name] for name in ("layer_input/W", "layer_input/b", "step_input/W")
    )

    def step(x, state):
        if kind == "gru":
            return gru_step(x, state, w, b, u)
        i, f, o, g = np.hsplit(x @ w + b + state[0] @ u, 4)
        memory = sigmoid(f) * state[1] + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * activation(memory), memory

    return run(step, x[:, None], (np.zeros((1, len(u))),) * (1 if kind == "gru" else 2))[0][:, 0]
