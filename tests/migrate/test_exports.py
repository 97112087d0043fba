import json
import sys

import h5py
import numpy as np
import pytest

from seqlm.migrate import read_arrays
from tests import models, reference
from tests.migrate.files import (
    assert_same,
    random_arrays,
    saved_hdf5,
    saved_npz,
    scores,
    session_of,
)

ARCHITECTURES = models.EVERY_LAYER
SENTENCES = [*models.SENTENCES, "", "cat"]


def export(tmp_path, command, description, vocabulary, name, *options):
    source = models.save(models.build(description, vocabulary), tmp_path / "model.h5")
    result = command("convert", source, tmp_path / name, *options)
    assert result.status == 0, result.err
    return source, tmp_path / name


@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_the_vocabulary_beside_an_onnx_model_gives_word_scores(tmp_path, command, name):
    pytest.importorskip("onnx")
    vocabulary = models.make_vocabulary(**{"num_classes": 4} if name == "gru" else {"shortlist": 6})
    source, target = export(tmp_path, command, ARCHITECTURES[name], vocabulary, "m.onnx")
    session, inputs = session_of(target)
    table = json.loads((tmp_path / "m.vocabulary.json").read_text("utf-8"))
    rows = [[table["words"].index(w) for w in f"<s> {s} </s>".split()] for s in SENTENCES]
    ids = np.array([row + [1] * (12 - len(row)) for row in rows]).T
    feed = {key: np.zeros((len(rows), s[1]), "float32") for key, s in inputs.items() if "/" in key}
    assert list(inputs)[:2] == ["word_ids", "h0/hidden"]
    logprobs = session.run(["logprobs"], feed | {"word_ids": ids[:-1]})[0]
    terms = np.log(table["membership_probs"]) + np.log(table["shortlist_probs"])
    for column, wanted in enumerate(scores(source, SENTENCES)):
        words = rows[column][1:]
        found = logprobs[np.arange(len(words)), column, np.take(table["class_ids"], words)]
        np.testing.assert_allclose(found + terms[words], wanted, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_pytorch_gives_the_same_scores(tmp_path, command, kind):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file

    vocabulary = models.make_vocabulary()
    description = models.describe(f"{kind.lower()} size=6", output="softmax tied_to=p")
    source, target = export(tmp_path, command, description, vocabulary, "m.safetensors", "--torch")
    size = vocabulary.num_classes()
    modules = {"p": torch.nn.Embedding(size, 6), "h0": getattr(torch.nn, kind)(6, 6)}
    model = torch.nn.ModuleDict(modules | {"out": torch.nn.Linear(6, size)})
    model.load_state_dict(load_file(target))
    ids = torch.tensor(vocabulary.words_to_ids(f"<s> {SENTENCES[0]} </s>".split()))
    logprobs = model["out"](model["h0"](model["p"](ids[:-1]))[0]).log_softmax(1).detach()
    found = logprobs[torch.arange(len(ids) - 1), ids[1:]]
    np.testing.assert_allclose(found, scores(source, SENTENCES[:1])[0], atol=1e-4)


def test_the_torch_layout_reads_back_as_the_same_cell(tmp_path, command):
    from seqlm.migrate import load_cell

    source, target = export(tmp_path, command, models.describe("gru"), None, "m.npz", "--torch")
    assert read_arrays(target)["out.weight"].T.tolist() == (
        read_arrays(source)["layers/out/input/W"].tolist()
    )
    found, wanted = (reference.weights_of(load_cell(path)) for path in (target, source))
    assert [array.tolist() for array in found] == [array.tolist() for array in wanted]


def test_torch_refuses_gates_that_it_lacks(tmp_path, command):
    arrays = random_arrays(**{"l/kernel": (2, 4), "l/recurrent_kernel": (1, 4), "l/bias": 4})
    names = {"l": {"weight_names": np.bytes_(["kernel", "recurrent_kernel", "bias"])}}
    arguments = "convert", saved_hdf5(tmp_path / "a.h5", arrays, names), "--list", "--torch"
    assert "gate_activation='hard_sigmoid' (assumed; --gate-activation" in command(*arguments).err
    assert "l.weight_hh_l0" in command(*arguments, "--gate-activation", "sigmoid").out


def test_a_model_survives_the_flat_formats(tmp_path, command):
    pytest.importorskip("safetensors")
    vocabulary = models.make_vocabulary(shortlist=6)
    source, target = export(tmp_path, command, models.LSTM, vocabulary, "m.npz")
    assert np.load(target, allow_pickle=False)["vocabulary/words"][0] == "the"
    assert command("convert", target, tmp_path / "m.safetensors").status == 0
    assert command("convert", tmp_path / "m.safetensors", tmp_path / "back.h5").status == 0
    assert_same(read_arrays(tmp_path / "back.h5"), read_arrays(source))
    np.testing.assert_equal(scores(tmp_path / "back.h5", SENTENCES), scores(source, SENTENCES))


def test_theanolm_gets_untied_weights_and_none_of_seqlms_additions(tmp_path, command):
    source, target = export(tmp_path, command, ARCHITECTURES["tied"], None, "t.h5", "--theanolm")
    with h5py.File(target) as state:
        assert (sorted(state), dict(state.attrs)) == (["architecture", "layers", "vocabulary"], {})
        fields = {name for layer in state["architecture/layers"].values() for name in layer.attrs}
        assert fields == {"type", "name", "size"}
    np.testing.assert_allclose(
        scores(target, SENTENCES)[0], scores(source, SENTENCES)[0], atol=1e-5
    )


def test_exports_refuse_what_they_cannot_express(tmp_path, command):
    source = models.save(models.build(ARCHITECTURES["activations"]), tmp_path / "model.h5")
    result = command("convert", source, tmp_path / "t.h5", "--theanolm")
    assert "cannot compute layer h0, which has candidate_activation=linear" in result.err
    arrays = saved_npz(tmp_path / "a.npz", random_arrays(W=2))
    assert "needs a whole language model" in command("convert", arrays, tmp_path / "a.onnx").err


@pytest.mark.parametrize(
    ("extra", "module"), [("onnx", "onnx"), ("safetensors", "safetensors.numpy")]
)
def test_a_missing_extra_is_named(tmp_path, command, monkeypatch, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    source = models.save(models.build(), tmp_path / "model.h5")
    result = command("convert", source, tmp_path / f"m.{extra}")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert f"pip install {extra}" in result.err
