"""Whole models, against the scores that their own libraries gave (see originals/)."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import seqlm
from seqlm import migrate
from seqlm.commands import main
from seqlm.core.errors import SeqlmError

pytestmark = pytest.mark.filterwarnings("ignore::seqlm.core.errors.SeqlmWarning")

MODELS = Path(__file__).parent / "data" / "models"
SCORES = json.loads((MODELS / "scores.json").read_text())
TEXT = (MODELS / "text.txt").read_text().splitlines()
WORDS = (MODELS / "words.txt").read_text().split()
OPTIONS = {
    "keras0-graph.h5.gz": {},
    "keras2-normalized.h5.gz": {"vocabulary": MODELS / "characters.json"},
    "keras2-tokenizer.h5.gz": {"vocabulary": MODELS / "tokenizer.json"},
    "lasagne-characters.pkl": {"vocabulary": None},
    "lasagne.npz": {"lasagne_version": "0.1", "activations": {"arr_35": "relu"}},
    "tf-lstm.index": {"forget_bias": 1},
    "tf-mixed.ckpt": {
        "forget_bias": 1,
        "activations": {"rnn/multi_rnn_cell/cell_2/basic_rnn_cell": "tanh"},
    },
    "torch-both.pth": {"vocabulary": None},
    "torch-characters.pt": {"vocabulary": None},
}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def converted(source, **options):
    options = {"vocabulary": MODELS / "words.txt", "force": True} | options
    return migrate.convert_language_model(MODELS / source, "model.h5", **options)


def saved(arrays):
    np.savez("edited.npz", **arrays)
    return Path("edited.npz").resolve()


@pytest.mark.parametrize("name", SCORES)
def test_a_converted_model_gives_the_scores_of_the_original(name):
    model = converted(name, **OPTIONS.get(name, {}))
    np.testing.assert_allclose(model.score(TEXT), SCORES[name], atol=1e-4)
    assert model.sample(2, seed=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "torch-tied.pt",
        "torch-lstm.pt",
        "torch-characters.pt",
        "keras1.h5.gz",
        "keras2-graph.h5.gz",
        "lasagne.npz",
    ],
)
def test_it_exports_to_onnx_and_trains_on(name):
    runtime = pytest.importorskip("onnxruntime")
    model = converted(name, **OPTIONS.get(name, {}))
    assert main(["convert", "model.h5", "model.onnx"]) == 0
    session = runtime.InferenceSession("model.onnx")
    ids = model.vocabulary.words_to_ids(model.vocabulary.tokenizer.sentence(TEXT[0]))
    feeds = {i.name: np.zeros((1, i.shape[1]), "float32") for i in session.get_inputs()[1:]}
    logprobs = session.run(["logprobs"], feeds | {"word_ids": ids[:-1, None]})[0][:, 0]
    assert logprobs[range(len(ids) - 1), ids[1:]].sum() == pytest.approx(SCORES[name][0], abs=1e-4)

    Path("new.txt").write_text("a dog ran\nthe zebra ran\n" * 4)
    trained = seqlm.train("model.h5", training_set="new.txt", max_epochs=10, random_seed=1)
    assert trained.score("a dog ran") > model.score("a dog ran")


def test_tied_weights_stay_tied():
    assert "tied_to=encoder" in str(converted("torch-tied.pt").network.architecture)
    arrays = migrate.read_arrays(MODELS / "torch-tied.pt")
    del arrays["decoder.weight"]
    assert converted(saved(arrays)).score(TEXT) == pytest.approx(SCORES["torch-tied.pt"], abs=1e-4)


def test_the_marks_that_the_original_lacks_take_no_probability():
    model = converted("lasagne-characters.pkl", vocabulary=None)
    probabilities = np.exp(model.next_logprobs(model.start()))
    assert probabilities[[model.vocabulary.sos_id, model.vocabulary.unk_id]].max() < 1e-15


def test_dropped_copies_of_recurrent_weights_are_passed_over():
    arrays = migrate.read_arrays(MODELS / "torch-lstm.pt")
    arrays["rnn.weight_hh_l0_raw"] = arrays["rnn.weight_hh_l0"].copy()
    arrays["rnn.weight_hh_l0"][::2] = 0
    assert converted(saved(arrays)).score(TEXT) == pytest.approx(SCORES["torch-lstm.pt"], abs=1e-4)


def test_a_model_of_dl4mt_starts_from_zeros_and_reads_the_last_word_again():
    random, shapes = np.random.default_rng(0), {"Wemb": (12, 3)}
    shapes |= {"encoder_W": (3, 8), "encoder_U": (4, 8), "encoder_b": (8,)}
    shapes |= {"encoder_Wx": (3, 4), "encoder_Ux": (4, 4), "encoder_bx": (4,)}
    for name, shape in {"_lstm": (4, 3), "_prev": (3, 3), "": (3, 12)}.items():
        shapes |= {f"ff_logit{name}_W": shape, f"ff_logit{name}_b": shape[1:]}
    p = {name: random.normal(size=shape) for name, shape in shapes.items()}
    x, h, expected = np.zeros(3), np.zeros(4), 0
    for word in map(WORDS.index, [*TEXT[0].split(), "<eos>"]):
        gates = x @ p["encoder_W"] + h @ p["encoder_U"] + p["encoder_b"]
        r, z = np.split(1 / (1 + np.exp(-gates)), 2)
        h = z * h + (1 - z) * np.tanh(
            h @ p["encoder_Ux"] * r + x @ p["encoder_Wx"] + p["encoder_bx"]
        )
        hidden = h @ p["ff_logit_lstm_W"] + x @ p["ff_logit_prev_W"]
        logits = np.tanh(hidden + p["ff_logit_lstm_b"] + p["ff_logit_prev_b"]) @ p["ff_logit_W"]
        logits += p["ff_logit_b"]
        x, expected = p["Wemb"][word], expected + logits[word] - np.log(np.exp(logits).sum())
    assert converted(saved(p)).score(TEXT[0]) == pytest.approx(expected, abs=1e-4)


IDS = {word: number for number, word in enumerate(WORDS)}
BACKWARDS = dict(reversed(IDS.items()))


@pytest.mark.parametrize(
    "content",
    [
        "\r\n".join(WORDS).encode("utf-8-sig") + b"\r\n\r\n",
        "\n".join(WORDS).encode("utf-16"),
        "".join(f"{word} {number}\n" for word, number in BACKWARDS.items()).encode(),
        "".join(f"{number}\t{word}\n" for word, number in BACKWARDS.items()).encode(),
        "".join(f"{word} {90 - number}\n" for word, number in IDS.items()).encode(),
        *(json.dumps(v).encode() for v in (WORDS, BACKWARDS, dict(enumerate(WORDS)))),
        json.dumps({"stoi": BACKWARDS, "itos": WORDS}, indent=1).encode(),
        *(pickle.dumps(v, protocol) for v in (WORDS, BACKWARDS) for protocol in (0, 2, 5)),
    ],
)
def test_every_form_of_a_vocabulary_gives_the_same_model(content):
    Path("vocabulary").write_bytes(content)
    model = converted("torch-lstm.pt", vocabulary="vocabulary")
    assert model.score(TEXT) == pytest.approx(SCORES["torch-lstm.pt"], abs=1e-4)


def test_characters_may_be_listed_a_line_each():
    Path("list").write_text("\n".join(json.loads((MODELS / "characters.json").read_text())))
    model = converted("torch-characters.pt", vocabulary="list", eos=r"\n")
    assert model.score(TEXT) == pytest.approx(SCORES["torch-characters.pt"], abs=1e-4)


def test_two_readings_are_listed_and_either_can_be_chosen():
    arrays = migrate.read_arrays(MODELS / "torch-lstm.pt")
    names = {
        p: p.replace("rnn", "upper" if p[-1] == "1" else "under").replace("_l1", "_l0")
        for p in arrays
    }
    source = saved({names[path]: array for path, array in arrays.items()})
    with pytest.raises(SeqlmError, match="2 readings.*--layers encoder,under.l0,upper.l0,decoder"):
        converted(source)
    model = converted(source, layers=["encoder", "under.l0", "upper.l0", "decoder"])
    assert model.score(TEXT) == pytest.approx(SCORES["torch-lstm.pt"], abs=1e-4)


def test_an_activation_that_the_file_lacks_must_be_given():
    source = saved(migrate.read_arrays(MODELS / "torch-characters.pt"))
    options = {"vocabulary": MODELS / "characters.json"}
    with pytest.raises(SeqlmError, match="--activation net/head.0=linear"):
        converted(source, **options)
    model = converted(source, activations={"net/head.0": "tanh"}, **options)
    assert model.score(TEXT) == pytest.approx(SCORES["torch-characters.pt"], abs=1e-4)


def test_an_unused_array_is_an_error_unless_it_is_excluded():
    source = saved(migrate.read_arrays(MODELS / "torch-lstm.pt") | {"extra": np.ones(7)})
    with pytest.raises(SeqlmError, match="did with extra; --exclude"):
        converted(source)
    found = converted(source, exclude=["extra"]).score(TEXT)
    assert found == pytest.approx(SCORES["torch-lstm.pt"], abs=1e-4)


@pytest.mark.parametrize(
    ("added", "options", "message"),
    [
        ({}, {"vocabulary": WORDS[:-1]}, "12 tokens, and the vocabulary 11"),
        ({}, {"vocabulary": None}, "give one with --vocabulary"),
        ({}, {"eos": "<eso>"}, "no '<eso>'.*<eos>"),
        ({}, {"forget_bias": 0}, "--forget-bias applies to none"),
        ({}, {"activations": {"rnn": "relu"}}, "--activation rnn applies to none"),
        ({}, {"layers": ["decoder", "encoder"]}, "do not fit"),
        ({"norm.weight": np.ones(4)}, {}, "what norm did"),
        ({"scale": np.ones((4, 4), "int8")}, {}, "did with scale"),
        ({}, {"vocabulary": [*WORDS, "more"]}, "12 tokens, and the vocabulary 13"),
        ({}, {"vocabulary": MODELS / "text.txt"}, "is a text, and no list"),
        ({f"rnn.weight_{p}_l0_reverse": np.ones((16, 4)) for p in ("ih", "hh")}, {}, "backwards"),
    ],
)
def test_what_cannot_be_exact_is_refused(added, options, message):
    with pytest.raises(SeqlmError, match=message):
        converted(saved(migrate.read_arrays(MODELS / "torch-lstm.pt") | added), **options)
    assert not Path("model.h5").exists()


def test_the_command_prints_the_network_and_shows_a_wrong_order(capsys):
    command = ["convert", f"{MODELS}/torch-lstm.pt", "--language-model", "--eos", "<eos>"]
    command += ["--check", f"{MODELS}/text.txt", "--vocabulary"]
    assert main([*command, f"{MODELS}/words.txt"]) == 0
    printed = capsys.readouterr()
    perplexity = np.exp(-sum(SCORES["torch-lstm.pt"]) / sum(len(s.split()) + 1 for s in TEXT))
    assert f"Perplexity: {perplexity:.2f}" in printed.out
    assert "type=lstm name=rnn_l1 input=rnn_l0" in printed.err
    assert "guessing" not in printed.err
    Path("sorted.txt").write_text("\n".join(sorted(WORDS)))
    assert main([*command[:2], "wrong.h5", *command[2:], "sorted.txt"]) == 1
    assert not Path("wrong.h5").exists()
    assert "no better than guessing" in capsys.readouterr().err


def test_a_check_on_mostly_unknown_tokens_fails(command):
    Path("other.txt").write_text("\n".join(TEXT).upper())
    options = "--language-model", "--eos=<eos>", "--vocabulary", MODELS / "words.txt"
    result = command("convert", MODELS / "torch-lstm.pt", "new.h5", *options, "--check=other.txt")
    assert "would check nothing" in result.err and "Perplexity" not in result.out
    assert result.status == 1 and not Path("new.h5").exists()
