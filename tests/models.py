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
