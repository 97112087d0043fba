"""Tiny language models with random weights."""

import numpy as np

import seqlm
from seqlm.text import utterance_from_line

SENTENCES = [
    "the cat sat on the mat",
    "the dog sat on a log",
    "a cat saw the dog",
    "the dog saw a cat on the mat",
    "it rained",
    "the cat ran",
]
WORDS = list(dict.fromkeys(" ".join(SENTENCES).split()))


def describe(*hidden, input_type="word", output="softmax"):
    """A projection `p`, then the `hidden` layers `h0`, `h1`, ... in a chain, then the output."""
    lines = [f"input type={input_type} name=w", "layer type=projection name=p input=w size=6"]
    below = "p"
    for index, layer in enumerate(hidden):
        lines.append(f"layer type={layer} name=h{index} input={below}")
        below = f"h{index}"
    return "\n".join([*lines, f"layer type={output} name=out input={below}", ""])


LSTM = describe("lstm size=7")
ARCHITECTURES = {
    "lstm": LSTM,
    "gru": describe("gru size=5", "highway", input_type="class"),
    "relu": describe("dropout dropout_rate=0.3", "lstm size=5 activation=relu", "fc size=4"),
    "glu": describe("glu size=5 filter_size=3", "add input=p size=4", "glu filter_size=1"),
    "hsoftmax": describe("lstm size=5", "tanh size=4", output="hsoftmax"),
    "tied": describe("lstm size=6 drop_inputs=0.2 drop_states=0.2", output="softmax tied_to=p"),
    "blstm": describe("blstm size=7"),
    "bgru": describe("bgru size=6"),
}
CAUSAL = [name for name in ARCHITECTURES if not name.startswith("b")]


_ONE_HOT = LSTM.replace("projection", "onehot").replace(" size=6", "")
_LASAGNE = "lstm size=4 peepholes=true learn_initial_state=true"
VARIANTS = {
    "onehot": _ONE_HOT,
    "rnn": describe("rnn size=5 activation=relu recurrent_bias=true", "highwaytanh"),
    "keras lstm": describe(
        "lstm size=4 gate_activation=hard_sigmoid", "fc activation=hard_sigmoid"
    ),
    "keras gru": describe("gru size=4 gate_activation=hard_sigmoid reset_after=false"),
    "keras 3": describe("gru size=4 gate_activation=hard_sigmoid_sixth recurrent_bias=true"),
    "lasagne": describe(_LASAGNE),
    "lasagne 0.1": describe(_LASAGNE.replace("=true", "=outside", 1) + " recurrent_bias=true"),
    "odd gates": describe("gru size=3 gate_activation=tanh reset_after=false recurrent_bias=true"),
    "both ways": describe("bgru size=5 learn_initial_state=true"),
    "activations": describe(
        "lstm size=4 activation=leakyrelu candidate_activation=linear gate_activation=hard_sigmoid",
        "gru size=3 candidate_activation=relu",
        "fc activation=leakyrelu",
    ),
    "reversed": describe("gru size=3 reverse_time=true"),
    "glu of 1.2.0": describe("glu release=1.2.0 kernel_size=4 depth=2"),
    "glu of 1.2.3": describe("glu release=1.2.3 size=2 filter_size=5"),
}
VARIANTS["normalized"] = describe(
    "layernorm epsilon=0.01",
    "function function=elu slope=0.5",
    "lstm size=5",
    "layernorm center=false",
    "function function=gelu",
)
VARIANTS["split"] = describe("gru size=4", output="splitsoftmax cutoffs=2,3,3,6")
ONLY_IN_WINDOWS = {"reverse", "flatten", "window", "padding", "skip_start"}
"""The types and fields that model/test_windows.py tries."""
EVERY_LAYER = ARCHITECTURES | VARIANTS
"""These have each other type of layer, and each field that changes what one computes."""


def word_counts():
    words = [word for line in SENTENCES for word in utterance_from_line(line)]
    return {word: words.count(word) for word in words}


def make_vocabulary(shortlist=None, num_classes=None):
    """All of `WORDS`, perhaps in classes, or with only the first `shortlist` in the shortlist."""
    if shortlist is None:
        return seqlm.Vocabulary.from_word_counts(word_counts(), num_classes)
    vocabulary = seqlm.Vocabulary.from_file(WORDS[:shortlist], "words", oos_words=WORDS)
    vocabulary.compute_probs(word_counts())
    return vocabulary


def build(description=LSTM, vocabulary=None, seed=1, **options):
    """A network whose weights are large enough for every one of them to matter."""
    architecture = seqlm.Architecture.from_description(description.splitlines())
    network = seqlm.Network(architecture, vocabulary or make_vocabulary(), seed=seed, **options)
    random = np.random.default_rng(seed)
    for variable in network.params.values():
        shape = variable.get_value().shape
        variable.set_value(random.normal(0, 0.7, shape).astype(variable.dtype))
    return network


def save(network, path):
    with seqlm.open_state(path, "w") as state:
        network.get_state(state)
    return path
