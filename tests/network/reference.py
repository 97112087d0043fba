"""A language model in NumPy, for one sentence at a time."""

import numpy as np
from scipy.special import ndtr

from tests.reference import log_softmax, sigmoid

ACTIVATIONS = {
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "hard_sigmoid": lambda x: np.clip(x / 5 + 0.5, 0, 1),
    "hard_sigmoid_sixth": lambda x: np.clip(x + 3, 0, 6) / 6,
    "relu": lambda x: np.maximum(x, 0),
    "leakyrelu": lambda x: np.maximum(x, 0.3 * x),
    "linear": lambda x: x,
}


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
        if layer["type"] == "onehot":
            own["W"] = np.eye(network.layers[layer["name"]].size)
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
    if kind in ("projection", "onehot"):
        return w["W"][x]
    if kind == "dropout":
        return x
    if kind == "function":
        elu = np.where(x > 0, x, float(layer.get("slope", 1)) * (np.exp(x) - 1))
        return {"elu": elu, "gelu": x * ndtr(x)}[layer["function"]]
    if kind == "layernorm":
        x = x if layer.get("center") == "false" else x - x.mean(1)[:, None]
        x = x / np.sqrt((x**2).mean(1)[:, None] + float(layer.get("epsilon", 1e-5)))
        return x * w["normalized/W"] + w["normalized/b"]
    if kind in ("lstm", "gru", "rnn"):
        return (_backwards if "reverse_time" in layer else _recur)(layer, kind, w, "", x)
    if kind in ("blstm", "bgru"):
        backward = _backwards(layer, kind[1:], w, "backward/", x)
        return np.hstack([_recur(layer, kind[1:], w, "forward/", x), backward])
    if kind == "glu":
        padded = np.pad(x, [(len(w["input/W"]) - 1, 0), (0, 0)])
        both = sum(padded[tap : tap + len(x)] @ matrix for tap, matrix in enumerate(w["input/W"]))
        linear, gate = np.hsplit(both + w["input/b"], 2)
        return linear * sigmoid(gate)
    affine = x @ w["input/W"] + w["input/b"]
    if kind in ("highway", "highwaytanh"):
        transform, gate = np.hsplit(affine, 2)
        return activation(transform) * sigmoid(gate) + x * (1 - sigmoid(gate))
    if kind == "splitsoftmax":
        first, *others = map(int, layer["cutoffs"].split(","))
        head, logits = log_softmax(affine), x @ w["level1/W"] + w["level1/b"]
        groups = enumerate(np.hsplit(logits, [cutoff - first for cutoff in others]), first)
        later = [log_softmax(group) + head[:, [n]] for n, group in groups if group.shape[1]]
        return np.hstack([head[:, :first], *later])
    if kind == "hsoftmax":
        members = log_softmax(np.einsum("ti,aib->tab", x, w["level1/W"]) + w["level1/b"])
        return (log_softmax(affine)[:, :, None] + members).reshape(len(x), -1)
    return log_softmax(affine) if kind == "softmax" else activation(affine)


def _recur(layer, kind, weights, prefix, x):
    w = {path.removeprefix(prefix): value for path, value in weights.items()}
    gate = ACTIVATIONS[layer.get("gate_activation", "sigmoid")]
    candidate = ACTIVATIONS[layer.get("candidate_activation", "tanh")]
    activation = ACTIVATIONS[layer.get("activation", "tanh")]
    peep_i, peep_f, peep_o = (w.get(f"peepholes/{g}", 0) for g in ("input", "forget", "output"))
    zeros = np.zeros(len(w["step_input/W"]))
    h, c = (w.get(f"initial_state/{name}", zeros) for name in ("hidden", "memory"))

    def from_hidden(h):
        return h @ w["step_input/W"] + w.get("step_input/b", 0)

    outputs = np.zeros((len(x), len(h)))
    for time, direct in enumerate(x @ w["layer_input/W"] + w["layer_input/b"]):
        if kind == "rnn":
            h = activation(direct + from_hidden(h))
        elif kind == "gru":
            r, z, _ = np.split(gate(direct + from_hidden(h)), 3)
            after = layer.get("reset_after") != "false"
            n = np.split(from_hidden(h if after else r * h), 3)[2] * (r if after else 1)
            h = (1 - z) * h + z * candidate(np.split(direct, 3)[2] + n)
        else:
            i, f, o, g = np.split(direct + from_hidden(h), 4)
            c = gate(f + peep_f * c) * c + gate(i + peep_i * c) * candidate(g)
            outside = layer.get("peepholes") == "outside"
            h = (gate(o) + peep_o * c if outside else gate(o + peep_o * c)) * activation(c)
        outputs[time] = h
    return outputs


def _backwards(layer, kind, weights, prefix, x):
    outputs = _recur(layer, kind, weights, prefix, x[2:][::-1])[::-1]
    return np.pad(outputs, [(0, len(x) - len(outputs)), (0, 0)])
