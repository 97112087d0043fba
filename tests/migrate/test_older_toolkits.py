"""Torch7, Mikolov's rnnlm, and the tutorials' RNN of three matrices."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import seqlm
from seqlm import SeqlmError, migrate
from tests.migrate.files import DATA
from tests.migrate.torch7_files import Graph, Object, serialized
from tests.reference import log_softmax, sigmoid

pytestmark = pytest.mark.filterwarnings("ignore::seqlm.core.errors.SeqlmWarning")

BYTES = [b"a", b"\n", b" ", b"\xc3", b"\xa9"]
TEXT, IDS = "a é", [1, 0, 2, 3, 4, 1]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def scores_of(content):
    Path("old.t7").write_bytes(content)
    model = migrate.convert_language_model("old.t7", "new.h5", force=True)
    return [score for _, score in model.token_scores(TEXT)]


def expected(step, output):
    state, logprobs = np.zeros((2, 3)), []
    for last, following in pairwise(IDS):
        state = step(last, *state)
        logprobs.append(log_softmax(output(state[0]))[following])
    return pytest.approx(logprobs)


def lstm_step(total, memory):
    i, f, o, g = np.split(total, 4)
    memory = sigmoid(f) * memory + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(memory), memory


def torch_rnn(*extra):
    modules = [
        Object("nn.LookupTable", weight=normal(5, 2), gradWeight=normal(5, 2)),
        Object("nn.LSTM", weight=normal(5, 12), bias=normal(12)),
        Object("nn.Dropout", v2=True, p=0.5),
        *extra,
        Object("nn.Linear", weight=normal(5, 3), bias=normal(5)),
    ]
    net = Object("nn.Sequential", modules=modules)
    model = Object("nn.LanguageModel", rnns=modules[1:2], net=net, idx_to_token=BYTES)
    return {"model": model, "val_loss_history": [2.5, 2.25], "opt": {"model_type": "lstm"}}


@pytest.mark.parametrize("text", [False, True])
def test_torch_rnn_with_bytes_for_tokens(text):
    def step(last, h, c):
        return lstm_step(np.append(normal(5, 2)[last], h) @ normal(5, 12) + normal(12), c)

    found = scores_of(serialized(torch_rnn(), text))
    assert found == expected(step, lambda h: normal(5, 3) @ h + normal(5))
    assert seqlm.load("new.h5").sample(prompt="é", max_length=1)[0].startswith("é")
    with pytest.raises(SeqlmError, match="modules/4, a Square"):
        scores_of(serialized(torch_rnn(Object("nn.Square")), text))


def char_rnn(kind, squash="Tanh"):
    node, random, linears = Graph(), np.random.default_rng(0), []

    def linear(x, *shape):
        linears.append((random.normal(size=shape), random.normal(size=shape[0])))
        return node("Linear", x, weight=linears[-1][0], bias=linears[-1][1])

    def total(state, width=3):
        return node("CAddTable", linear(x, width, 5), linear(state, width, 3))

    start = node(None, node(None))
    token, *old = (node("Identity", node(None, start, select=n)) for n in (1, 2, 3))
    x = node("OneHot", token, outputSize=5)
    if kind == "lstm":
        blocks = node(None, node("SplitTable", node("Reshape", total(old[1], 12))))
        functions = enumerate(["Sigmoid"] * 3 + ["Tanh"], 1)
        i, f, o, g = (node(name, node(None, blocks, select=n)) for n, name in functions)
        c = node("CAddTable", node("CMulTable", f, old[0]), node("CMulTable", i, g))
        new = [c, node("CMulTable", o, node(squash, c))]
    elif kind == "gru":
        z, r = (node("Sigmoid", total(old[0])) for _ in "zr")
        n = node(squash, total(node("CMulTable", r, old[0])))
        rest = node("AddConstant", node("MulConstant", z, constant_scalar=-1), constant_scalar=1)
        new = [node("CAddTable", node("CMulTable", z, n), node("CMulTable", rest, old[0]))]
    else:
        new = [node(squash, total(old[0]))]
    top = node("LogSoftMax", linear(node("Dropout", new[-1], v2=True), 5, 3))
    protos = {"rnn": node.module(*new, top), "criterion": Object("nn.ClassNLLCriterion")}
    return {"protos": protos, "vocab": {byte: n for n, byte in enumerate(BYTES, 1)}}, linears


@pytest.mark.parametrize("kind", ["lstm", "gru", "rnn"])
def test_char_rnn(kind):
    saved, linears = char_rnn(kind)

    def total(number, last, h):
        (w, b), (u, c) = linears[2 * number : 2 * number + 2]
        return w[:, last] + b + u @ h + c

    def step(last, h, c):
        if kind != "gru":
            return (
                lstm_step(total(0, last, h), c)
                if kind == "lstm"
                else (np.tanh(total(0, last, h)), c)
            )
        z, r = sigmoid(total(0, last, h)), sigmoid(total(1, last, h))
        return z * np.tanh(total(2, last, r * h)) + (1 - z) * h, c

    assert scores_of(serialized(saved)) == expected(
        step, lambda h: linears[-1][0] @ h + linears[-1][1]
    )
    with pytest.raises(SeqlmError, match="departs from char-rnn's"):
        scores_of(serialized(char_rnn(kind, "ReLU")[0]))


@pytest.mark.parametrize("name", ["rnnlm-text", "rnnlm-binary"])
def test_rnnlm_gives_its_own_probabilities(name):
    source, text = DATA / "models" / name, DATA / "models" / "text.txt"
    wanted = np.log(np.loadtxt(source.with_suffix(".scores")))
    model = migrate.convert_language_model(source, "new.h5")
    assert model.perplexity(text) == pytest.approx(np.exp(-wanted.mean()), rel=1e-4)
    scores = seqlm.load("new.h5", stream=name == "rnnlm-binary").token_scores(
        text.read_text().splitlines()
    )
    assert [score for line in scores for _, score in line] == pytest.approx(wanted, abs=1e-4)
    assert np.exp(model.next_logprobs(model.start())).sum() <= 1.00001


def test_rnnlm_with_direct_connections_is_refused():
    text = (DATA / "models" / "rnnlm-text").read_text()
    Path("old").write_text(
        text.replace("direct connections: 0", "direct connections: 2") + "1\n1\n"
    )
    with pytest.raises(SeqlmError, match="direct connections"):
        migrate.convert_language_model("old", "new.h5")


@pytest.mark.parametrize("names", ["U W V", "Wxh Whh Why bh by", "W_xh W_hh W_hq b_h b_q"])
def test_three_matrices(names):
    w, u, v, b, c = normal(3, 5), normal(3, 3), normal(5, 3), normal(3, 1), normal(5, 1)
    b, c = (0 * b, 0 * c) if names == "U W V" else (b, c)
    arrays = (w.T, u.T, v.T, b[:, 0], c[:, 0]) if "W_hq" in names else (w, u, v, b, c)
    np.savez("old.npz", **dict(zip(names.split(), arrays, strict=False)))
    options = {"vocabulary": list("a\n bc")}
    with pytest.raises(SeqlmError, match="--activation rnn=tanh"):
        migrate.convert_language_model("old.npz", "new.h5", **options)
    model = migrate.convert_language_model(
        "old.npz", "new.h5", activations={"rnn": "tanh"}, **options
    )
    assert [score for _, score in model.token_scores("a bc")] == expected(
        lambda last, h, _: (np.tanh(w[:, last] + u @ h + b[:, 0]), _), lambda h: v @ h + c[:, 0]
    )
