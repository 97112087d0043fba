"""Windows, functions and layer normalization: both back ends against plain NumPy."""

import math
from pathlib import Path

import h5py
import numpy as np
import pytest

import seqlm
from seqlm.inference.predictor import KernelPredictor
from seqlm.model.architecture import resolve
from seqlm.model.file import Model, parameter_shapes
from seqlm.network.stepper import GraphPredictor

VOCABULARY = seqlm.Vocabulary(["pad", "a", "b", "c"])
START = ["input type=word name=ids", "layer type=projection name=e input=ids size=3"]
BOTH_WAYS = [
    "layer type=rnn name=f input=e size=2",
    "layer type=reverse name=r input=e",
    "layer type=rnn name=b input=r size=2",
    "layer type=layernorm name=n input=f input=b epsilon=0.1",
    "layer type=function name=last input=n function=gelu",
]


def model_of(lines, fields):
    output = f"layer type=softmax name=o input=last {fields}"
    architecture = seqlm.Architecture.from_description([*START, *lines, output])
    shapes, random = parameter_shapes(resolve(architecture, VOCABULARY)), np.random.default_rng(0)
    return Model(architecture, VOCABULARY, {p: random.normal(size=s) for p, s in shapes.items()})


def reference(weights, ids):
    w = {path.removeprefix("layers/"): array for path, array in weights.items()}

    def last(name, ids):
        h = np.zeros(2)
        for x in w["e/W"][ids]:
            own = x @ w[f"{name}/layer_input/W"] + w[f"{name}/layer_input/b"]
            h = np.tanh(own + h @ w[f"{name}/step_input/W"])
        return h

    if "n/normalized/W" in w:
        x = np.concatenate([last("f", ids), last("b", ids[::-1])])
        x = (x - x.mean()) / np.sqrt(x.var() + 0.1) * w["n/normalized/W"] + w["n/normalized/b"]
        x = np.array([v * (1 + math.erf(v / 2**0.5)) / 2 for v in x])
    else:
        x = w["e/W"][ids].ravel()
    logits = x @ w["o/input/W"] + w["o/input/b"]
    return logits - np.logaddexp.reduce(logits)


@pytest.mark.parametrize(
    ("lines", "fields", "front"),
    [
        (BOTH_WAYS, "window=3", [4]),
        (BOTH_WAYS, "window=3 padding=0", [0, 0, 4]),
        (BOTH_WAYS, "window=3 skip_start=true", []),
        (
            ["layer type=flatten name=last input=e size=9"],
            "window=3 padding=0 skip_start=1",
            [0] * 3,
        ),
    ],
)
def test_each_prediction_reads_only_its_window(lines, fields, front, tmp_path, command):
    model, ids = model_of(lines, fields), [1, 2, 3, 3, 1, 2]
    expected = [reference(model.weights, (front + ids[:n])[-3:])[ids[n]] for n in range(len(ids))]
    with h5py.File(tmp_path / "model.h5", "w") as file:
        model.write(file)
        assert file.attrs["seqlm_format_version"] == 3
    graph = GraphPredictor(seqlm.Network.from_file(tmp_path / "model.h5"))
    for predictor in (KernelPredictor(model), graph):
        np.testing.assert_allclose(predictor.score_sequence([4, *ids]), expected, atol=1e-9)
        history = predictor.start()
        for last, following, wanted in zip([4, *ids], ids, expected, strict=False):
            history = predictor.advance(history, [last])
            assert predictor.logprobs(history, [0], [following]) == pytest.approx(wanted)
    scores = seqlm.load(tmp_path / "model.h5").token_scores(["a b", "a b c c a b"])
    assert [score for _, score in scores[1][:-1]] == pytest.approx(expected)
    runtime = pytest.importorskip("onnxruntime")
    assert command("convert", tmp_path / "model.h5", tmp_path / "model.onnx").status == 0
    session, words = runtime.InferenceSession(tmp_path / "model.onnx"), np.array([4, *ids[:-1]])
    (logprobs,) = session.run(None, {"word_ids": np.stack([0 * words, words], axis=1)})
    np.testing.assert_allclose(logprobs[range(len(ids)), 1, ids], expected, atol=1e-4)


def test_a_stored_model_of_version_3_keeps_its_scores():
    model = seqlm.load(Path(__file__).parents[1] / "fixtures" / "converted-v3.h5")
    weights, ids = model_of(BOTH_WAYS, "window=3 padding=0").weights, [0, 0, 4, 1, 3, 5]
    expected = sum(reference(weights, ids[n - 3 : n])[ids[n]] for n in range(3, 6))
    assert model.score("A, zebra c") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("line", "fields", "message"),
    [
        ("type=reverse", "", "needs window="),
        ("type=flatten", "window=2 padding=0", "expected size=6"),
        ("type=dropout", "padding=0", "no effect without window"),
        ("type=dropout", "window=2 padding=7", "below 7"),
        ("type=function function=relu slope=1", "", "have a slope"),
        ("type=blstm", "window=2", "a reverse layer"),
    ],
)
def test_what_would_not_do_what_it_says_is_refused(line, fields, message):
    with pytest.raises(seqlm.InputError, match=message):
        model_of([f"layer name=last input=e {line}"], fields)
